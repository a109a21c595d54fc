"""How news reaches waiters.

Each account with a waiter in this process has a room. Any commit reaches it in one of three ways:
straight from a send in this process, by a notification, or by the safety poll. Each of them ends in
`Audience.serve`, with one snapshot for all of the room's waiters.
"""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from chatd.chat import reading
from chatd.chat.model import MAX_LIMIT, Query
from chatd.chat.paging import Snapshot
from chatd.common import metrics
from chatd.db.pool import Database
from chatd.errors import RateLimited, Unavailable

if TYPE_CHECKING:
    from chatd.chat.waiting import Waiter

# The longest that a lost notification delays a wake.
POLL_SECONDS = 5.0
RETRY_SECONDS = 0.5


class Audience:
    """A room's waiters at one moment. A snapshot taken after that moment may judge them."""

    def __init__(self, room: "Room | None") -> None:
        self._room = room
        self._waiters = list(room.waiters) if room else []

    @property
    def credentials(self) -> set[str]:
        return {waiter.caller.credential for waiter in self._waiters}

    def serve(self, state: Snapshot) -> None:
        if not self._room:
            return
        any_asleep = any(waiter.cursor is not None for waiter in self._waiters)
        for waiter in self._waiters:
            waiter.offer(state)
        if state.messages and any_asleep:
            age = time.time() - state.messages[-1].created_at.timestamp()
            metrics.WAKE_SECONDS.observe(max(age, 0))
        self._room.announce(state.latest_seq)


class Room:
    """The waiters of one account in this process."""

    def __init__(self, db: Database, account_id: int) -> None:
        self.waiters: dict[Waiter, None] = {}
        self.latest_seq = 0
        self._db = db
        self._account_id = account_id
        self._stale = False
        self._fetching: asyncio.Task[None] | None = None

    def announce(self, seq: int) -> None:
        self.latest_seq = max(self.latest_seq, seq)
        cursor = _earliest_cursor(self.waiters)
        if cursor is not None and cursor < seq:
            self.refresh()

    def refresh(self) -> None:
        """See to it that a fetch begins after now."""
        self._stale = True
        if not self._fetching:
            self._fetching = asyncio.create_task(self._fetch())

    async def _fetch(self) -> None:
        try:
            while self._stale and self.waiters:
                self._stale = False
                audience = Audience(self)
                cursor = _earliest_cursor(self.waiters)
                query = Query(self.latest_seq if cursor is None else cursor, MAX_LIMIT)
                try:
                    state = await reading.snapshot(
                        self._db, self._account_id, audience.credentials, query, reading.BULK_BYTES
                    )
                except Unavailable:
                    self._stale = True
                    await asyncio.sleep(RETRY_SECONDS)
                else:
                    audience.serve(state)
        finally:
            self._fetching = None


def _earliest_cursor(waiters: Iterable["Waiter"]) -> int | None:
    return min((c for waiter in waiters if (c := waiter.cursor) is not None), default=None)


class Hub:
    """Every room of this process."""

    def __init__(self, db: Database, max_waiters: int) -> None:
        self.db = db
        self._max_waiters = max_waiters
        self._rooms: dict[int, Room] = {}
        self._closed = False
        metrics.OPEN_WAITS.set_function(lambda: sum(len(r.waiters) for r in self._rooms.values()))

    def seat(self, waiter: "Waiter") -> Room:
        account_id = waiter.caller.account_id
        if account_id not in self._rooms:
            self._rooms[account_id] = Room(self.db, account_id)
        room = self._rooms[account_id]
        if len(room.waiters) >= self._max_waiters:
            raise RateLimited(
                f"This account has {self._max_waiters} waits and streams open, which is the limit.",
                retry_after=5,
            )
        room.waiters[waiter] = None
        waiter.ended = self._closed
        return room

    def unseat(self, waiter: "Waiter") -> None:
        room = self._rooms[waiter.caller.account_id]
        del room.waiters[waiter]
        if not room.waiters:
            del self._rooms[waiter.caller.account_id]

    def audience(self, account_id: int) -> Audience:
        return Audience(self._rooms.get(account_id))

    def announce(self, account_id: int, seq: int) -> None:
        if room := self._rooms.get(account_id):
            room.announce(seq)

    def recheck(self, account_id: int) -> None:
        if room := self._rooms.get(account_id):
            room.refresh()

    def recheck_all(self) -> None:
        for room in self._rooms.values():
            room.refresh()

    async def poll(self) -> None:
        """Make up for lost notifications, with one query for all accounts."""
        while True:
            await asyncio.sleep(POLL_SECONDS)
            if self._rooms:
                with suppress(Unavailable):
                    await self._poll_once()

    async def _poll_once(self) -> None:
        for account_id, head in (await reading.heads(self.db, self._rooms)).items():
            self.announce(account_id, head.latest_seq)
            if not head.chat_enabled or self.audience(account_id).credentials.difference(head.live):
                self.recheck(account_id)

    def close(self) -> None:
        """End every wait, and any that comes later, with an empty page."""
        self._closed = True
        for room in self._rooms.values():
            for waiter in room.waiters:
                waiter.end()
