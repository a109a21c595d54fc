"""`chatd watch`: run a command whenever a name is due a wake."""

import shutil
import subprocess
import time
from collections.abc import Callable, Sequence

from chatd.client import waking
from chatd.client.api import Server
from chatd.client.listening import Listener
from chatd.errors import CommandError

# Lets a burst finish, and lets an agent that is waiting, or about to, take the message itself.
SETTLE_SECONDS = 0.5
FIRST_RETRY_SECONDS = 1
LONGEST_RETRY_SECONDS = 300


def watch(
    server: Server,
    name: str,
    command: Sequence[str],
    limits: waking.Limits,
    report: Callable[[str], None],
) -> None:
    if not shutil.which(command[0]):
        raise CommandError(f"{command[0]!r} is not a program on PATH. No shell runs the command.")
    history, pause = waking.History(), FIRST_RETRY_SECONDS
    with Listener(server, {"session_name": name}, report) as listener:
        while waking.until_due(listener, history, limits):
            time.sleep(SETTLE_SECONDS)
            backlog = listener.newest(0)
            if not backlog or history.seconds_until_due(backlog, limits, time.time()):
                continue
            if failure := _run(command, waking.notice(backlog)):
                report(f"{command[0]} failed ({failure}). Retrying in {pause} s.")
                time.sleep(pause)
                pause = min(2 * pause, LONGEST_RETRY_SECONDS)
            else:
                history.record(backlog, time.time())
                pause = FIRST_RETRY_SECONDS


def _run(command: Sequence[str], notice: str) -> str | None:
    """Return why the command failed, if it did."""
    arguments = [argument.replace("{notice}", notice) for argument in command[1:]]
    try:
        done = subprocess.run([command[0], *arguments], input=f"{notice}\n".encode(), check=False)
    except OSError as error:
        return error.strerror
    return f"exit status {done.returncode}" if done.returncode else None
