"""One session in a keeper: its rules, its link to the server, and the files that it keeps."""

import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from chatd.agents.cards import Card, Host
from chatd.agents.clients.client import client_named
from chatd.agents.edits.calls import Call
from chatd.agents.edits.follower import Follower
from chatd.agents.events import Event, Kind, Takes
from chatd.agents.keeper import machine
from chatd.agents.keeper.identity import Identity
from chatd.agents.keeper.link import Link, label
from chatd.agents.keeper.rules import Rules
from chatd.agents.keeper.shortcuts import Shortcuts
from chatd.agents.keeper.signals import (
    Answer,
    Asked,
    Busy,
    Hold,
    Joined,
    Note,
    Rejoin,
    Report,
    Signal,
    Telling,
    Tick,
    Unreported,
    Wake,
)
from chatd.agents.record import Options
from chatd.client.waking import Clock
from chatd.common.names import is_form_of, plain

# The most that a server which does not answer can add to a hook.
SETTLE_SECONDS = 1.0
# The most that a last look at the session's edits can.
EDITS_SECONDS = 1.5


class Choices(NamedTuple):
    """What the user has set for the terminal."""

    # CHATD_SESSION, and whether the user meant it for this process and not for its parent.
    name: str
    is_named: bool
    # `chatd watch` has started it, and starts the next run too.
    is_watched: bool


class Session:
    """Call it with `lock` held."""

    def __init__(
        self,
        host: Host,
        choices: Choices,
        lock: threading.Condition,
        wake: Callable[[str], None],
        known: Identity | None,
        event: Event,
    ) -> None:
        self._host, self._choices, self._lock, self._wake = host, choices, lock, wake
        self._client = client = client_named(host.client)
        self.conversation, self._name = event.session, ""
        self.identity = known or Identity.new(event.folder)
        # A conversation that is open in another terminal stays that one's, so this is not saved.
        self._borrowed = ""
        while not (running := machine.hold(self.identity.holder)):
            self.identity, self._borrowed = Identity.new(event.folder), event.session
        self._running = running
        self._shortcuts, self._clock = Shortcuts(host.pid), Clock()
        self._machine_id = machine.machine_id()
        self.observer = client.observer(host.pid)
        self.observer.transcript = event.transcript
        self._rules = Rules(
            client.waker,
            Options.of(client.name).limits(),
            may_remind=not host.is_headless,
            keeps_its_answer=host.is_headless and (choices.is_watched or not choices.is_named),
        )
        folder = Path(os.path.realpath(label(event.folder) or "/"))
        session = {
            "holder": self.identity.holder,
            "machine": self._machine_id,
            "locks": machine.locks(),
            "folder": label(str(folder)),
            "client": client.title,
            "after_seq": self.identity.floor,
        }
        self.link = Link(
            lock,
            lambda: Options.of(client.name).server(),
            session,
            self._first_choice(event),
            self.handle,
        )
        self.link.report(Report("offline"))
        system = f"{machine.boot() or self._machine_id}"
        self._edits = Follower(lock, folder, system, self.link.report_tree)
        self.go_on_as(event.session)

    @property
    def is_wiped(self) -> bool:
        """Whether its files have been deleted under it."""
        return self._shortcuts.are_wiped

    def restore_files(self) -> None:
        machine.machine_id(self._machine_id)
        self._running.release()
        running = machine.hold(self.identity.holder)
        assert running, "another keeper has taken the session over"
        self._running = running
        self._shortcuts = Shortcuts(self._host.pid)
        self.go_on_as(self.conversation)

    def go_on_as(self, conversation: str) -> None:
        """A client gives its conversation a new id at /clear."""
        self.conversation = conversation
        if conversation != self._borrowed:
            self.identity.save(self._client.name, conversation)
        self._leave_card()

    def answer(self, event: Event) -> Telling | None:
        self.observer.transcript = event.transcript or self.observer.transcript
        if not (meant := self.observer.interpret(event)):
            self.handle(Tick())
            return None
        if meant.kind is Kind.PROMPT:
            self._edits.note_prompt()
        elif meant.kind is Kind.STOP:
            self._settle_edits()
        if isinstance(outcome := self.handle(meant), Hold):
            self._lock.wait_for(self.link.is_settled, SETTLE_SECONDS)
            outcome = self.handle(Asked(meant))
        assert isinstance(outcome, Answer)
        return outcome.telling

    def tick(self) -> None:
        self._leave_card()
        self.catch_up()
        kind = self._rules.may_have_missed(self._clock.now()) and self.observer.unreported()
        self.handle(Unreported(kind, self.observer.error) if kind else Tick())

    def catch_up(self) -> None:
        """Take in what has happened without a hook that reached the keeper."""
        if taken := self.observer.taken_wake():
            self.handle(taken)
        for raw, left_at in self._shortcuts.take_events():
            if (used := self._client.tool_use(raw)).session != self.conversation:
                continue
            self._edits.note_call(Call.parse(used), left_at)
            self.handle(Busy())
            event = self._client.event(Kind.USED, raw)
            if event and (event.tool or event.got) and (meant := self.observer.interpret(event)):
                self.handle(meant._replace(takes=Takes.NOTHING))

    def handle(self, signal: Signal) -> Answer | Hold | None:
        """Carry out what the rules decide, and return what concerns a hook that is waiting."""
        if isinstance(signal, Joined):
            self._name = signal.name
            self._become(Identity(self.identity.folder, signal.holder, signal.name))
            signal = signal._replace(is_users=is_form_of(signal.name, self._choices.name))
        outcome = None
        for action in self._rules.handle(signal, self._clock.now()):
            match action:
                case Report():
                    self.link.report(action)
                case Rejoin():
                    self.link.rejoin(action)
                case Note(is_wanted, from_subagents):
                    # A warning for the user needs a hook too.
                    is_wanted |= bool(self.link.untold_problem) or self.observer.wants_every_call
                    self._shortcuts.leave_note(Note(is_wanted, from_subagents))
                case Wake(text, for_user):
                    self._shortcuts.leave_caption({"systemMessage": for_user})
                    self.observer.note_wake(text)
                    self._wake(text)
                case _:
                    outcome = action
        return outcome

    def close(self) -> None:
        self.catch_up()
        self._edits.close()
        self.link.close(SETTLE_SECONDS)
        self._shortcuts.remove()
        self._running.release()

    def _settle_edits(self) -> None:
        """This hook is the last that can tell the model what its edits have met."""

        def is_known() -> bool:
            return self._edits.is_settled and (self.link.is_settled() or not self.link.owes_tree)

        self._edits.hurry()
        self.link.retry_tree()
        self._lock.wait_for(is_known, EDITS_SECONDS)

    def _become(self, identity: Identity) -> None:
        if identity.holder != self.identity.holder and (running := machine.hold(identity.holder)):
            self._running.release()
            self._running = running
        self.identity = identity
        self.go_on_as(self.conversation)

    def _leave_card(self) -> None:
        about = self.conversation, self.identity.folder, self._name, self.link.failure
        ignores_wake = self._rules.ignores_wake(self._clock.now())
        self._shortcuts.leave_card(Card(self._host, os.getpid(), *about, ignores_wake))

    def _first_choice(self, event: Event) -> Rejoin:
        if self._choices.name:
            return Rejoin(self._choices.name, "chosen" if self._choices.is_named else "inherited")
        if title := plain(event.title):
            return Rejoin(title, "chosen")
        return Rejoin(self.identity.name, "remembered")
