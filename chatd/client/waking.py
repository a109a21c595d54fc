"""When to wake an idle agent, and what to tell it. `chatd watch` and the hooks share this."""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

from chatd.client import rendering
from chatd.common.formats import Json

HOUR = 3600
NOTICE_LEAD = "chatd: you have"


class Limits(NamedTuple):
    wakes_per_hour: int = 60
    remind_after_seconds: float = 300


class Clock:
    """The time of day, which counts a laptop's sleep, but for any step back that it takes."""

    def __init__(self) -> None:
        self._last = self._lost = 0.0

    def now(self) -> float:
        moment = time.time()
        self._lost += max(0.0, self._last - moment)
        self._last = moment
        return moment + self._lost


class News(NamedTuple):
    """The messages that an agent has yet to get."""

    total: int
    # Where to read them from, the newest, and the newest that is the owner's.
    after_seq: int
    last: int = 0
    last_from_owner: int = 0
    # Those whose senders await its answer.
    questions: Sequence[int] = ()


class History:
    """What an agent has been told, and when. One that is told too often in an hour is paused."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        # When it was told, for as many times as the cap allows.
        self._tellings: list[float] = []
        self._told: News | None = None
        self._told_at = 0.0
        self._reminders = self._last_from_owner = 0

    @property
    def paused_until(self) -> float:
        return self._tellings[0] + HOUR if len(self._tellings) >= self.limits.wakes_per_hour else 0

    def in_last_hour(self, now: float) -> int:
        return sum(now < told_at + HOUR for told_at in self._tellings)

    def due_at(self, news: News) -> float:
        if self.owner_has_spoken(news):
            return 0
        if not self._was_ignored(news):
            return self.paused_until
        patience = self.limits.remind_after_seconds * 2.0**self._reminders
        return max(self.paused_until, self._told_at + patience)

    def count(self, now: float, news: News | None = None) -> None:
        """The owner's post lifts the cap, but only at its first telling."""
        if news and self.owner_has_spoken(news):
            self._last_from_owner = news.last_from_owner
            self.lift_cap()
        else:
            self._tellings = [*self._tellings, now][-self.limits.wakes_per_hour :]

    def record(self, news: News, now: float) -> None:
        self.count(now, news)
        self._reminders = self._reminders + 1 if self._was_ignored(news) else 0
        self._told, self._told_at = news, now

    def lift_cap(self) -> None:
        self._tellings = []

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
        self.history = History(limits)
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
            due = max(due, self._unconfirmed[1] + self.history.limits.remind_after_seconds)
        return max(0.0, due - now)


def news_in(backlog: Json) -> News:
    return News(
        backlog["for_you"] + backlog["unconfirmed"],
        backlog["for_you_after_seq"],
        backlog["last_for_you"],
        backlog["last_from_owner"] or 0,
        backlog.get("questions", ()),
    )


def notice(news: News) -> str:
    """Numbers only. Some clients take a notice as their user's own words."""
    return (
        f"{NOTICE_LEAD} {rendering.counted(news.total, 'unread')}. Call read_messages with your "
        f"session_name, for_me=true and after_seq={news.after_seq}, or run chatd read with your "
        f"--session, --for-me and --after {news.after_seq}.{how_to_answer(news.questions)}"
    )


def how_to_answer(questions: Sequence[int]) -> str:
    """An ask ends at the first answer, so that must not be a mere acknowledgement."""
    match questions:
        case []:
            return ""
        case [seq]:
            return (
                f" The sender of #{seq} awaits one answer: once you have it, call send_message "
                f"with reply_to={seq}, or chatd send --reply-to {seq}."
            )
    return (
        f" The senders of {rendering.numbers(questions)} await one answer each: once you have it, "
        "call send_message with that number as reply_to, or chatd send --reply-to."
    )
