"""`chatd watch`: run a command whenever a name is due a wake."""

import math
import os
import shutil
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from typing import NoReturn

from chatd.client import waking
from chatd.client.api import Server
from chatd.client.listening import Listener, Stream
from chatd.common.formats import Json
from chatd.errors import CommandError

# Lets a burst finish, and lets an agent that is waiting, or about to, take the message itself.
SETTLE_SECONDS = 0.5
FIRST_RETRY_SECONDS = 1
LONGEST_RETRY_SECONDS = 300
FAILING = {"state": "blocked", "reason": "error"}
PAUSED = {"state": "blocked", "reason": "paused"}


class Backlogs:
    """A stream's newest backlog, for the thread that acts on it."""

    def __init__(
        self, server: Server, path: str, arguments: Json, report: Callable[[str], None]
    ) -> None:
        self._newest: Json | None = None
        self._state: Json = {}
        self._since = 0
        self._failure: Exception | None = None
        self._changed = threading.Event()

        def open_stream() -> Stream:
            # So that a new stream is not taken for a new blockage.
            since = {"since": self._since} if "reason" in self._state else {}
            return Stream(server, path, arguments | self._state | since)

        self._listener = Listener(open_stream, self._heard, self._failed, report)
        self._listener.start()

    def show(self, state: Json) -> None:
        """With none, the name shows as idle."""
        if state != self._state:
            self._state, self._since = state, int(time.time())
            self._listener.reopen()

    def newest(self, seconds: float) -> Json | None:
        """Wait at most so long for a change. While no stream is open, there is no backlog."""
        if self._changed.wait(seconds):
            self._changed.clear()
        if self._failure:
            raise self._failure
        return self._newest

    def close(self) -> None:
        self._listener.close()

    def _heard(self, backlog: Json | None) -> None:
        self._newest = backlog
        self._changed.set()

    def _failed(self, failure: Exception) -> None:
        self._failure = failure
        self.close()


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
        self._report = report
        self._watch, self._clock = waking.Watch(limits), waking.Clock()
        self._is_holding_back = False

    def watch_for_agent(self, name: str) -> NoReturn:
        # A client that the command starts takes the name, and leaves later messages to this.
        os.environ |= {"CHATD_SESSION": name, "CHATD_WATCHED": "1"}
        backlogs = Backlogs(self._server, "/chat/listen", {"session_name": name}, self._report)
        while True:
            backlog = self._wake_once(backlogs, lambda each: waking.notice(waking.news_in(each)))
            self._watch.history.record(waking.news_in(backlog), self._clock.now())

    def _seconds_until_due(self, backlog: Json) -> float:
        return self._watch.observe(backlog, self._clock.now())

    def _wake_once(self, backlogs: Backlogs, notice: Callable[[Json], str]) -> Json:
        """Return the backlog that the command has been told of."""
        pause = FIRST_RETRY_SECONDS
        while True:
            backlog = self._until_settled(backlogs, has_failed=pause > FIRST_RETRY_SECONDS)
            if not (failure := _run(self._command, notice(backlog))):
                return backlog
            self._report(f"{self._command[0]} failed ({failure}). Retrying in {pause} s.")
            backlogs.show(FAILING)
            time.sleep(pause)
            pause = min(2 * pause, LONGEST_RETRY_SECONDS)

    def _until_settled(self, backlogs: Backlogs, *, has_failed: bool) -> Json:
        """Return a backlog that is due a wake, and was so a moment ago too."""
        seconds, was_due = 0.0, False
        while True:
            backlogs.show(self._state(has_failed=has_failed))
            # A timer stands still while a laptop sleeps, so look at the clock now and then.
            backlog = backlogs.newest(min(seconds, 60))
            seconds = self._seconds_until_due(backlog) if backlog else math.inf
            if backlog:
                self._is_holding_back = bool(backlog.get("hooked"))
            # With nothing left to tell, no failure stands in the way.
            has_failed &= not backlog or not seconds
            if backlog and was_due and not seconds:
                return backlog
            if was_due := not seconds:
                time.sleep(SETTLE_SECONDS)

    def _state(self, *, has_failed: bool) -> Json:
        if self._is_holding_back:
            # So that the hooked session's own state shows.
            return {"state": "offline"}
        if has_failed:
            return FAILING
        return PAUSED if self._clock.now() < self._watch.history.paused_until else {}


def _run(command: Sequence[str], notice: str) -> str | None:
    """Return why the command failed, if it did."""
    arguments = [argument.replace("{notice}", notice) for argument in command[1:]]
    try:
        done = subprocess.run([command[0], *arguments], input=f"{notice}\n".encode(), check=False)
    except OSError as error:
        return error.strerror
    return f"exit status {done.returncode}" if done.returncode else None
