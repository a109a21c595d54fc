"""The user's file of settings, by which the service and the commands find the same data."""

import os
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

import tomlrt

from chatd import config
from chatd.agents.install.documents import read_bytes
from chatd.chat.arguments import UNSTORABLE
from chatd.config import Address, Addresses, Settings
from chatd.errors import CommandError
from chatd.installation import undoing

HEADING = "# After a change, run `chatd service install`, or restart `chatd serve`.\n"


class Saved(NamedTuple):
    """What the file should hold."""

    settings: Settings
    text: bytes
    changed: list[str]
    removed: list[str]


def load() -> Settings:
    """As the service has them, whatever this shell says."""
    return config.validated(given())


def given() -> config.Given:
    file = config.user_file()
    return config.from_file(file) if file.exists() else {}


def with_this_shells(flags: Mapping[str, str | None], file: Path | None) -> Saved:
    """The service gets no flag or variable of this shell's. Even the default folder follows one."""
    unset = {name for name, value in flags.items() if value == ""}
    chosen = {name: value for name, value in merged(flags, file).items() if name not in unset}
    settings = config.validated(chosen)
    if is_the_hosts(settings):
        raise CommandError(
            f"{settings.data_dir} is for the whole machine's server. Pass another --data-dir, or "
            "see docs/server.md."
        )
    document = tomlrt.loads((read_bytes(config.user_file()) or b"").decode("utf-8-sig") or HEADING)
    values = {name: _in_toml(getattr(settings, name)) for name in sorted({*chosen, "data_dir"})}
    changed = {name: value for name, value in values.items() if document.get(name) != value}
    for name, value in changed.items():
        if UNSTORABLE.search(str(value)):
            raise CommandError(f"{name} is not UTF-8, so it cannot be saved. Give another.")
    document.update(changed)
    removed = sorted(unset.intersection(document).difference(values))
    for name in removed:
        del document[name]
    return Saved(settings, tomlrt.dumps(document).encode(), list(changed), removed)


def merged(flags: Mapping[str, str | None], file: Path | None) -> config.Given:
    """What is saved, and this shell's over it. Only a flag leads away from the saved data."""
    if file and file.resolve() == config.SYSTEM_FILE.resolve():
        raise CommandError(
            f"{file} is for the whole machine's server. Leave --config and CHATD_CONFIG out, or "
            "see docs/server.md."
        )
    kept, shells = given(), config.given(flags, file)
    for name in ("data_dir", "database_url"):
        if "data_dir" in kept and name in shells and flags.get(name) is None:
            its, theirs = (_value(name, values) for values in (kept, shells))
            if its != theirs:
                raise CommandError(
                    f"{shells[name][1]} gives another {name} than {config.user_file()}, which "
                    f"says where your data is. Do without it, or first change {name} there."
                )
    return kept | shells


def is_the_hosts(settings: Settings) -> bool:
    """Root's default folder is the host's too."""
    is_its_folder = settings.data_dir.resolve() == config.SYSTEM_DATA.resolve()
    return is_its_folder and os.access(config.SYSTEM_FILE, os.F_OK)


def written(saved: Saved) -> AbstractContextManager[None]:
    return undoing.written(config.user_file(), saved.text)


def _in_toml(value: object) -> object:
    if isinstance(value, Address | Addresses | Path):
        return str(value)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return list(map(str, value)) if isinstance(value, tuple) else value


def _value(name: str, values: config.Given) -> object:
    return getattr(config.validated({name: values[name]} if name in values else {}), name)
