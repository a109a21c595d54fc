"""The keeper's process. A hook starts it, and it ends with its client.

One lock guards everything. Threads wait for hooks and for the server, and take it to report.
"""

import json
import os
import socket
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from chatd.agents import paths, processes
from chatd.agents.cards import Host
from chatd.agents.clients.client import Alarm, client_named
from chatd.agents.edits.writes import forget_old_marks
from chatd.agents.events import Event, Kind, Reply, Takes
from chatd.agents.keeper import machine, shortcuts, wording
from chatd.agents.keeper.identity import Identity, forget_old_sessions
from chatd.agents.keeper.session import Choices, Session
from chatd.agents.keeper.signals import Printed, Signal, WakeFailed, WakerIs
from chatd.agents.keeper.sockets import PING, listen_at

# How often it looks whether its client still runs, and whether a timer is up.
TICK_SECONDS = 0.5
# A hook prints its answer as soon as it has it.
PRINT_SECONDS = 2.0


class Keeper:
    def __init__(self, host: Host, listening: socket.socket) -> None:
        self._host, self._socket = host, listening
        self._client, self._lock = client_named(host.client), threading.Condition()
        chosen = os.environ.get("CHATD_SESSION", "").strip()
        is_named = bool(chosen) and machine.is_first_with(chosen)
        self._choices = Choices(chosen, is_named, "CHATD_WATCHED" in os.environ)
        self._session: Session | None = None
        # The conversations that have been seen to leave the screen.
        self._hidden: set[str] = set()
        self._sleeper: socket.socket | None = None
        self._sleepers_parents: tuple[int, ...] = ()
        self._alarm = None if host.is_headless else self._client.alarm(host.pid)

    def run(self) -> NoReturn:
        self._socket.settimeout(TICK_SECONDS)
        was_wiped = False
        while True:
            with suppress(TimeoutError):
                hook, _ = self._socket.accept()
                threading.Thread(target=self._serve, args=[hook], daemon=True).start()
            with self._lock:
                self._end_without_client()
                is_wiped = bool(self._session and self._session.is_wiped)
                # At first sight, the deletion may still be under way.
                if self._session and is_wiped and was_wiped:
                    self._restore_files(self._session)
                was_wiped = is_wiped and not was_wiped
                if self._sleeper and not all(map(processes.is_running, self._sleepers_parents)):
                    self._replace_sleeper(None)
                if self._session:
                    self._session.tick()

    def _restore_files(self, session: Session) -> None:
        """Otherwise the next hook would start a second keeper, which would get another name."""
        os.chdir(paths.make_sessions_folder())
        session.restore_files()
        self._socket.close()
        self._socket = listen_at(self._host.address)
        self._socket.settimeout(TICK_SECONDS)

    def _serve(self, hook: socket.socket) -> None:
        with hook, hook.makefile("rb") as lines, suppress(ConnectionError, TimeoutError):
            line = lines.readline()
            with self._lock:
                self._end_without_client()
                if line == PING:
                    hook.sendall(PING)
                if line == PING or not line.endswith(b"\n"):
                    return
                self._answer(hook, Event.parse(line))
                if self._sleeper is not hook:
                    return
            # This returns when either side hangs up.
            with suppress(ConnectionError):
                lines.read()
            with self._lock:
                if self._sleeper is hook:
                    self._replace_sleeper(None)

    def _answer(self, hook: socket.socket, event: Event) -> None:
        if event.kind is Kind.END:
            self._end()
        last = self._session.conversation if self._session else event.session
        if event.kind is Kind.SHOWN:
            self._hidden = (self._hidden | {last}) - {event.session}
        session = self._session_for(event)
        if event.kind in (Kind.START, Kind.SHOWN):
            event = self._as_start(event, is_another=event.session != last)
        # It may be late from the last conversation, or early from the next.
        is_foreign = event.session not in ("", session.conversation)
        # With nobody to ask, a client refuses at once.
        if is_foreign or (event.kind is Kind.DIALOG and self._host.is_headless):
            event = Event(
                Kind.SLEEP, "", takes=Takes.NOTHING, sleeps=event.sleeps, parents=event.parents
            )
        telling = session.answer(event)
        # Not every client takes both from one hook.
        reply = Reply(telling.text) if telling else Reply(for_user=self._warning(session, event))
        with suppress(ConnectionError, TimeoutError):
            hook.sendall(json.dumps(reply._asdict()).encode() + b"\n")
            if event.sleeps:
                self._sleepers_parents = event.parents
                self._replace_sleeper(hook)
            elif any(reply) and _has_printed(hook):
                if telling:
                    session.handle(Printed(telling))
                else:
                    session.link.has_warned = True

    def _warning(self, session: Session, event: Event) -> str:
        if (problem := session.link.untold_problem) and self._client.shows_warning(event):
            return wording.warning(problem, self._client.sign_in_command())
        return ""

    def _as_start(self, event: Event, is_another: bool) -> Event:
        """A change of conversation may be reported more than once."""
        if event.kind is Kind.SHOWN:
            kind = Kind.START if is_another else Kind.SLEEP
            event = event._replace(kind=kind, forgot_name=is_another)
        return event._replace(cleared=is_another and (event.cleared or self._client.hides_clear))

    def _session_for(self, event: Event) -> Session:
        """After /clear it is the same session, and after /resume the one that was resumed."""
        if session := self._session:
            # What it finds belongs to the conversation so far.
            session.catch_up()
        if session and not (event.session != session.conversation and self._is_on_screen(event)):
            return session
        known = Identity.load(self._client.name, event.session)
        if session and (known.holder == session.identity.holder if known else not event.resumed):
            session.go_on_as(event.session)
            return session
        if session:
            session.close()
        self._session = Session(self._host, self._choices, self._lock, self._wake, known, event)
        self._signal_waker()
        return self._session

    def _is_on_screen(self, event: Event) -> bool:
        """A hidden conversation may yet be compacted, or take a wake that was on its way."""
        if event.session in self._hidden:
            return event.kind is Kind.PROMPT and not wording.is_telling(event.prompt)
        return event.kind in (Kind.START, Kind.SHOWN, Kind.PROMPT)

    def _signal(self, signal: Signal) -> None:
        if self._session:
            self._session.handle(signal)

    def _signal_waker(self) -> None:
        sees_wakes = self._session and self._session.observer.sees_wakes
        means = self._sleeper or (self._alarm and sees_wakes)
        self._signal(WakerIs(bool(means) and not self._host.is_headless))

    def _wake(self, text: str) -> None:
        assert self._session
        if self._alarm:
            arguments = [self._alarm, self._session.conversation, text]
            threading.Thread(target=self._ring, args=arguments, daemon=True).start()
        elif self._sleeper:
            with suppress(OSError):
                self._sleeper.sendall(f"{text}\n".encode())
            self._replace_sleeper(None)

    def _ring(self, alarm: Alarm, conversation: str, text: str) -> None:
        try:
            alarm(conversation, text)
        except OSError:
            with self._lock:
                if self._session and self._session.conversation == conversation:
                    self._signal(WakeFailed())

    def _replace_sleeper(self, newer: socket.socket | None) -> None:
        """Only the newest sleeps on, because two that fired would give two turns."""
        if self._sleeper:
            with suppress(OSError):
                self._sleeper.shutdown(socket.SHUT_RDWR)
        self._sleeper = newer
        self._signal_waker()

    def _end_without_client(self) -> None:
        if not self._host.is_running:
            self._end()

    def _end(self) -> NoReturn:
        if self._session:
            self._session.close()
        Path(self._host.address).unlink(missing_ok=True)
        os._exit(0)


def _has_printed(hook: socket.socket) -> bool:
    """The lock stays held, so that hooks which run side by side do not all print the same."""
    hook.settimeout(PRINT_SECONDS)
    return bool(hook.recv(1))


def _crash(failure: threading.ExceptHookArgs) -> NoReturn:
    """Half a keeper would look alive and tell nothing. The next hook starts a whole one."""
    traceback.print_exception(failure.exc_value)
    os._exit(1)


if __name__ == "__main__":
    threading.excepthook = _crash
    forget_old_sessions()
    forget_old_marks()
    host = Host(*json.loads(sys.argv[1]))
    shortcuts.remove_stale(host)
    Keeper(host, socket.socket(fileno=int(sys.argv[2]))).run()
