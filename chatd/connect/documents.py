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

    def text(self) -> str:
        if not self._is_toml:
            return jsonc.rewrite(self._text, self.content)
        # tomlkit writes its own lines with LF.
        has_crlf = "\r\n" in self._text
        document = tomlkit.parse(self._text.replace("\r\n", "\n"))
        _update(document, self.original, self.content)
        # It also leaves the blank line that it put before a table.
        ending = self._text[len(self._text.rstrip("\r\n")) :].replace("\r", "")[:1] or "\n"
        text = document.as_string().rstrip("\n") + ending
        return text.replace("\n", "\r\n") if has_crlf else text

    def save(self) -> None:
        write_bytes(self.file, self._mark + self.text().encode())


def _update(table: MutableMapping[str, Any], old: Json, new: Json) -> None:
    for key in old.keys() - new.keys():
        del table[key]
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            _update(table[key], old[key], value)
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
