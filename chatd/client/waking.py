"""When to wake an idle agent, and what to tell it. `chatd watch` and the hooks share this."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from chatd.client import rendering
from chatd.common.formats import Json

HOUR = 3600
NOTICE_LEAD = "chatd: you have"


@dataclass(frozen=True)
class Limits:
    wakes_per_hour: int = 30
    remind_after_seconds: float = 300


class News(NamedTuple):
    """The messages that an agent has yet to get."""

    total: int
    # Where to read them from, the newest, and the newest that is the owner's.
    after_seq: int
    last: int = 0
    last_from_owner: int = 0


@dataclass
class Cap:
    """Pauses an agent that has been woken too often in an hour."""

    most: int
    _wakes: list[float] = field(default_factory=list)

    @property
    def paused_until(self) -> float:
        return self._wakes[0] + HOUR if len(self._wakes) >= self.most else 0

    def count(self, now: float) -> None:
        self._wakes = [*self._wakes, now][-self.most :]

    def lift(self) -> None:
        self._wakes = []


@dataclass
class History:
    """What an agent has been told, and when."""

    remind_after_seconds: float
    cap: Cap
    _told: News | None = None
    _told_at: float = 0
    _reminders: int = 0
    _last_from_owner: int = 0

    def due_at(self, news: News, *, counts: bool = True) -> float:
        """A new message is due at once, unless its telling counts against a cap that is reached."""
        if self.owner_has_spoken(news):
            return 0
        due = self.cap.paused_until if counts else 0
        if self._was_ignored(news):
            due = max(due, self._told_at + self.remind_after_seconds * 2.0**self._reminders)
        return due

    def count(self, news: News, now: float, *, counts: bool = True) -> None:
        """The owner's post lifts the cap, but only at its first telling."""
        if self.owner_has_spoken(news):
            self._last_from_owner = news.last_from_owner
            self.cap.lift()
        elif counts:
            self.cap.count(now)

    def record(self, news: News, now: float, *, counts: bool = True) -> None:
        self.count(news, now, counts=counts)
        self._reminders = self._reminders + 1 if self._was_ignored(news) else 0
        self._told, self._told_at = news, now

    def forget(self) -> None:
        """Whatever comes next is news. The cap still holds."""
        self._told = None

    def owner_has_spoken(self, news: News) -> bool:
        return news.last_from_owner > self._last_from_owner

    def _was_ignored(self, news: News) -> bool:
        return bool(self._told and news.last <= self._told.last)


class Watch:
    """The same rules for a name's backlog.

    A watcher cannot see whether a wait's answer reached the agent. So it takes that page for a
    notice, and reminds the agent of it.
    """

    def __init__(self, limits: Limits) -> None:
        self.history = History(limits.remind_after_seconds, Cap(limits.wakes_per_hour))
        # The cursor before a page that is unconfirmed, and when that page was first seen.
        self._unconfirmed: tuple[int, float] | None = None

    def observe(self, backlog: Json, now: float) -> float:
        """Return the seconds until a wake is due, which are infinite with nothing to tell."""
        if not backlog["unconfirmed"]:
            self._unconfirmed = None
        elif not self._unconfirmed or self._unconfirmed[0] != backlog["for_you_after_seq"]:
            self._unconfirmed = backlog["for_you_after_seq"], now
        if not backlog["last_for_you"]:
            self.history.forget()
            return math.inf
        if backlog["hooked"]:
            return math.inf
        due = self.history.due_at(news_in(backlog))
        if self._unconfirmed and not backlog["for_you"]:
            due = max(due, self._unconfirmed[1] + self.history.remind_after_seconds)
        return max(0.0, due - now)


def news_in(backlog: Json) -> News:
    return News(
        backlog["for_you"] + backlog["unconfirmed"],
        backlog["for_you_after_seq"],
        backlog["last_for_you"],
        backlog["last_from_owner"] or 0,
    )


def notice(news: News) -> str:
    """Numbers only. Some clients take a notice as their user's own words."""
    return (
        f"{NOTICE_LEAD} {rendering.counted(news.total, 'unread')}. Call read_messages with your "
        f"session_name, for_me=true and after_seq={news.after_seq}, or run chatd read with your "
        f"--session, --for-me and --after {news.after_seq}."
    )
