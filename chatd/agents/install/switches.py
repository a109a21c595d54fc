"""Finding the setting or the variable that turns a client's hooks off."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from chatd.agents.install.documents import Document
from chatd.agents.install.settings import follow
from chatd.common.formats import Json
from chatd.errors import CommandError


class Switch(NamedTuple):
    file: Path
    key: str
    value: Any

    def explained(self, managed: Path) -> str:
        step = (
            "Ask your administrator to allow them" if managed in self.file.parents else "Remove it"
        )
        return f"its hooks are turned off by {self.key} in {self.file}. {step}."


def read(file: Path) -> Json:
    """A file that cannot be read switches nothing. The client itself complains of it."""
    try:
        return Document(file).content
    except CommandError:
        return {}


def each(files: Iterable[Path], *keys: str) -> Iterator[Switch]:
    """Wherever one of these dotted keys is set."""
    for file in files:
        content = read(file)
        for key in keys:
            if (value := follow(content, key.split("."))) is not None:
                yield Switch(file, key, value)


def deciding(files: Iterable[Path], *keys: str, off: bool) -> list[Switch]:
    """The first file that sets it decides. Return that switch, if it has the value `off`."""
    return [switch for switch in list(each(files, *keys))[:1] if switch.value is off]


def is_true(value: object) -> bool:
    return str(value).lower() in ("1", "true", "yes", "on")


def variable(*names: str) -> str | None:
    for name in names:
        if is_true(os.environ.get(name)):
            return f"its hooks are turned off by the variable {name}. Unset it."
    return None


def project_folders() -> list[Path]:
    """From the current folder up to the top of its repository, if it is in one."""
    folders = [Path.cwd(), *Path.cwd().parents]
    top = next((n for n, folder in enumerate(folders) if os.path.lexists(folder / ".git")), 0)
    return folders[: top + 1]


def digest(hook: Json, prefix: str = "") -> str:
    """Codex and Copilot CLI both know a hook by a hash of its JSON, in a given order of keys."""
    text = prefix + json.dumps(hook, ensure_ascii=False, separators=(",", ":"))
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
