"""When to wake an idle agent, and what to tell it. `chatd watch` and `chatd hook` share this."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from chatd.client.api import POLL_SECONDS, Server, patiently
from chatd.common.formats import Json

HOUR = 3600
# Lets a burst finish, and lets an agent that is between two waits begin the next.
SETTLE_SECONDS = 1.0
# With something unread the long poll returns at once, so the watcher paces itself.
RECHECK_SECONDS = 1.0
SLOWEST_RECHECK_SECONDS = 10.0


@dataclass(frozen=True)
class Limits:
    wakes_per_hour: int = 30
    remind_after_seconds: float = 300


@dataclass
class History:
    """The wakes so far. A hook is a new process each time, so the times are wall-clock."""

    wakes: list[float] = field(default_factory=list)
    # While a notice is pending: how far the name must read to answer it.
    pending_through: int | None = None
    reminders: int = 0

    def observe(self, backlog: Json) -> None:
        if self.pending_through is not None and (
            not backlog["unread"] or (backlog["read_through"] or 0) >= self.pending_through
        ):
            self.pending_through, self.reminders = None, 0

    def is_due(self, backlog: Json, limits: Limits, now: float) -> bool:
        if not backlog["unread"] or backlog["waiting"]:
            return False
        if sum(now - wake < HOUR for wake in self.wakes) >= limits.wakes_per_hour:
            return False
        if self.pending_through is None:
            return True
        return bool(now - self.wakes[-1] >= limits.remind_after_seconds * 2**self.reminders)

    def record(self, backlog: Json, now: float) -> None:
        if self.pending_through is not None:
            self.reminders += 1
        self.pending_through = backlog["latest_seq"]
        self.wakes = [*(wake for wake in self.wakes if now - wake < HOUR), now]


async def until_due(
    server: Server, name: str, history: History, limits: Limits, report: Callable[[str], None]
) -> Json:
    """Return the name's backlog once it has been worth a wake on two looks in a row."""
    was_due, pause = False, RECHECK_SECONDS
    while True:
        backlog = await patiently(lambda: server.backlog(name, POLL_SECONDS), report)
        history.observe(backlog)
        due = history.is_due(backlog, limits, time.time())
        if due and was_due:
            return backlog
        if due or not backlog["unread"]:
            pause = RECHECK_SECONDS
        await asyncio.sleep(SETTLE_SECONDS if due else pause)
        was_due, pause = due, min(pause * 1.05, SLOWEST_RECHECK_SECONDS)


def notice(backlog: Json) -> str:
    """Numbers only. Some clients take a notice as their user's own words."""
    count, cursor = backlog["unread"], backlog["read_through"] or 0
    return (
        f"chatd: you have {count} unread message{'' if count == 1 else 's'}. Call read_messages "
        f"with your session_name and after_seq={cursor}, or run chatd read with your --session "
        f"and --after {cursor}."
    )
