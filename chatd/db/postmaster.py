"""Whether a cluster's server runs. Its socket tells, since a process id may have been reused."""

import socket
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

PORT = 5432
SOCKET_NAME = f".s.PGSQL.{PORT}"


class Postmaster(NamedTuple):
    pid: int
    socket_dir: Path


def ready(folder: Path) -> Postmaster | None:
    """The running server, if it takes connections."""
    with suppress(OSError, ValueError):
        pid, _, _, port, socket_dir, *_, status = _pid_file(folder)
        if status.strip() in ("ready", "standby") and _listens(socket_dir, port):
            return Postmaster(int(pid), Path(socket_dir))
    return None


def remove_stale_locks(folder: Path, own_socket_dir: Path) -> None:
    """Clear what a crash left. PostgreSQL will not, while any process has the id that they name."""
    with suppress(FileNotFoundError):
        match _pid_file(folder):
            # Somebody runs it by hand: in single-user mode, or with no socket to ask.
            case [pid, *_] if pid.startswith("-"):
                return
            case [_, _, _, port, socket_dir, *_] if not socket_dir or _listens(socket_dir, port):
                return
    (folder / "postmaster.pid").unlink(missing_ok=True)
    (own_socket_dir / f"{SOCKET_NAME}.lock").unlink(missing_ok=True)


def _pid_file(folder: Path) -> list[str]:
    return (folder / "postmaster.pid").read_text().splitlines()


def _listens(socket_dir: str, port: str) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(f"{socket_dir}/.s.PGSQL.{port}")
        except OSError as error:
            # A server whose backlog is full is stalled, not gone, and must not stall its caller.
            return isinstance(error, BlockingIOError)
    return True
