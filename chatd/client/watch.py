"""`chatd watch`: run a command whenever a name is due a wake."""

import shutil
import subprocess
import time
from collections.abc import Callable, Sequence
from typing import NoReturn

from chatd.client import rendering, waking
from chatd.client.api import Server
from chatd.client.listening import Listener
from chatd.client.patience import patiently
from chatd.common.caller import OWNER_NAME
from chatd.common.formats import Json
from chatd.errors import CommandError

# Lets a burst finish, and lets an agent that is waiting, or about to, take the message itself.
SETTLE_SECONDS = 0.5
FIRST_RETRY_SECONDS = 1
LONGEST_RETRY_SECONDS = 300


class Watcher:
    def __init__(
        self,
        server: Server,
        command: Sequence[str],
        limits: waking.Limits,
        report: Callable[[str], None],
    ) -> None:
        if not shutil.which(command[0]):
            raise CommandError(
                f"{command[0]!r} is not a program on PATH. No shell runs the command."
            )
        self._server = server
        self._command = command
        self._limits = limits
        self._report = report
        self._history = waking.History()

    def watch_for_agent(self, name: str) -> NoReturn:
        with Listener(self._server, {"session_name": name}, self._report) as listener:
            while True:
                self._wake_once(listener, waking.notice)

    def watch_for_owner(self) -> NoReturn:
        """A person is told of each message once, so every stream starts after the last notice."""
        overview = patiently(lambda: self._server.get("/chat/overview", {}), self._report)
        told = overview["latest_seq"]
        while True:
            arguments = {"session_name": OWNER_NAME, "by_name": True, "after_seq": told}
            with Listener(self._server, arguments, self._report) as listener:
                told = self._wake_once(listener, self._notice_for_owner)["last_for_you"]

    def _notice_for_owner(self, backlog: Json) -> str:
        news = rendering.counted(backlog["for_you"], "new")
        return f"chatd: you have {news} from your agents at {self._server.url}/"

    def _wake_once(self, listener: Listener, notice: Callable[[Json], str]) -> Json:
        """Return the backlog that the command has been told of."""
        pause = FIRST_RETRY_SECONDS
        while True:
            backlog = self._until_settled(listener)
            if not (failure := _run(self._command, notice(backlog))):
                self._history.record(backlog, time.time())
                return backlog
            self._report(f"{self._command[0]} failed ({failure}). Retrying in {pause} s.")
            time.sleep(pause)
            pause = min(2 * pause, LONGEST_RETRY_SECONDS)

    def _until_settled(self, listener: Listener) -> Json:
        while True:
            waking.until_due(listener, self._history, self._limits)
            time.sleep(SETTLE_SECONDS)
            backlog = listener.newest(0)
            if backlog and not self._history.seconds_until_due(backlog, self._limits, time.time()):
                return backlog


def _run(command: Sequence[str], notice: str) -> str | None:
    """Return why the command failed, if it did."""
    arguments = [argument.replace("{notice}", notice) for argument in command[1:]]
    try:
        done = subprocess.run([command[0], *arguments], input=f"{notice}\n".encode(), check=False)
    except OSError as error:
        return error.strerror
    return f"exit status {done.returncode}" if done.returncode else None
