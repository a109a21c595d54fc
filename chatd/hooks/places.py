"""The files by which hooks find their keepers."""

import os
import re
import zlib
from contextlib import suppress
from pathlib import Path


def state_home() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")


def sessions_folder() -> Path:
    """One for each set of process ids, since machines and containers may share a home.

    The host's name would not do: macOS changes it between networks.
    """
    marks = b""
    with suppress(OSError):
        marks += bytes(Path("/proc/self/ns/pid").readlink())
        marks += Path("/etc/machine-id").read_bytes()
    return state_home() / f"chatd/sessions/{zlib.crc32(marks):08x}"


# The paths below are relative to that folder, because a socket's path must be short.


def socket_file(client: str, key: str) -> Path:
    return Path(f"{client}.{_plain(key)}.socket")


def earlier_socket_file(client: str, key: str) -> Path:
    """Where a keeper of 0.2.0 listens, which may have outlived an upgrade."""
    return Path("..", _plain(os.uname().nodename), socket_file(client, key))


def socket_files(client: str) -> list[Path]:
    return list(Path().glob(f"{client}.*.socket"))


def identity_file(client: str, session: str) -> Path:
    return Path(f"{client}.{_plain(session)}.json")


def claim_file(name: str) -> Path:
    """Locked by the keeper whose session was the first to start with this CHATD_SESSION."""
    return Path(f"{zlib.crc32(os.fsencode(name)):08x}.lock")


def note_file(client_pid: int, keeper_pid: int) -> Path:
    """While it exists, the keeper wants to hear of every tool call. The launcher looks for it."""
    return Path(f"{client_pid}.{keeper_pid}.note")


def _plain(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", text)[:64]
