"""The files by which hooks find their keepers."""

import os
import re
from pathlib import Path


def state_home() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")


def sessions_folder() -> Path:
    """Named after the host, since process ids mean nothing across a shared home."""
    return state_home() / "chatd/sessions" / _plain(os.uname().nodename)


# The paths below are relative to that folder, because a socket's path must be short.


def socket_file(client: str, key: str) -> Path:
    return Path(f"{client}.{_plain(key)}.socket")


def socket_files(client: str) -> list[Path]:
    return list(Path().glob(f"{client}.*.socket"))


def identity_file(client: str, session: str) -> Path:
    return Path(f"{client}.{_plain(session)}.json")


def note_file(client_pid: int, keeper_pid: int) -> Path:
    """While it exists, the keeper wants to hear of every tool call. The launcher looks for it."""
    return Path(f"{client_pid}.{keeper_pid}.note")


def _plain(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", text)[:64]
