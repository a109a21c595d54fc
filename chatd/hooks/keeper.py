"""The process that listens for one session. A hook starts it, and it ends with its client.

One lock guards everything. Threads wait for hooks and for the server, and take it to report.
"""

import json
import os
import socket
import subprocess
import sys
import threading
import time
import traceback
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from chatd.client.rendering import UNSAFE
from chatd.common.formats import Json
from chatd.connect.client import Client, client_named
from chatd.connect.record import Options
from chatd.hooks import places, processes, wording
from chatd.hooks.events import Event, Kind, Reply
from chatd.hooks.identity import Identity, forget_old_sessions, take_chosen_name
from chatd.hooks.line import Line, Wish
from chatd.hooks.session import Session

# How often it looks whether its client still runs, and whether a timer is up.
LOOKOUT_SECONDS = 0.5
# The most that a server which does not answer can add to a hook.
SETTLE_SECONDS = 1.0
# The server's limit on a host's or a folder's name.
LONGEST_LABEL = 200


class Keeper:
    def __init__(self, client: Client, orders: Json) -> None:
        self._client, self._orders = client, orders
        self._door = socket.socket(fileno=orders["door"])
        self._note = places.note_file(orders["client_pid"], os.getpid())
        self._lock = threading.Condition()
        self._session: Session | None = None
        self._session_id = ""
        self._began_at = 0.0
        self._saved: tuple[str, Identity] | None = None
        self._sleeper: socket.socket | None = None
        self._has_warned = False
        self._limits = Options.of(client.name).limits()
        self._chosen_name, self._is_named = take_chosen_name()
        self._line = Line(
            self._lock,
            lambda: Options.of(client.name).server(),
            self._wish,
            self._joined,
            self._heard,
        )

    def run(self) -> NoReturn:
        self._door.settimeout(LOOKOUT_SECONDS)
        while True:
            with suppress(TimeoutError):
                hook, _ = self._door.accept()
                threading.Thread(target=self._serve, args=[hook], daemon=True).start()
            with self._lock:
                self._end_without_client()
                self._act()

    def _end_without_client(self) -> None:
        if not processes.is_running(self._orders["client_pid"]):
            self._end()

    def _serve(self, hook: socket.socket) -> None:
        with hook, hook.makefile("rb") as lines, suppress(ConnectionError):
            if not (line := lines.readline()):
                with self._lock:
                    self._end_without_client()
                return
            fields = json.loads(line)
            event = Event(**fields | {"kind": Kind(fields["kind"])})
            with self._lock:
                reply = self._answer(event)
                hook.sendall(json.dumps(reply._asdict()).encode() + b"\n")
                if event.sleeps and not reply.for_user and self._wish():
                    self._replace_sleeper(hook)
                self._act()
                if self._sleeper is not hook:
                    return
            # This returns when either side hangs up.
            with suppress(ConnectionError):
                lines.read()
            with self._lock:
                if self._sleeper is hook:
                    self._replace_sleeper(None)

    def _answer(self, event: Event) -> Reply:
        if event.kind is Kind.END:
            self._end()
        session = self._session_for(event)
        session.observe(event, time.time())
        # A reply needs the name and a backlog, and a call must find its page confirmed.
        if not session.inbox.backlog:
            self._lock.notify_all()
            self._lock.wait_for(self._line.is_settled, SETTLE_SECONDS)
        return Reply(session.reply(event, time.time()), self._warning(event))

    def _session_for(self, event: Event) -> Session:
        """After /clear it is the same session, and after /resume the one that was resumed."""
        if self._session and event.session in ("", self._session_id):
            return self._session
        self._session_id, name = event.session, self._client.name
        known = Identity.load(name, self._orders.pop("inherits", None) or event.session)
        if self._session and not known:
            return self._session
        self._session = Session(self._client, self._identify(known, event.folder), self._limits)
        self._session.keeps_its_answer = self._orders["headless"] and not self._is_named
        self._session.has_waker = self._has_waker()
        self._began_at = time.time()
        self._line.start_over()
        return self._session

    def _identify(self, known: Identity | None, folder: str) -> Identity:
        if known and not (self._is_named and known.name != self._chosen_name):
            return known
        if self._chosen_name:
            return Identity(self._chosen_name, folder, chosen=self._is_named)
        return Identity.of_folder(folder)

    def _warning(self, event: Event) -> str:
        if not self._line.problem or self._has_warned or not self._client.shows_warning(event):
            return ""
        self._has_warned = True
        return wording.warning(self._line.problem, self._client.sign_in_command())

    def _act(self) -> None:
        """Carry out whatever the last change calls for."""
        if not (session := self._session):
            return
        session.has_waker = self._has_waker()
        if text := session.wake(time.time()):
            self._wake(text)
        warning_waits = self._line.problem and not self._has_warned
        if not (session.wants_tool_events() or warning_waits):
            self._note.unlink(missing_ok=True)
        elif not self._note.exists():
            self._note.touch()
        if (current := (self._session_id, replace(session.identity))) != self._saved:
            self._saved = current
            session.identity.save(self._client.name, self._session_id)
        self._lock.notify_all()

    def _wake(self, text: str) -> None:
        with suppress(OSError):
            if command := self._client.wake_command(self._session_id, text):
                threading.Thread(target=self._run, args=[command], daemon=True).start()
            elif self._sleeper:
                self._sleeper.sendall(f"{text}\n".encode())
        self._replace_sleeper(None)

    def _run(self, command: list[str]) -> None:
        try:
            subprocess.run(command, check=True)
        except (OSError, subprocess.CalledProcessError):
            with self._lock:
                assert self._session
                self._session.offer_failed()

    def _has_waker(self) -> bool:
        means = self._sleeper or self._client.wake_command(self._session_id, "")
        return bool(means) and not self._orders["headless"]

    def _replace_sleeper(self, newer: socket.socket | None) -> None:
        """Only the newest sleeps on, because two that fired would give two turns."""
        if self._sleeper:
            with suppress(OSError):
                self._sleeper.shutdown(socket.SHUT_RDWR)
        self._sleeper = newer

    def _wish(self) -> Wish | None:
        if not self._session or not (identity := self._session.identity).name:
            return None
        arguments = {
            "state": self._session.state(time.time()),
            "client": self._client.title,
            "host": _label(socket.gethostname()),
            "folder": _label(identity.folder) or None,
            "after_seq": identity.floor,
            "by_name": not identity.active,
            "with_page": True,
        }
        confirmed = self._session.inbox.confirmed
        began_at = self._began_at if identity.floor is None else None
        return Wish(identity.name, identity.chosen, arguments, confirmed, began_at)

    def _joined(self, answer: Json) -> None:
        assert self._session
        self._session.joined(answer)

    def _heard(self, backlog: Json | None) -> None:
        assert self._session
        if backlog:
            self._has_warned = False
            self._session.inbox.hear(backlog, time.time())
        else:
            self._session.inbox.backlog = None
        self._act()

    def _end(self) -> NoReturn:
        # What the model has just received should not be told again to whoever has the name next.
        self._lock.wait_for(self._line.is_settled, SETTLE_SECONDS)
        self._line.close()
        Path(self._door.getsockname()).unlink(missing_ok=True)
        self._note.unlink(missing_ok=True)
        os._exit(0)


def _label(text: str) -> str:
    return UNSAFE.sub(" ", text).replace("\t", " ")[-LONGEST_LABEL:]


def _crash(failure: threading.ExceptHookArgs) -> NoReturn:
    """Half a keeper would look alive and tell nothing. The next hook starts a whole one."""
    traceback.print_exception(failure.exc_value)
    os._exit(1)


if __name__ == "__main__":
    threading.excepthook = _crash
    forget_old_sessions()
    given = json.loads(sys.argv[1])
    Keeper(client_named(given["client"]), given).run()
