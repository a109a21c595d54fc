"""When a session is told, and what counts as evidence. Events go in, and actions come out.

Nothing here does I/O or reads a clock. docs/architecture.md has the states as tables.
"""

import math
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

from chatd.agents.events import CHAT_TOOLS, Event, Kind, Takes, Waker
from chatd.agents.keeper import wording
from chatd.agents.keeper.signals import (
    Action,
    Answer,
    Asked,
    Heard,
    Hold,
    Joined,
    Mail,
    Note,
    Printed,
    Rejoin,
    Report,
    Signal,
    Telling,
    Wake,
    WakeFailed,
    WakerIs,
)
from chatd.client.waking import History, Limits, notice
from chatd.common.formats import Json
from chatd.common.names import name_key, plain

# An idle client takes a wake within this time, unless it is frozen or stalled.
TAKE_SECONDS = 15.0
# Some turns end without an event. One that lets a message lie for this long may be over.
QUIET_SECONDS = 60.0
# A wait's answer is on its way to the model for this long, and a wake would repeat it.
WAIT_SECONDS = 2.0
# Claude Code drops the tenth of wakes that come less than about two seconds apart. After a run of
# this many, the next waits for long enough to begin a new run.
LONGEST_RUN = 6
SPACING_SECONDS = 5.0


class Phase(Enum):
    """Where the client's turn stands."""

    RUNNING = auto()
    ANSWERED = auto()
    FAILED = auto()
    # The user stopped it, and the client takes no wake until the next prompt.
    HALTED = auto()


class Turn(NamedTuple):
    phase: Phase
    # The client's id for it, where it has one.
    id: str = ""
    since: float = 0


class Step(Enum):
    """Where a delivery stands."""

    # The client has been woken with it, and has not taken it yet.
    OFFERED = auto()
    # The same, but its command failed, or the client has sent other events since.
    DOUBTED = auto()
    # The client has it, and the model has not answered yet.
    SHOWN = auto()
    # The turn ended without an answer, so the model may never have seen it.
    LOST = auto()


class Delivery(NamedTuple):
    step: Step
    telling: Telling
    since: float


PHASES = {Kind.STOP: Phase.ANSWERED, Kind.FAILED: Phase.FAILED, Kind.HALTED: Phase.HALTED}


class Rules:
    def __init__(self, waker: Waker, limits: Limits, *, keeps_its_answer: bool = False) -> None:
        """A headless run keeps its answer, which a turn that went on would replace."""
        self._waker, self._keeps_its_answer = waker, keeps_its_answer
        self._has_waker = False
        self._turn = Turn(Phase.ANSWERED)
        # The subagents whose events look like the session's own.
        self._delegates: set[str] = set()
        # A wake on its way to the client, and a telling on its way from there to the model.
        self._offer: Delivery | None = None
        self._shown: Delivery | None = None
        # By whether they wake, so that ignoring another project's messages holds back no others.
        self._histories = {True: History(limits), False: History(limits)}
        # The server's latest word. It is None while that is out of date.
        self._mail: Mail | None = None
        self._mail_since = 0.0
        self._due_since = math.inf
        self._joined: Joined | None = None
        # The key of the name that the model goes by, unless it has yet to be told.
        self._known_as: str | None = None
        self._title = ""
        self._exclusions: Json | None = None
        # What the server has been told, and what it must be told next.
        self._reported = self._report = Report()

    def handle(self, signal: Signal, now: float) -> list[Action]:
        actions: list[Action] = []
        match signal:
            case Event():
                actions += self._observe(signal, now)
                actions.append(self._answer(signal, now) if self._mail else Hold())
            case Asked(event):
                actions.append(self._answer(event, now))
            case Printed(telling):
                self._show(telling, now)
                if telling.starts_turn:
                    self._turn = self._turn._replace(phase=Phase.RUNNING)
            case Heard(mail):
                if mail and not (self._mail and self._mail.news == mail.news):
                    self._mail_since = now
                self._mail = mail
            case Joined(name):
                if self._joined and self._joined.name != name:
                    self._start_over()
                self._joined = signal
            case WakerIs(is_there):
                self._has_waker = is_there
            case WakeFailed():
                self._doubt_offer()
        if not any(isinstance(action, Answer) and action.telling for action in actions):
            actions += self._wake(now)
        return [*self._news_for_server(now), self._note(now), *actions]

    # What a hook's event shows.

    def _observe(self, event: Event, now: float) -> list[Action]:
        took_offer = self._judge_offer(event, now)
        self._report = self._report._replace(folder=event.folder or self._report.folder)
        self._delegates.discard(event.delegate)
        if event.forgot_name:
            self._known_as = None
        match event.kind:
            case Kind.START:
                self._start_over()
                if event.cleared:
                    self._turn, self._offer = Turn(Phase.ANSWERED, since=now), None
            case Kind.PROMPT if self._is_late(event):
                if self._turn.phase is Phase.ANSWERED:
                    self._answered()
                else:
                    self._lose_shown()
            case Kind.PROMPT:
                if self._shown and self._shown.telling.seqs and not took_offer:
                    # The turn that had this text was cut short, as by Esc.
                    self._start_over()
                self._delegates.clear()
                self._run(event, now)
            case Kind.DELEGATING:
                self._delegates.add(event.delegate)
            case Kind.CALLING | Kind.CALLED if not self._delegates:
                self._answered()
                self._run(event, now)
            case Kind.STOP | Kind.FAILED | Kind.HALTED:
                if event.kind is Kind.STOP:
                    self._answered()
                self._lose_shown()
                self._delegates.clear()
                self._turn = Turn(PHASES[event.kind], event.turn, now)
        return [] if self._delegates else self._follow(event)

    def _judge_offer(self, event: Event, now: float) -> bool:
        """Return whether the event proves that the client took the wake."""
        if offer := self._offer:
            if offer.telling.text in event.prompt:
                starts_turn = not self._is_running or event.turn != self._turn.id
                self._offer = None
                self._show(offer.telling._replace(starts_turn=starts_turn), now)
                return True
            if self._is_overdue(now):
                self._offer = None
        self._doubt_offer()
        return False

    def _is_late(self, event: Event) -> bool:
        """A prompt's hook may run in the background, and the whole turn overtake it."""
        return bool(event.turn) and event.turn == self._turn.id and not self._is_running

    def _follow(self, event: Event) -> list[Action]:
        """Take in what the model has got and done, and the name that it or its user has chosen."""
        self._got(event.got)
        if event.exclusions not in (None, self._exclusions):
            self._exclusions, self._mail = event.exclusions, None
            self._report = self._report._replace(exclusions=event.exclusions)
        if event.title and event.title != self._title:
            self._title = event.title
            if self._joined and (name := plain(event.title)):
                self._mail = None
                return [Rejoin(name, "chosen")]
        if event.tool in CHAT_TOOLS and event.name:
            self._report, self._known_as = self._report._replace(active=True), name_key(event.name)
            if self._joined and self._known_as != name_key(self._joined.name):
                self._mail = None
                return [Rejoin(event.name, "passed")]
        return []

    def _run(self, event: Event, now: float) -> None:
        self._turn, self._due_since = Turn(Phase.RUNNING, event.turn, now), math.inf

    # The steps of a delivery.

    def _doubt_offer(self) -> None:
        self._offer = self._offer and self._offer._replace(step=Step.DOUBTED)

    def _show(self, telling: Telling, now: float) -> None:
        if telling.greets_as:
            self._known_as = name_key(telling.greets_as)
        if mail := telling.mail:
            self._histories[mail.wakes].record(
                mail.news, now, new_turn=telling.starts_turn, is_fresh=self._is_fresh(mail)
            )
            self._shown, self._due_since = Delivery(Step.SHOWN, telling, now), math.inf

    def _lose_shown(self) -> None:
        self._shown = self._shown and self._shown._replace(step=Step.LOST)

    def _answered(self) -> None:
        if self._shown and self._shown.step is Step.SHOWN:
            self._got(self._shown.telling.seqs)
        self._shown = None

    def _got(self, seqs: tuple[int, ...]) -> None:
        if seqs:
            self._report = self._report._replace(messages=(*self._report.messages, *seqs))
            self._mail = None

    def _start_over(self) -> None:
        """The model may have lost what it was told, so whatever it has not got is news again."""
        self._shown = None
        for history in self._histories.values():
            history.forget()

    # What follows from all that.

    def _answer(self, event: Event, now: float) -> Answer:
        if event.takes is Takes.NOTHING or self._delegates or not (mail := self._mail):
            return Answer()
        if event.kind is Kind.STOP:
            # Such a waker can bring the text, and the end of a turn only a notice.
            is_left = self._offer or (self._waker is Waker.AT_ANY_TIME and self._has_waker)
            if is_left or self._keeps_its_answer or not self._is_due(now, new_turn=True):
                return Answer()
            return Answer(self._telling(mail, with_text=False, starts_turn=True))
        if event.kind is Kind.CALLED:
            may_tell = not self._has_interjected
        else:
            may_tell = event.kind is Kind.PROMPT and not mail.wakes
        if may_tell and self._is_due(now, new_turn=False):
            return Answer(self._telling(mail, with_text=event.takes is Takes.TEXT))
        greeting = self._greeting()
        return Answer(greeting if event.kind is not Kind.CALLING else None)

    def _wake(self, now: float) -> list[Action]:
        if self._offer and self._offer.step is Step.DOUBTED and self._is_overdue(now):
            self._offer = None
        is_due = self._mail and self._mail.wakes and self._is_due(now, new_turn=False)
        self._due_since = min(self._due_since, now) if is_due else math.inf
        if not (self._mail and self._can_wake(now)):
            return []
        # Such a client does not wait for its prompt's hook, so this is how a prompt tells it.
        is_prompted = self._is_running and self._mail_since <= self._turn.since
        rides_along = self._waker is Waker.AT_ANY_TIME and is_prompted and not self._mail.wakes
        if not self._is_due(now, new_turn=not rides_along):
            return []
        with_text = self._waker is Waker.AT_ANY_TIME and not self._is_running
        telling = self._telling(self._mail, with_text=with_text)
        self._offer = Delivery(Step.OFFERED, telling, now)
        return [Wake(telling.text)]

    def _telling(self, mail: Mail, *, with_text: bool, starts_turn: bool = False) -> Telling:
        """Text goes only where the client marks it as not the user's own words."""
        assert self._joined
        page = wording.page(self._joined, mail.messages) if with_text else None
        seqs = tuple(message["seq"] for message in mail.messages) if page else ()
        greeting = self._greeting() or Telling("")
        text = "\n".join(filter(None, [greeting.text, page or notice(mail.news)]))
        return Telling(text, greeting.greets_as, mail, seqs, starts_turn)

    def _greeting(self) -> Telling | None:
        if self._joined and self._mail and self._known_as != name_key(self._joined.name):
            return Telling(wording.greeting(self._joined, self._mail), self._joined.name)
        return None

    def _is_due(self, now: float, *, new_turn: bool) -> bool:
        if not (mail := self._mail) or not mail.news.total or (new_turn and not mail.wakes):
            return False
        if new_turn and mail.in_a_wait and now < self._mail_since + WAIT_SECONDS:
            return False
        history = self._histories[mail.wakes]
        return now >= history.due_at(mail.news, new_turn=new_turn, is_fresh=self._is_fresh(mail))

    def _is_fresh(self, mail: Mail) -> bool:
        """Until the model has answered a telling, it has not ignored it, so more may follow."""
        told = self._shown and self._shown.telling.mail
        return bool(told and told.news.last != mail.news.last)

    def _can_wake(self, now: float) -> bool:
        if self._offer or self._turn.phase is Phase.HALTED or not self._has_waker:
            return False
        if self._waker is not Waker.AT_ANY_TIME:
            return not self._is_running or self._has_gone_quiet(now)
        wakes = [*self._histories[True].wakes[-LONGEST_RUN:], now]
        gaps = [later - earlier for earlier, later in pairwise(wakes)]
        return len(gaps) < LONGEST_RUN or max(gaps) >= SPACING_SECONDS

    def _state(self, now: float) -> str:
        if self._is_running and not self._has_gone_quiet(now):
            return "working"
        is_stuck = self._turn.phase is Phase.HALTED or self._is_overdue(now)
        return "idle" if (self._has_waker or self._offer) and not is_stuck else "offline"

    def _news_for_server(self, now: float) -> list[Action]:
        report = self._report._replace(state=self._state(now))
        if report == self._reported:
            return []
        self._reported = self._report = report._replace(messages=(), exclusions=None)
        return [report]

    def _note(self, now: float) -> Note:
        is_due = self._is_due(now, new_turn=False) and not self._has_interjected
        # Another hook may keep a turn going, and text must not be sent into the middle of one.
        may_go_on = self._waker is Waker.AT_ANY_TIME and not self._is_running
        has_questions = self._shown or self._delegates or may_go_on or self._greeting()
        return Note(bool(is_due or has_questions))

    @property
    def _is_running(self) -> bool:
        return self._turn.phase is Phase.RUNNING

    @property
    def _has_interjected(self) -> bool:
        return self._waker is Waker.AT_ANY_TIME and self._offer is not None

    def _has_gone_quiet(self, now: float) -> bool:
        return self._waker is not Waker.AT_ANY_TIME and now - self._due_since > QUIET_SECONDS

    def _is_overdue(self, now: float) -> bool:
        if not self._offer or self._is_running:
            return False
        return now - max(self._offer.since, self._turn.since) > TAKE_SECONDS
