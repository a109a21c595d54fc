"""What chatd needs to know of a client's process. Importing psutil is too slow for every hook."""

import os
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

# For another hook to start a keeper, or for a keeper to end. Each takes at most one, unless it has
# been suspended.
PATIENCE_SECONDS = 2
# macOS has none.
PROC = Path("/proc")


def wait_until(is_done: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not is_done() and time.monotonic() < deadline:
        time.sleep(0.005)


def environment(pid: int) -> dict[str, str]:
    import psutil

    with suppress(psutil.Error):
        return psutil.Process(pid).environ()
    return {}


def command_line(pid: int) -> list[str]:
    import psutil

    with suppress(psutil.Error):
        return psutil.Process(pid).cmdline()
    return []


def words(pid: int, options: Collection[str]) -> list[str]:
    """Its arguments, but for the values of these options, which may look like a subcommand."""
    return [word for before, word in pairwise(command_line(pid)) if before not in options]


def is_redirected(pid: int) -> bool:
    """Whether its input or output is known to be no terminal."""
    with suppress(OSError):
        return not all(name.startswith(("/dev/pts/", "/dev/tty")) for name in _streams(pid))
    return False


def _streams(pid: int) -> list[str]:
    if PROC.exists():
        return [str((PROC / f"{pid}/fd/{number}").readlink()) for number in (0, 1)]
    import subprocess

    command = ["lsof", "-a", "-b", "-n", "-p", str(pid), "-d", "0,1", "-F", "n"]
    listing = subprocess.run(command, capture_output=True, env={"PATH": "/usr/sbin:/usr/bin"})
    return [line[1:] for line in os.fsdecode(listing.stdout).splitlines() if line[:1] == "n"]


def is_running(pid: int) -> bool:
    """One that has ended stays a zombie until its parent looks, and tmux sometimes does not."""
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    # A keeper asks twice a second, and pathlib would intern the parts of each path.
    with suppress(OSError), open(f"{PROC}/{pid}/stat", "rb") as stat:  # noqa: PTH123
        return not stat.read().rpartition(b") ")[2].startswith(b"Z")
    import psutil

    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        # It took the signal above, so one that cannot be found is only hidden.
        return not isinstance(error, psutil.ZombieProcess)
