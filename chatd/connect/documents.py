"""A settings file of the user's, in JSON or TOML. Its comments, layout, mode and link survive."""

import codecs
import copy
import os
import tempfile
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from chatd.common.formats import Json
from chatd.connect import jsonc
from chatd.errors import CommandError


class Document:
    """Change `content`, then `save`."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self._is_toml = file.suffix == ".toml"
        data = read_bytes(file) or b""
        self._mark = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
        try:
            self._text = data.decode("utf-8-sig")
            if self._is_toml:
                self.original: Json = tomlkit.parse(self._text).unwrap()
            else:
                if jsonc.GAP.fullmatch(self._text):
                    self._text += "\n{}\n" if self._text.strip() else "{}\n"
                self.original = jsonc.loads(self._text)
        except (ValueError, TOMLKitError, RecursionError) as error:
            raise self.unusable(str(error)) from None
        if not isinstance(self.original, dict):
            raise self.unusable("it does not hold an object")
        self.content = copy.deepcopy(self.original)

    def unusable(self, reason: str) -> CommandError:
        return CommandError(
            f"cannot understand {self.file} ({reason}), so it is untouched. Mend it, and try again."
        )

    def save(self) -> None:
        text = self._toml() if self._is_toml else jsonc.rewrite(self._text, self.content)
        write_bytes(self.file, self._mark + text.encode())

    def _toml(self) -> str:
        # tomlkit writes its own lines with LF, and leaves blank ones at the end.
        old = self._text.replace("\r\n", "\n")
        ending = old[len(old.rstrip("\n")) :] if old else "\n"
        # Among dotted keys, a new table's heading would capture the keys below it.
        for inline in (False, True):
            document = tomlkit.parse(old)
            _update(document, self.original, self.content, inline)
            text = document.as_string().rstrip("\n") + ending
            if tomlkit.parse(text).unwrap() == self.content:
                return text.replace("\n", "\r\n") if "\r\n" in self._text else text
        raise self.unusable("adding to it would change its other settings")


def _update(table: MutableMapping[str, Any], old: Json, new: Json, inline: bool) -> None:
    for key in old.keys() - new.keys():
        del table[key]
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            _update(table[key], old[key], value, inline)
        elif isinstance(value, dict) and inline:
            table[key] = tomlkit.inline_table()
            table[key].update(value)
        elif value != old.get(key):
            table[key] = value


def read_bytes(file: Path) -> bytes | None:
    try:
        return file.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise CommandError(f"cannot read {file}: {error.strerror}. Check its owner.") from None


def write_bytes(file: Path, data: bytes, new_mode: int = 0o600) -> None:
    """All at once, so that neither a client nor a full disk meets half a file."""
    target = Path(os.path.realpath(file))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.exists() and not os.access(target, os.W_OK):
            raise PermissionError(0, "it is read-only")
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".chatd-") as folder:
            draft = Path(folder, target.name)
            draft.write_bytes(data)
            draft.chmod(target.stat().st_mode if target.exists() else new_mode)
            draft.replace(target)
    except OSError as error:
        raise CommandError(
            f"cannot write {file}: {error.strerror}. Make it writable, and try again."
        ) from None
