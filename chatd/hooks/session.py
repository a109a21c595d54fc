"""One session of a coding client: its name, its turn, and the way that a message can reach it now.

These rules do no I/O. The keeper brings the events, and carries out what they decide.
"""

import math
from typing import NamedTuple

from chatd.client.waking import Limits
from chatd.common.formats import Json
from chatd.connect.client import Client
from chatd.hooks import wording
from chatd.hooks.events import Event, Kind
from chatd.hooks.identity import Identity
from chatd.hooks.inbox import Inbox, Telling

# An idle client takes a wake within this time, unless it is frozen or stalled.
TAKE_SECONDS = 15.0
# Some turns end without an event. One that lets a message lie for this long may be over.
QUIET_SECONDS = 60.0
# Claude Code drops the tenth of wakes that come less than about two seconds apart. After a run of
# this many, the next waits for long enough to begin a new run.
LONGEST_RUN = 6
SPACING_SECONDS = 5.0
# The tools that make a name one that broadcasts are for.
CHAT_TOOLS = ("send_message", "read_messages", "wait_for_messages")


class Offer(NamedTuple):
    """A wake that the client has not taken yet."""

    telling: Telling
    made_at: float
    # Its command failed, or the client has sent events since and so is not merely frozen.
    passed_over: bool = False


class Session:
    def __init__(self, client: Client, identity: Identity, limits: Limits) -> None:
        self.client, self.identity = client, identity
        self.inbox = Inbox(identity, limits)
        # Whether a sleeper or a command is at hand. The keeper sets it.
        self.has_waker = False
        # A headless run's last answer is its result, which a turn that went on would replace.
        self.keeps_its_answer = False
        # How many wakes have followed each other closely, and when the last came.
        self._run_of_wakes, self._woken_at = 0, 0.0
        self._in_turn = self._halted = False
        self._turn = self._ended_turn = ""
        self._turn_ended_at = 0.0
        self._ended_with_answer = False
        self._due_since: float | None = None
        self._offer: Offer | None = None
        self._delegates: set[str] = set()
        self._greeted = False
        # How many messages the name had before the session began, and the cursor before them.
        self._earlier: tuple[int, int] | None = None

    def joined(self, answer: Json) -> None:
        identity = self.identity
        if answer["session_name"] != identity.name:
            # Another live session has the name, so this one begins under a new one.
            identity.name, identity.floor, identity.active = answer["session_name"], None, False
            self._greeted = False
        if identity.floor is None:
            earlier = answer["for_you"] + answer["unconfirmed"]
            self.inbox.begin_at(answer["latest_seq"], answer["last_for_you"] if earlier else None)
            self._earlier = earlier, answer["after_seq"]
        elif identity.floor > answer["latest_seq"]:
            # The database was restored, and these numbers will be given out again.
            self.inbox.begin_at(0)

    def observe(self, event: Event, now: float) -> None:
        if self._offer and (self.client.takes(self._offer.telling.text, event)):
            new_turn = not self._in_turn or event.turn != self._turn
            self.inbox.taken(self._offer.telling, now, new_turn=new_turn)
            self._offer = None
        elif self._is_overdue(now) or event.cleared:
            self._offer = None
        else:
            self.offer_failed()
        self._delegates.discard(event.delegate)
        match event.kind:
            case Kind.START:
                self._greeted = False
                self.inbox.start_over()
                self._in_turn &= not event.cleared
            case Kind.PROMPT if event.turn and event.turn == self._ended_turn:
                # This hook ran in the background, and the whole turn overtook it.
                if self._ended_with_answer:
                    self.inbox.answered()
            case Kind.PROMPT:
                self._delegates.clear()
                self._greeted &= not self.client.greets_each_prompt
                self._work(event)
            case Kind.DELEGATING:
                self._delegates.add(event.delegate)
            case Kind.CALLING | Kind.CALLED if not self._delegates:
                self.inbox.answered()
                self._work(event)
                self._follow(event)
            case Kind.USED:
                self._follow(event)
            case Kind.STOP:
                self.inbox.answered()
                self._rest(event, now)
            case Kind.FAILED | Kind.HALTED:
                self._rest(event, now)
        if not self._delegates:
            self.inbox.receive(event.result)

    def offer_failed(self) -> None:
        """The wake may be lost, so it will be offered again unless the client takes it soon."""
        if self._offer:
            self._offer = self._offer._replace(passed_over=True)

    def reply(self, event: Event, now: float) -> str:
        """What the hook should hand to the model, which then counts as taken."""
        if not event.takes_reply or self._delegates:
            return ""
        if event.kind in (Kind.START, Kind.PROMPT):
            return self._greeting()
        if event.kind not in (Kind.CALLED, Kind.STOP):
            return ""
        new_turn = event.kind is Kind.STOP
        if new_turn and self.keeps_its_answer:
            return ""
        # A sleeper can bring the text, and the end of a turn only a notice.
        left_to_sleeper = self.client.interjects and (self._offer or (new_turn and self.has_waker))
        if left_to_sleeper or self.inbox.seconds_until_due(now, new_turn=new_turn):
            return "" if new_turn else self._greeting()
        telling = self.inbox.telling(with_text=self.client.text_after_tool and not new_turn)
        self.inbox.taken(telling, now, new_turn=new_turn)
        self._work(event)
        return _lines(self._greeting(), telling.text)

    def wake(self, now: float) -> str | None:
        """The text to wake the client with, if a wake is due. The keeper must then offer it."""
        if self._offer and self._offer.passed_over and self._is_overdue(now):
            self._offer = None
        due = not self.inbox.seconds_until_due(now, new_turn=False)
        self._due_since = (self._due_since or now) if due else None
        if not self._can_wake(now) or self.inbox.seconds_until_due(now, new_turn=True):
            return None
        telling = self.inbox.telling(with_text=self.client.text_with_wake and not self._in_turn)
        self._offer = Offer(telling, now)
        self._run_of_wakes = 1 + self._run_of_wakes * (now - self._woken_at < SPACING_SECONDS)
        self._woken_at = now
        return _lines(self._greeting(), telling.text)

    def state(self, now: float) -> str:
        if self._in_turn and not self._has_gone_quiet(now):
            return "working"
        if self._halted or self._is_overdue(now) or not (self.has_waker or self._offer):
            return "offline"
        return "idle"

    def wants_tool_events(self) -> bool:
        """Until then, the hook on a tool call ends without starting Python."""
        has_news = self._due_since and not (self.client.interjects and self._offer)
        # Another hook may keep a turn going, and text must not be sent into the middle of one.
        may_go_on = self.client.text_with_wake and not self._in_turn
        has_questions = self.inbox.unanswered or self._delegates or may_go_on
        return bool(has_news or has_questions or self._owes_greeting())

    def _work(self, event: Event) -> None:
        self._in_turn, self._halted, self._due_since = True, False, None
        self._turn = event.turn

    def _rest(self, event: Event, now: float) -> None:
        self._in_turn, self._halted = False, event.kind is Kind.HALTED
        self._ended_turn, self._turn_ended_at = event.turn, now
        self._ended_with_answer = event.kind is Kind.STOP
        self._delegates.clear()

    def _follow(self, event: Event) -> None:
        if not event.name:
            return
        identity = self.identity
        if event.name.strip().casefold() != identity.name.casefold():
            identity.name, identity.chosen, identity.active = event.name.strip(), True, False
            identity.named_by_agent = True
            self.inbox.begin_at(0)
        identity.active |= event.tool in CHAT_TOOLS

    def _can_wake(self, now: float) -> bool:
        if self._offer or self._halted or not self.has_waker:
            return False
        is_long_run = self.client.limits_wakes and self._run_of_wakes >= LONGEST_RUN
        if is_long_run and now - self._woken_at < SPACING_SECONDS:
            return False
        return not self._in_turn or self.client.interjects or self._has_gone_quiet(now)

    def _has_gone_quiet(self, now: float) -> bool:
        since = math.inf if self.client.interjects else self._due_since or math.inf
        return now - since > QUIET_SECONDS

    def _is_overdue(self, now: float) -> bool:
        if not self._offer or self._in_turn:
            return False
        return now - max(self._offer.made_at, self._turn_ended_at) > TAKE_SECONDS

    def _owes_greeting(self) -> bool:
        return not self._greeted and self.identity.floor is not None and bool(self.identity.name)

    def _greeting(self) -> str:
        if not self._owes_greeting():
            return ""
        self._greeted = True
        identity, backlog = self.identity, self.inbox.backlog
        if identity.older_through and self._earlier:
            return wording.greeting(identity, *self._earlier)
        # A compaction may have dropped the cursor too.
        cursor = backlog["after_seq"] if backlog and identity.active else None
        return wording.greeting(identity, after_seq=cursor)


def _lines(*lines: str) -> str:
    return "\n".join(filter(None, lines))
