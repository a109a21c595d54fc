"""A settings file of the user's, in JSON or TOML. Its comments, layout, mode and link survive."""

import codecs
import copy
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from chatd.agents.install import jsonc, spellings, toml
from chatd.agents.install.spellings import Spellings
from chatd.common.formats import Json, to_bytes
from chatd.errors import CommandError


class Document:
    """Change `content`, then `save`."""

    def __init__(self, file: Path) -> None:
        self.file = file
        # From `lost_spellings` of an earlier edit, for a save that takes that edit back.
        self.spellings: Spellings = []
        is_toml = file.suffix == ".toml"
        self._loads = toml.loads if is_toml else jsonc.loads
        self._rewrite = toml.rewrite if is_toml else jsonc.rewrite
        data = read_bytes(file) or b""
        self._mark = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
        with self._explaining():
            self._text = data.decode("utf-8-sig")
            self.original: Json = self._loads(self._text)
            self.content = copy.deepcopy(self.original)
        if not isinstance(self.original, dict):
            raise self.unusable("it does not hold an object")

    def unusable(self, reason: str) -> CommandError:
        return CommandError(
            f"cannot understand {self.file} ({reason}), so it is untouched. Mend it, and try again."
        )

    def is_blank(self) -> bool:
        """It holds no setting, and no comment either."""
        return "".join(self._text.split()) in ("", "{}")

    def lost_spellings(self) -> Spellings:
        """What a save would cost the text, beyond what putting the values back can restore."""
        plain = self._edited(self._edited(self._text, self.content), self.original)
        return spellings.between(plain, self._text)

    def save(self) -> None:
        text = self._edited(self._text, self.content)
        # The user may have changed the file so that their earlier spelling no longer fits.
        with suppress(ValueError):
            respelled = spellings.apply(text, self.spellings)
            has_its_comments = respelled.count("#") >= text.count("#")
            if has_its_comments and self._loads(respelled) == self._loads(text):
                text = respelled
        write_bytes(self.file, self._mark + to_bytes(text))

    def _edited(self, text: str, content: Json) -> str:
        with self._explaining():
            edited = self._rewrite(text, content)
            if _filled(self._loads(edited)) != _filled(content):
                raise self.unusable("editing it would change its other settings")
        return edited

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except UnicodeDecodeError:
            raise self.unusable("it is not in UTF-8") from None
        except RecursionError:
            raise self.unusable("it is nested too deeply") from None
        except ValueError as error:
            raise self.unusable(str(error)) from None


def _filled(value: Any) -> Any:
    """Without its empty groups. In TOML, one that has no heading vanishes with its last key."""
    if not isinstance(value, dict):
        return value
    return {key: kept for key, item in value.items() if (kept := _filled(item)) != {}}


def read_bytes(file: Path) -> bytes | None:
    try:
        return file.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise CommandError(f"cannot read {file}: {error.strerror}. Check its owner.") from None


def write_bytes(file: Path, data: bytes, new_mode: int = 0o600) -> None:
    """All at once, so that neither a client nor a full disk meets half a file."""
    require_writable(file)
    target = Path(os.path.realpath(file))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".chatd-") as folder:
            draft = Path(folder, target.name)
            draft.write_bytes(data)
            draft.chmod(target.stat().st_mode if target.exists() else new_mode)
            draft.replace(target)
    except OSError as error:
        raise _unwritable(file, error.strerror) from None


def require_writable(file: Path) -> None:
    target = Path(os.path.realpath(file))
    if not all(os.access(path, os.W_OK) for path in (target, target.parent) if path.exists()):
        raise _unwritable(file, "it is read-only")


def _unwritable(file: Path, reason: str | None) -> CommandError:
    return CommandError(
        f"cannot write {file}: {reason}. Make it writable and try again, or run chatd connect "
        "--print for settings to merge yourself."
    )
