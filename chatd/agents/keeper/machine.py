"""This machine as the server knows it: its id, and which of its sessions are running.

A running session holds a lock on a file, which the system gives up however its keeper ends.
"""

import os
import secrets
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from chatd.agents import paths, processes
from chatd.client import files
from chatd.errors import CommandError

# A lock's file that was left by a crash is deleted after this long.
STALE_SECONDS = 86_400


def machine_id(known: str | None = None) -> str:
    """Where there is none that can be read, it is the `known` one, or else a new one."""
    file = paths.state_folder() / "machine.json"
    try:
        files.read(file)
    except CommandError:
        file.unlink(missing_ok=True)
    with files.editing(file) as stored:
        return str(stored.setdefault("id", known or secrets.token_hex(8)))


class Lock(NamedTuple):
    file: Path
    descriptor: int

    def release(self) -> None:
        self.file.unlink(missing_ok=True)
        os.close(self.descriptor)


def hold(holder: str) -> Lock | None:
    """Mark the session as running, unless it already is."""
    return _lock(_folder() / f"{holder}.session")


def is_first_with(chosen_name: str) -> bool:
    """Whether no running session has this CHATD_SESSION. From now on, this process has.

    Whatever a session starts inherits the variable.
    """
    for file in _folder().glob("*.name"):
        _sweep(file)
    return bool(_lock(_folder() / f"{zlib.crc32(os.fsencode(chosen_name)):08x}.name"))


def running(but: str) -> list[str]:
    """A process must not open the file of its own lock, since closing that would release it."""
    files = (file for file in _folder().glob("*.session") if file.stem != but)
    return [file.stem for file in files if _sweep(file)]


def locks() -> str:
    """Stands for the locks that `running` looks at. A copy of the machine has others."""
    folder = _folder().stat()
    return f"{boot():x}-{folder.st_dev:x}-{folder.st_ino:x}"


def boot() -> int:
    """Stands for the running kernel, which containers share. It is 0 on macOS."""
    with suppress(OSError):
        return zlib.crc32((processes.PROC / "sys/kernel/random/boot_id").read_bytes())
    return 0


def _lock(file: Path) -> Lock | None:
    file.parent.mkdir(mode=0o700, exist_ok=True)
    file.touch(0o600)
    descriptor = os.open(file, os.O_RDWR)
    with suppress(BlockingIOError, PermissionError):
        os.lockf(descriptor, os.F_TLOCK, 0)
        return Lock(file, descriptor)
    os.close(descriptor)
    return None


def _sweep(file: Path) -> bool:
    """Delete the file if it is stale, and return whether another process has locked it."""
    with suppress(FileNotFoundError), file.open("r+") as opened:
        try:
            os.lockf(opened.fileno(), os.F_TEST, 0)
        except (BlockingIOError, PermissionError):
            return True
        if file.stat().st_mtime < time.time() - STALE_SECONDS:
            file.unlink()
    return False


def _folder() -> Path:
    """Beside the machine's id, so that all who share the id see the same locks."""
    return paths.state_folder() / "running"
