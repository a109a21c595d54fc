"""The user's file of settings, by which the service and the commands find the same data."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

import tomlkit

from chatd import config
from chatd.agents.install.documents import read_bytes
from chatd.config import Address, Settings
from chatd.installation import undoing

HEADING = "# The settings of your chatd. After a change, run: chatd service install\n"


class Saved(NamedTuple):
    """What the file should hold."""

    settings: Settings
    text: bytes
    changed: list[str]


def load() -> Settings:
    """As the service has them, whatever this shell says."""
    return config.validated(given())


def given() -> config.Given:
    file = config.user_file()
    return config.from_file(file) if file.exists() else {}


def with_this_shells(flags: Mapping[str, str | None], file: Path | None) -> Saved:
    """The service gets no flag or variable of this shell's. Even the default folder follows one."""
    chosen = given() | config.given(flags, config.config_file(file))
    settings = config.validated(chosen)
    document = tomlkit.parse((read_bytes(config.user_file()) or b"").decode("utf-8-sig") or HEADING)
    values = {name: _in_toml(getattr(settings, name)) for name in sorted({*chosen, "data_dir"})}
    changed = {name: value for name, value in values.items() if document.get(name) != value}
    document.update(changed)
    return Saved(settings, document.as_string().encode(), list(changed))


def written(saved: Saved) -> AbstractContextManager[None]:
    return undoing.written(config.user_file(), saved.text)


def _in_toml(value: object) -> object:
    if isinstance(value, Address | Path):
        return str(value)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return list(map(str, value)) if isinstance(value, tuple) else value
