"""Where the clients' settings are, and the files by which hooks find their keepers."""

import os
import re
import zlib
from contextlib import suppress
from pathlib import Path

from chatd.agents import processes
from chatd.errors import CommandError


def settings_folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default).absolute()


def short(file: Path) -> str:
    return f"~/{file.relative_to(Path.home())}" if file.is_relative_to(Path.home()) else str(file)


def state_home() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")


def state_folder() -> Path:
    return state_home() / "chatd"


def sessions_folder() -> Path:
    """One for each set of process ids, since machines and containers may share a home.

    The host's name would not do: macOS changes it between networks.
    """
    marks = b""
    with suppress(OSError):
        marks += bytes((processes.PROC / "self/ns/pid").readlink())
        marks += Path("/etc/machine-id").read_bytes()
    return state_folder() / f"sessions/{zlib.crc32(marks):08x}"


def make_sessions_folder() -> Path:
    folder = sessions_folder()
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK | os.X_OK):
        raise CommandError(f"its hooks cannot use {folder}. Check its owner, and the disk.")
    return folder


def socket_files(client: str) -> list[Path]:
    return list(sessions_folder().glob(f"{client}.*.socket"))


def failure_file(client: str, job: str) -> Path:
    """The launcher fills this when a hook fails, and empties it when that hook works."""
    return state_folder() / f"sessions/{client}.{job}.failure"


def failure_files(client: str) -> list[Path]:
    pattern = failure_file(client, "*")
    files = pattern.parent.glob(pattern.name)
    return [file for file in files if file.stat().st_size]


# The paths below are relative to the sessions' folder, because a socket's path must be short.


def socket_file(client: str, key: str) -> Path:
    return Path(f"{client}.{_plain(key)}.socket")


def identity_file(client: str, session: str) -> Path:
    return Path(f"{client}.{_plain(session)}.json")


# The launcher finds these by the client's process id. One client may have several keepers.


def note_file(client_pid: int) -> Path:
    """While it exists, this keeper wants to hear of every tool call at once.

    While it is not empty, that goes for subagents' calls too.
    """
    return Path(f"{client_pid}.{os.getpid()}.note")


def inbox_folder(client_pid: int) -> Path:
    """Where hooks leave the events that can wait."""
    return note_file(client_pid).with_suffix(".inbox")


def caption_file(client_pid: int) -> Path:
    """What a hook prints to show the user who the last wake was from."""
    return note_file(client_pid).with_suffix(".caption")


def card_file(client_pid: int) -> Path:
    return note_file(client_pid).with_suffix(".card")


def _plain(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", text)[:64]
