"""What a session's model has yet to hear, and when to tell it. These rules do no I/O.

A telling goes through three steps. It is offered to the client, the client takes it, and the model
answers with a tool call or the end of its turn. Only the last confirms the messages.
"""

import math
import re
import sys
from dataclasses import replace
from typing import NamedTuple

from chatd.client import waking
from chatd.client.waking import History, Limits
from chatd.common.formats import Json
from chatd.hooks import wording
from chatd.hooks.identity import Identity

# A wait's answer is on its way to the model for this long, and a wake would repeat it.
WAIT_SECONDS = 2.0
# Inside a body the quotes would be escaped, so this matches only a message's own number.
MESSAGE_START = re.compile(r'\{\s*"seq":\s*(\d+)\s*,')


class Telling(NamedTuple):
    text: str
    backlog: Json
    # The messages whose text it carries. A notice carries none.
    carries: frozenset[int] = frozenset()


class Inbox:
    def __init__(self, identity: Identity, limits: Limits) -> None:
        self.identity = identity
        # The newest from the server, and None while it is away.
        self.backlog: Json | None = None
        # How far the server may be told that the model has got.
        self.confirmed = 0
        self.unanswered: Telling | None = None
        self._received: set[int] = set()
        self._news_at = 0.0
        # Reminders space out every telling, but the hourly cap holds back only new turns.
        self._tellings = History()
        self._reminding = replace(limits, trust_waits=False, wakes_per_hour=sys.maxsize)
        self._wakes = History()
        self._capping = replace(limits, trust_waits=False, remind_after_seconds=0)

    def hear(self, backlog: Json, now: float) -> None:
        identity = self.identity
        if backlog["after_seq"] < (identity.floor or 0):
            # From a stream that is about to be replaced.
            return
        if (backlog["read_through"] or 0) >= (identity.older_through or 0):
            identity.older_through = None
        if not self.backlog or self.backlog["last_for_you"] != backlog["last_for_you"]:
            self._news_at = now
        self.backlog = backlog
        self._confirm()

    def receive(self, result: str) -> None:
        """The model has been given this result of one of chatd's tools."""
        self._received.update(map(int, MESSAGE_START.findall(result)))
        self._confirm()

    def seconds_until_due(self, now: float, *, new_turn: bool) -> float:
        if not (backlog := self.backlog):
            return math.inf
        if self.unanswered and backlog["last_for_you"] != self.unanswered.backlog["last_for_you"]:
            # The model has not ignored that telling: after Esc or an error, it never saw it.
            self._tellings = History()
        seconds = self._tellings.seconds_until_due(backlog, self._reminding, now)
        if new_turn:
            seconds = max(seconds, self._wakes.seconds_until_due(backlog, self._capping, now))
            if backlog["waiting"] or backlog["unconfirmed"]:
                seconds = max(seconds, self._news_at + WAIT_SECONDS - now)
        return seconds

    def telling(self, *, with_text: bool) -> Telling:
        """Text goes only where the client marks it as not the user's own words."""
        assert self.backlog
        page = self.backlog.get("page")
        is_whole = page and page["messages"] and not page["has_more"]
        if with_text and page and is_whole and (text := wording.page(self.identity.name, page)):
            return Telling(text, self.backlog, frozenset(m["seq"] for m in page["messages"]))
        return Telling(waking.notice(self.backlog), self.backlog)

    def taken(self, telling: Telling, now: float, *, new_turn: bool) -> None:
        self.unanswered = telling
        self._tellings.record(telling.backlog, now)
        if new_turn:
            self._wakes.record(telling.backlog, now)

    def answered(self) -> None:
        if self.unanswered:
            self._received |= self.unanswered.carries
            self.unanswered = None
            self._confirm()

    def start_over(self) -> None:
        """The model has lost what it was told, so whatever is still unread is news again."""
        self.unanswered, self._tellings = None, History()

    def begin_at(self, floor: int, older_through: int | None = None) -> None:
        """Forget every position, since the name or the chat's numbering is a new one."""
        self.identity.floor, self.identity.older_through = floor, older_through
        self.backlog, self.confirmed, self._received = None, 0, set()
        self.start_over()

    def _confirm(self) -> None:
        """Move past the unread messages that the model has received, up to the first it has not."""
        through = None
        for message in (self.backlog or {}).get("page", {}).get("messages", ()):
            if message["seq"] not in self._received:
                break
            through = message["seq"]
        if through:
            self.identity.floor, self.backlog = through, None
            self._received = {seq for seq in self._received if seq > through}
            # The server's cursor would pass the older messages too, which nobody has seen.
            if not self.identity.older_through:
                self.confirmed = through
