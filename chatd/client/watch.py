"""`chatd watch`: run a command whenever a name is due a wake."""

import asyncio
import shutil
import time
from collections.abc import Callable, Sequence
from typing import NoReturn

from chatd.client import waking
from chatd.client.api import Server
from chatd.errors import CommandError

LONGEST_RETRY_SECONDS = 300


async def watch(
    server: Server,
    name: str,
    command: Sequence[str],
    limits: waking.Limits,
    report: Callable[[str], None],
) -> NoReturn:
    if not shutil.which(command[0]):
        raise CommandError(f"{command[0]!r} is not a program on PATH. No shell runs the command.")
    history, pause = waking.History(), 1
    while True:
        backlog = await waking.until_due(server, name, history, limits, report)
        if failure := await _run(command, waking.notice(backlog)):
            report(f"{command[0]} failed ({failure}). Retrying in {pause} s.")
            await asyncio.sleep(pause)
            pause = min(2 * pause, LONGEST_RETRY_SECONDS)
        else:
            history.record(backlog, time.time())
            pause = 1


async def _run(command: Sequence[str], notice: str) -> str | None:
    """Return why the command failed, if it did."""
    arguments = [argument.replace("{notice}", notice) for argument in command[1:]]
    try:
        process = await asyncio.create_subprocess_exec(
            command[0], *arguments, stdin=asyncio.subprocess.PIPE
        )
    except OSError as error:
        return error.strerror
    await process.communicate(f"{notice}\n".encode())
    return f"exit status {process.returncode}" if process.returncode else None
