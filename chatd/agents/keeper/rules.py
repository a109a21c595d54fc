"""When a session is told, and what counts as evidence. Events go in, and actions come out.

Nothing here does I/O or reads a clock. turns.py and deliveries.py have the states.
"""

import math

from chatd.agents.events import Event, Kind, Takes, Waker
from chatd.agents.keeper import wording
from chatd.agents.keeper.debts import Debts
from chatd.agents.keeper.deliveries import Deliveries, Delivery, Step
from chatd.agents.keeper.overlaps import Overlaps
from chatd.agents.keeper.own_name import OwnName
from chatd.agents.keeper.signals import (
    Action,
    Answer,
    Asked,
    Busy,
    Heard,
    Hold,
    Joined,
    Mail,
    Note,
    Printed,
    Report,
    Signal,
    Telling,
    Unreported,
    Wake,
    WakeFailed,
    WakerIs,
)
from chatd.agents.keeper.turns import ENDINGS, Phase, Turn
from chatd.client.waking import Limits, notice

# Some turns end without an event. One that lets a message lie for this long may be over.
QUIET_SECONDS = 60.0
# A wait's answer is on its way to the model for this long, and a wake would repeat it.
WAIT_SECONDS = 2.0
# A client's own files are right within a second of an event.
FILES_SECONDS = 1.5


class Rules:
    def __init__(
        self,
        waker: Waker,
        limits: Limits,
        *,
        keeps_its_answer: bool = False,
        may_remind: bool = True,
    ) -> None:
        """A headless run keeps its answer, which a turn that went on would replace."""
        self._waker, self._keeps_its_answer = waker, keeps_its_answer
        self._has_waker, self._debts, self._overlaps = False, Debts(may_remind), Overlaps()
        self._turn, self._deliveries, self._name = Turn(), Deliveries(waker, limits), OwnName()
        # The server's latest word. It is None while that is out of date.
        self._mail: Mail | None = None
        self._mail_since, self._due_since = 0.0, math.inf
        # How many hooks are waiting for the next.
        self._held = 0
        # The server was away during a turn, so the read that a notice asked for may have failed.
        self._was_cut_off = False
        # What the server has been told, and what it must be told next.
        self._reported: Report | None = Report()
        self._report = Report()

    def handle(self, signal: Signal, now: float) -> list[Action]:
        actions: list[Action] = []
        match signal:
            case Event():
                self._observe(signal, now)
                actions += self._follow(signal)
                self._held += not self._mail
                actions.append(self._answer(signal, now) if self._mail else Hold())
            case Asked(event):
                self._held -= 1
                actions.append(self._answer(event, now))
            case Printed(telling):
                self._debts.note_reminder(telling.reminds)
                self._show(telling, now)
                if telling.starts_turn:
                    self._turn.phase = Phase.RUNNING
            case Busy():
                self._turn.active_at = now
            case Unreported(kind, error) if self.may_have_missed(now):
                self._turn.dialogs.clear()
                if kind in ENDINGS and self._turn.is_running:
                    self._end_turn(kind, self._turn.id, error, now)
            case Heard(mail):
                self._hear(mail, now)
            case Joined(name):
                if self._name.joined and self._name.joined.name != name:
                    self._deliveries.start_over()
                self._name.joined = signal
            case WakerIs(is_there):
                self._has_waker = is_there
            case WakeFailed():
                self._deliveries.failed_wakes += 1
                self._deliveries.doubt_offer()
        if not any(isinstance(action, Answer) and action.telling for action in actions):
            actions += self._wake(now)
        return [*self._news_for_server(now), self._note(now), *actions]

    def may_have_missed(self, now: float) -> bool:
        """Whether a turn or a dialog may have ended with no hook to say so."""
        turn = self._turn
        is_settled = now - max([turn.since, *turn.dialogs.values()]) > FILES_SECONDS
        return is_settled and (turn.is_running or bool(turn.dialogs))

    def ignores_wake(self, now: float) -> bool:
        return self._is_overdue(now) and not self._turn.dialogs

    def _hear(self, mail: Mail | None, now: float) -> None:
        if mail and not (self._mail and self._mail.news == mail.news):
            self._mail_since = now
        if mail and self._was_cut_off and not self._deliveries.seqs_shown:
            self._deliveries.start_over()
        self._mail = mail
        if mail:
            self._was_cut_off = False
            self._debts.hear(mail)
            self._overlaps.hear(mail)
        elif self._turn.is_running or self._deliveries.offer:
            self._was_cut_off = True

    # What a hook's event shows.

    def _observe(self, event: Event, now: float) -> None:
        took_offer = self._judge_offer(event, now)
        shown = self._deliveries.shown
        if shown and shown.telling.seqs and not took_offer and self._turn.gives_way_to(event):
            # The turn that had this text was cut short, as by Esc.
            self._deliveries.start_over()
        if event.forgot_name:
            # The greeting needs the server's word of who is live now.
            self._name.known_as = self._mail = self._reported = None
        match event.kind:
            case Kind.START:
                self._deliveries.start_over()
                if event.cleared:
                    self._turn, self._deliveries.offer = Turn(), None
                    self._deliveries.failed_wakes = 0
                    self._debts.forget()
            case Kind.PROMPT:
                self._take_prompt(event, took_offer, now)
            case Kind.DIALOG:
                self._turn.open_dialog(event, now)
            case Kind.CLOSED:
                self._turn.dialogs.pop(event.subagent, None)
            case Kind.CALLING:
                self._take_call(event, now)
            case Kind.CALLED:
                self._turn.call_has_ended(now)
                self._take_call(event, now)
            case Kind.USED if event.turn and not self._turn.ending_of(event):
                # It may have overtaken its prompt's hook, and an asker must go on waiting.
                self._run(event, now)
            case Kind.ASIDE:
                self._turn.call_has_ended(now)
            case Kind.CANCELLED if not self._turn.is_running:
                # A turn that no hook has announced may have opened it.
                self._turn.dialogs.pop("", None)
            case kind if kind in ENDINGS:
                self._end_turn(kind, event.turn, event.prompt if kind is Kind.FAILED else "", now)
        if event.kind is Kind.USED and event.tool == "send_message" and event.got:
            # An ask has told it of its replies.
            self._deliveries.history.count(now)

    def _take_prompt(self, event: Event, took_offer: bool, now: float) -> None:
        self._deliveries.failed_wakes = 0
        is_typed = not (event.is_automatic or wording.is_telling(event.prompt))
        if is_typed:
            self._deliveries.history.lift_cap()
        if ending := self._turn.ending_of(event):
            if took_offer:
                self._judge_shown(ending)
            return
        if is_typed:
            self._turn.user_is_back(event)
        self._run(event, now)

    def _take_call(self, event: Event, now: float) -> None:
        self._turn.failures = 0
        if not self._deliveries.is_beside_shown(now):
            self._answered()
        self._run(event, now)

    def _end_turn(self, kind: Kind, its_id: str, error: str, now: float) -> None:
        self._judge_shown(ENDINGS[kind])
        self._turn.end(kind, its_id, now, error)
        self._overlaps.note_end_of_turn()
        if self._debts.due(self._turn, now):
            # It may have answered since the server's last word.
            self._mail = self._reported = None

    def _judge_shown(self, ending: Phase) -> None:
        if ending is Phase.ANSWERED:
            self._answered()
        elif ending is Phase.FAILED:
            # The model ignored nothing, so this must not put off a reminder.
            self._deliveries.start_over()
        else:
            self._deliveries.lose_shown()

    def _judge_offer(self, event: Event, now: float) -> bool:
        """Return whether the event proves that the client took the wake."""
        if offer := self._deliveries.offer:
            if offer.telling.text in event.prompt:
                starts_turn = not self._turn.is_running or event.turn != self._turn.id
                self._deliveries.offer = None
                self._show(offer.telling._replace(starts_turn=starts_turn), now)
                return True
            if self._is_overdue(now):
                self._deliveries.drop_offer(now)
        self._deliveries.doubt_offer()
        return False

    def _follow(self, event: Event) -> list[Action]:
        """Take in what the model has got and done, and the name that it or its user has chosen."""
        self._got(event.got)
        if event.sent and not self._name.is_called(event.name):
            # To the server, that message is another's.
            self._got((event.sent,))
        self._report = self._report._replace(folder=event.folder or self._report.folder)
        if event.exclusions not in (None, self._report.exclusions):
            self._report, self._mail = self._report._replace(exclusions=event.exclusions), None
        if not (rejoin := self._name.follow(event)):
            return []
        self._mail = None
        return [rejoin]

    def _run(self, event: Event, now: float) -> None:
        self._turn.run(event.turn, now)
        self._due_since = math.inf

    def _show(self, telling: Telling, now: float) -> None:
        self._name.known_as = telling.greets_as or self._name.known_as
        self._deliveries.show(telling, now)
        self._overlaps.note_told(telling.overlaps)
        if telling.mail:
            self._due_since = math.inf

    def _answered(self) -> None:
        self._got(self._deliveries.seqs_shown)
        self._deliveries.shown = None

    def _got(self, seqs: tuple[int, ...]) -> None:
        if seqs:
            self._debts.add(seqs)
            self._report = self._report._replace(messages=(*self._report.messages, *seqs))
            self._mail = None

    # What follows from all that.

    def _answer(self, event: Event, now: float) -> Answer:
        if event.takes is Takes.NOTHING:
            return Answer()
        mail = self._mail
        if event.kind is not Kind.STOP:
            return Answer(mail and self._overlaps.added_to(self._within_turn(event, mail, now)))
        # Such a waker can bring the text, and the end of a turn only a notice.
        is_left = self._deliveries.offer or (self._waker.takes_text and self._has_waker)
        if self._keeps_its_answer:
            telling = Telling(wording.ANSWER_AGAIN) if self._overlaps.are_due else None
        elif mail and not is_left:
            telling = self._for_new_turn(mail, now, with_text=False)
        else:
            telling = None
        telling = self._overlaps.added_to(telling)
        return Answer(telling and telling._replace(starts_turn=True))

    def _within_turn(self, event: Event, mail: Mail, now: float) -> Telling | None:
        offer = self._deliveries.offer
        is_on_its_way = (offer and self._waker.in_turns) or self._deliveries.is_beside_shown(now)
        if event.kind is Kind.CALLED and not is_on_its_way and self._is_due(now):
            telling = self._telling(mail, now, with_text=event.takes is Takes.TEXT)
            return telling._replace(follows_call=True)
        return self._name.greeting(mail)

    def _wake(self, now: float) -> list[Action]:
        if self._gives_up_offer(now):
            self._deliveries.drop_offer(now)
        self._due_since = min(self._due_since, now) if self._is_due(now) else math.inf
        if not (self._mail and self._can_wake(now)):
            return []
        # A turn that only seems cancelled may be running, and text must not land in its middle.
        may_interject = self._waker.in_turns and not self._turn.is_surely_over
        with_text = self._waker.takes_text and not may_interject
        telling = self._for_new_turn(self._mail, now, with_text=with_text)
        if not (telling := telling or self._overlaps.to_go_on_with(self._turn, now)):
            return []
        self._debts.note_reminder(telling.reminds)
        self._deliveries.offer = Delivery(Step.OFFERED, telling, now)
        return [Wake(telling.text, wording.caption(telling))]

    def _for_new_turn(self, mail: Mail, now: float, *, with_text: bool) -> Telling | None:
        if self._may_start_turn(now):
            return self._telling(mail, now, with_text=with_text)
        if owed := self._to_remind_of(now):
            return Telling(wording.reminder(owed), reminds=owed)
        return None

    def _to_remind_of(self, now: float) -> tuple[int, ...]:
        is_paused = now < self._deliveries.history.paused_until
        return () if is_paused else self._debts.due(self._turn, now)

    def _telling(self, mail: Mail, now: float, *, with_text: bool) -> Telling:
        """Text goes only where the client marks it as not the user's own words."""
        assert self._name.joined
        page = wording.page(self._name.joined, mail, now) if with_text else None
        seqs = tuple(message["seq"] for message in mail.messages) if page else ()
        greeting = self._name.greeting(mail) or Telling("")
        text = "\n".join(filter(None, [greeting.text, page or notice(mail.news)]))
        return Telling(text, greeting.greets_as, mail, seqs)

    def _is_due(self, now: float) -> bool:
        if not (mail := self._mail) or not mail.news.total:
            return False
        history = self._deliveries.history
        if self._turn.phase is Phase.FAILED and not history.owner_has_spoken(mail.news):
            return now >= max(self._turn.retry_at, history.paused_until)
        return now >= history.due_at(mail.news)

    def _may_start_turn(self, now: float) -> bool:
        # A running turn may be in a wait that has more replies to gather.
        patience = QUIET_SECONDS if self._turn.is_running else WAIT_SECONDS
        if self._mail and self._mail.in_a_wait and now < self._mail_since + patience:
            return False
        return self._is_due(now)

    def _gives_up_offer(self, now: float) -> bool:
        offer = self._deliveries.offer
        if not (offer and offer.step is Step.DOUBTED):
            return False
        if not self._deliveries.failed_wakes:
            return self._is_overdue(now)
        offered, mail = offer.telling.mail, self._mail
        has_post = offered and mail and mail.news.last_from_owner > offered.news.last_from_owner
        return bool(has_post) or self._deliveries.is_overdue(self._turn.since, now)

    def _can_wake(self, now: float) -> bool:
        if self._deliveries.offer or not (self._has_waker and self._turn.takes_wake):
            return False
        # The hook that is waiting may keep the turn going, and the wake would land in that.
        if self._held and self._overlaps.are_due:
            return False
        is_open = self._waker.in_turns or not self._turn.is_running or self._has_gone_quiet(now)
        return is_open and self._deliveries.is_spaced(now)

    def _state(self, now: float) -> tuple[str, str | None]:
        """As the manual defines them. A session that works may be paused too."""
        if self._turn.dialogs:
            return "blocked", "user"
        if self._turn.failures:
            return "blocked", "error"
        paused = "paused" if now < self._deliveries.history.paused_until else None
        is_deaf = self._deliveries.failed_wakes or not self._turn.takes_wake
        is_reachable = not is_deaf and (self._has_waker or self._deliveries.offer)
        if self._turn.is_running and (is_reachable or not self._has_gone_quiet(now)):
            return "working", paused
        if not is_reachable:
            return "offline", None
        if self._is_overdue(now):
            return "blocked", "user"
        return ("blocked" if paused else "idle"), paused

    def _news_for_server(self, now: float) -> list[Action]:
        state, reason = self._state(now)
        offer = self._deliveries.offer
        will_remind = self._to_remind_of(now) or (offer and offer.telling.reminds)
        report = self._report._replace(
            state=state,
            reason=reason,
            in_turn=self._turn.is_running or bool(will_remind),
            reminded=self._debts.reminded,
            overlaps=self._overlaps.told,
            error=self._turn.error if reason == "error" else "",
            silent_seconds=self._turn.silent_seconds(now),
            tellings=self._deliveries.history.in_last_hour(now),
            shown=self._deliveries.seqs_shown,
            greets=self._name.known_as is None,
        )
        if report == self._reported:
            return []
        self._reported = self._report = report._replace(messages=())
        return [report]

    def _note(self, now: float) -> Note:
        # Another hook may keep a turn going, and text must not be sent into the middle of one.
        may_go_on = self._waker.in_turns and not self._turn.is_running
        is_blocked = self._turn.dialogs or self._turn.failures
        has_questions = self._deliveries.shown or may_go_on or self._name.greeting(self._mail)
        is_wanted = self._is_due(now) or is_blocked or has_questions or self._overlaps.are_due
        return Note(bool(is_wanted), any(self._turn.dialogs))

    def _has_gone_quiet(self, now: float) -> bool:
        may_be_over = not (self._waker.in_turns or self._turn.dialogs)
        return may_be_over and now - self._due_since > QUIET_SECONDS

    def _is_overdue(self, now: float) -> bool:
        return not self._turn.is_running and self._deliveries.is_overdue(self._turn.since, now)
