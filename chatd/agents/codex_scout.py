"""Gives each of a Codex daemon's threads its keeper, since no hook runs before a first prompt.

There is one scout for each daemon. The bridge starts it.
"""

import os
import sys
from contextlib import suppress

from chatd.agents import places
from chatd.agents.clients.client import Client, client_named
from chatd.agents.clients.codex_daemon import Daemon, Refused, connected
from chatd.agents.events import Event, Kind, Takes
from chatd.agents.keeper import hook, machine
from chatd.agents.record import Options
from chatd.common.formats import Json
from chatd.errors import CommandError


class Scout:
    def __init__(self, client: Client, pid: int, daemon: Daemon) -> None:
        self._client, self._pid, self._daemon = client, pid, daemon
        # The folder of each thread that has a keeper. A thread that is no user's has None.
        self._folders: dict[str, str | None] = {}

    def look(self) -> None:
        loaded = self._daemon.call("thread/loaded/list")["data"]
        for gone in self._folders.keys() - loaded:
            if folder := self._folders.pop(gone):
                self._tell(Event(Kind.END, gone))
                self._start_afresh_in(folder)
        for new in (thread for thread in loaded if thread not in self._folders):
            # It may have gone again.
            with suppress(Refused, FileNotFoundError):
                self._announce(self._read(new))

    def _announce(self, thread: Json) -> None:
        is_users = thread.get("threadSource") == "user" and not thread.get("parentThreadId")
        if not is_users or thread["ephemeral"]:
            self._folders[thread["id"]] = None
            return
        os.chdir(thread["cwd"])
        # Without its hooks, nothing would tell the keeper what becomes of a wake.
        if not self._client.trouble():
            self._folders[thread["id"]] = thread["cwd"]
            # Nothing has happened to it, and its own hooks may have come first.
            self._tell(Event(Kind.SLEEP, thread["id"], thread["cwd"], takes=Takes.NOTHING))

    def _start_afresh_in(self, folder: str) -> None:
        """A thread with no prompt yet may have replaced the one that went, and gets its name."""
        for thread in [thread for thread, its in self._folders.items() if its == folder]:
            with suppress(Refused):
                if not self._read(thread)["preview"]:
                    self._tell(Event(Kind.END, thread))
                    places.identity_file(self._client.name, thread).unlink(missing_ok=True)
                    del self._folders[thread]

    def _read(self, thread: str) -> Json:
        return dict(self._daemon.call("thread/read", threadId=thread)["thread"])

    def _tell(self, event: Event) -> None:
        hook.deliver(self._client, self._pid, event, is_headless=lambda: False)


def _scout(pid: int) -> None:
    """Until the daemon ends, or Codex is disconnected."""
    client = client_named("codex")
    with suppress(OSError, CommandError), connected() as daemon:
        if not machine.is_first_with(f"scout {pid} {places.make_sessions_folder()}"):
            return
        scout = Scout(client, pid, daemon)
        while Options.of(client.name):
            scout.look()
            daemon.wait_for_news()


if __name__ == "__main__":
    _scout(int(sys.argv[1]))
