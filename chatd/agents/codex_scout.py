"""Runs the hooks that Codex's daemon does not: it runs none before a thread's first prompt.

There is one scout for each daemon. The bridge starts it.
"""

import json
import os
import subprocess
import sys
from contextlib import suppress

from chatd.agents import paths
from chatd.agents.clients.codex import CLIENT
from chatd.agents.clients.codex_daemon import Daemon, Refused, connected
from chatd.agents.events import Kind
from chatd.agents.keeper import machine
from chatd.agents.record import Options, launcher_file
from chatd.common.formats import Json
from chatd.errors import CommandError


class Scout:
    def __init__(self, pid: int, daemon: Daemon) -> None:
        self._pid, self._daemon = pid, daemon
        # Each thread that has a keeper, by its id. One that is no user's has None.
        self._threads: dict[str, Json | None] = {}

    def look(self) -> None:
        loaded = self._daemon.call("thread/loaded/list")["data"]
        for gone in self._threads.keys() - loaded:
            if thread := self._threads.pop(gone):
                self._run_hook(Kind.END, thread)
                self._start_afresh_in(thread["cwd"])
        for new in [its_id for its_id in loaded if its_id not in self._threads]:
            # It or its folder may have gone again.
            with suppress(OSError):
                self._announce(self._read(new))

    def _announce(self, thread: Json) -> None:
        is_users = thread.get("threadSource") == "user" and not thread.get("parentThreadId")
        if not is_users or thread["ephemeral"]:
            self._threads[thread["id"]] = None
            return
        os.chdir(thread["cwd"])
        # Without its hooks, nothing would tell the keeper what becomes of a wake.
        if not CLIENT.trouble():
            self._threads[thread["id"]] = thread
            # Nothing has happened to it, and its own hooks may have come first.
            self._run_hook(Kind.SLEEP, thread)

    def _start_afresh_in(self, folder: str) -> None:
        """A thread with no prompt yet may have replaced the one that went, and gets its name."""
        files = paths.sessions_folder()
        for its_id, thread in list(self._threads.items()):
            with suppress(Refused, FileNotFoundError):
                if thread and thread["cwd"] == folder and not self._read(its_id)["preview"]:
                    self._run_hook(Kind.END, thread)
                    del self._threads[its_id]
                    saved = files / paths.identity_file(CLIENT.name, its_id)
                    # The file keeps its time, which is about when the thread began.
                    saved.replace(files / paths.successor_file(CLIENT.name, its_id))

    def _read(self, its_id: str) -> Json:
        return dict(self._daemon.call("thread/read", threadId=its_id)["thread"])

    def _run_hook(self, kind: Kind, thread: Json) -> None:
        """Through the launcher, since chatd may have been upgraded while this ran."""
        event = {
            "session_id": thread["id"],
            "cwd": thread["cwd"],
            "transcript_path": thread.get("path"),
            "client_pid": self._pid,
        }
        command = [str(launcher_file()), CLIENT.name, kind]
        subprocess.run(command, input=json.dumps(event).encode(), check=False)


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
