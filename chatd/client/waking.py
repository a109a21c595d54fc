"""When to wake an idle agent, and what to tell it. `chatd watch` and the hooks share this."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from chatd.client import rendering
from chatd.common.formats import Json

HOUR = 3600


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
class History:
    """What an agent has been told, and when."""

    limits: Limits
    # The turns that were started in the last hour.
    wakes: list[float] = field(default_factory=list)
    _told: News | None = None
    _told_at: float = 0
    _reminders: int = 0

    def due_at(self, news: News, *, new_turn: bool = True, is_fresh: bool = False) -> float:
        """The cap holds back only new turns, and an ignored notice all that is not fresh."""
        if self._owner_has_spoken(news):
            return 0
        due, limits = 0.0, self.limits
        if self._was_ignored(news) and not is_fresh:
            due = self._told_at + limits.remind_after_seconds * 2.0**self._reminders
        if new_turn and len(self.wakes) >= limits.wakes_per_hour:
            due = max(due, self.wakes[-limits.wakes_per_hour] + HOUR)
        return due

    def record(
        self, news: News, now: float, *, new_turn: bool = True, is_fresh: bool = False
    ) -> None:
        is_reminder = self._was_ignored(news) and not (is_fresh or self._owner_has_spoken(news))
        self._told, self._told_at = news, now
        self._reminders = self._reminders + 1 if is_reminder else 0
        if new_turn:
            self.wakes = [*(wake for wake in self.wakes if now - wake < HOUR), now]

    def forget(self) -> None:
        """Whatever comes next is news. The cap still holds."""
        self._told = None

    def _was_ignored(self, news: News) -> bool:
        return bool(self._told and news.after_seq < self._told.last)

    def _owner_has_spoken(self, news: News) -> bool:
        return news.last_from_owner > (self._told.last_from_owner if self._told else 0)


class Watch:
    """The same rules for a name's backlog.

    A watcher cannot see whether a wait's answer reached the agent. So it takes that page for a
    notice, and reminds the agent of it.
    """

    def __init__(self, limits: Limits) -> None:
        self.history = History(limits)
        # The cursor before a page that is unconfirmed, and when that page was first seen.
        self._unconfirmed: tuple[int, float] | None = None

    def observe(self, backlog: Json, now: float) -> float:
        """Return the seconds until a wake is due, which are infinite with nothing to tell."""
        if not backlog["unconfirmed"]:
            self._unconfirmed = None
        elif not self._unconfirmed or self._unconfirmed[0] != backlog["after_seq"]:
            self._unconfirmed = backlog["after_seq"], now
        if not backlog["last_for_you"]:
            self.history.forget()
            return math.inf
        due = self.history.due_at(news_in(backlog))
        if self._unconfirmed and not backlog["for_you"]:
            due = max(due, self._unconfirmed[1] + self.history.limits.remind_after_seconds)
        return max(0.0, due - now)


def news_in(backlog: Json) -> News:
    return News(
        backlog["unread"] + backlog["unconfirmed"],
        backlog["after_seq"],
        backlog["last_for_you"],
        backlog["last_from_owner"] or 0,
    )


def notice(news: News) -> str:
    """Numbers only. Some clients take a notice as their user's own words."""
    return (
        f"chatd: you have {rendering.counted(news.total, 'unread')}. Call read_messages with your "
        f"session_name and after_seq={news.after_seq}, or run chatd read with your --session and "
        f"--after {news.after_seq}."
    )
