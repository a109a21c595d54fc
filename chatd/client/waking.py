"""When to wake an idle agent, and what to tell it. `chatd watch` and the hooks share this."""

import math
import time
from dataclasses import dataclass, field

from chatd.client import rendering
from chatd.client.listening import Listener
from chatd.common.formats import Json

HOUR = 3600


@dataclass(frozen=True)
class Limits:
    wakes_per_hour: int = 30
    remind_after_seconds: float = 300
    # A watcher cannot see whether a wait's answer reached the agent, so it takes that page for a
    # pending notice. A hook can see it: what is still unconfirmed is due at once.
    trust_waits: bool = True


@dataclass
class History:
    """The wakes so far. A hook is a new process each time, so the times are wall-clock."""

    wakes: list[float] = field(default_factory=list)
    # While a notice is pending: how far the name must read to answer it.
    pending_through: int | None = None
    reminders: int = 0
    # The newest of the owner's messages that a notice has covered.
    owner_through: int = 0
    # While a page is unconfirmed: the cursor before it, and when it was first seen.
    unconfirmed_after: int | None = None
    unconfirmed_since: float = 0

    def seconds_until_due(self, backlog: Json, limits: Limits, now: float) -> float:
        """Zero for a wake now, and infinity while there is nothing to tell."""
        self._observe(backlog, now)
        if not _has_news(backlog):
            return math.inf
        due = now
        if limits.trust_waits and not backlog["for_you"]:
            due = self.unconfirmed_since + limits.remind_after_seconds
        if not self._owner_has_spoken(backlog):
            due = max(due, self._next_reminder(limits), self._next_within_cap(limits))
        return max(0.0, due - now)

    def record(self, backlog: Json, now: float) -> None:
        is_reminder = self.pending_through is not None and not self._owner_has_spoken(backlog)
        self.reminders = self.reminders + 1 if is_reminder else 0
        self.pending_through = backlog["last_for_you"]
        self.owner_through = backlog["last_from_owner"] or self.owner_through
        self.wakes = [*(wake for wake in self.wakes if now - wake < HOUR), now]

    def _observe(self, backlog: Json, now: float) -> None:
        cursor = backlog["after_seq"]
        if not _has_news(backlog) or cursor >= (self.pending_through or 0):
            self.pending_through, self.reminders = None, 0
        if not backlog["unconfirmed"]:
            self.unconfirmed_after = None
        elif self.unconfirmed_after != cursor:
            self.unconfirmed_after, self.unconfirmed_since = cursor, now

    def _owner_has_spoken(self, backlog: Json) -> bool:
        return bool((backlog["last_from_owner"] or 0) > self.owner_through)

    def _next_reminder(self, limits: Limits) -> float:
        if self.pending_through is None:
            return 0
        return self.wakes[-1] + limits.remind_after_seconds * 2.0**self.reminders

    def _next_within_cap(self, limits: Limits) -> float:
        if len(self.wakes) < limits.wakes_per_hour:
            return 0
        return self.wakes[-limits.wakes_per_hour] + HOUR


def until_due(listener: Listener, history: History, limits: Limits) -> Json | None:
    """The name's backlog once it is worth a wake, or None once the listener is closed."""
    seconds = 0.0
    while not listener.closed:
        # A timer stands still while a laptop sleeps, so look at the clock now and then.
        backlog = listener.newest(min(seconds, 60))
        seconds = history.seconds_until_due(backlog, limits, time.time()) if backlog else math.inf
        if not seconds:
            return backlog
    return None


def notice(backlog: Json) -> str:
    """Numbers only. Some clients take a notice as their user's own words."""
    unread, cursor = backlog["unread"] + backlog["unconfirmed"], backlog["after_seq"]
    return (
        f"chatd: you have {rendering.counted(unread, 'unread')}. Call read_messages with your "
        f"session_name and after_seq={cursor}, or run chatd read with your --session and "
        f"--after {cursor}."
    )


def _has_news(backlog: Json) -> bool:
    return bool(backlog["for_you"] or backlog["unconfirmed"])
