"""Says which thread each terminal shows, since Codex runs no hook before a thread's first prompt.

There is one scout for each daemon. The bridge starts it.
"""

import json
import os
import subprocess
import sys
from contextlib import suppress

from chatd.agents import paths
from chatd.agents.clients.codex import CLIENT
from chatd.agents.clients.codex_daemon import Daemon, connected
from chatd.agents.events import Kind
from chatd.agents.keeper import machine
from chatd.agents.record import Options, launcher_file
from chatd.common.formats import Json
from chatd.errors import CommandError


class Scout:
    def __init__(self, pid: int, daemon: Daemon) -> None:
        self._pid, self._daemon = pid, daemon
        # The threads that have been announced, or are no user's.
        self._seen: set[str] = set()

    def look(self) -> None:
        loaded = self._daemon.loaded()
        # A thread that is resumed is loaded anew.
        self._seen = (self._seen & loaded) - self._daemon.take_unloaded()
        # A terminal's newest comes last.
        for its_id in sorted(loaded - self._seen):
            # It or its folder may have gone again.
            with suppress(OSError):
                self._examine(its_id)

    def _examine(self, its_id: str) -> None:
        if thread := self._daemon.users_thread(its_id):
            os.chdir(thread["cwd"])
            # Without its hooks, nothing would tell the keeper what becomes of a wake.
            if CLIENT.trouble():
                return
            terminal = self._daemon.terminal_of(its_id)
            # A restarted daemon loads its threads again, even those whose terminals have closed.
            if not terminal and thread.get("originator") == "codex-tui":
                return
            self._announce(thread, terminal)
        self._seen.add(its_id)

    def _announce(self, thread: Json, terminal: int | None) -> None:
        """Through the launcher, since chatd may have been upgraded while this ran."""
        event = {
            "session_id": thread["id"],
            "cwd": thread["cwd"],
            "transcript_path": thread.get("path"),
            "source": "resume" if thread["preview"] and not thread["forkedFromId"] else "clear",
            "client_pid": self._pid,
            "terminal_pid": terminal,
        }
        command = [str(launcher_file()), CLIENT.name, Kind.SHOWN]
        try:
            subprocess.run(command, input=json.dumps(event).encode(), check=False)
        except OSError as error:
            # For the doctor, as the launcher itself would have left it.
            paths.failure_file(CLIENT.name, Kind.SHOWN).write_text(f"{error}\n")


def _scout(pid: int) -> None:
    """Until the daemon ends, or Codex is disconnected."""
    with suppress(OSError, CommandError):
        if machine.is_first_with(f"scout {pid} {paths.make_sessions_folder()}"):
            with connected() as daemon:
                scout = Scout(pid, daemon)
                while Options.of(CLIENT.name):
                    scout.look()
                    daemon.wait_for_news()


if __name__ == "__main__":
    _scout(int(sys.argv[1]))
