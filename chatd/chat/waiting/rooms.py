"""How news reaches those who wait for it.

Each account that has a seat taken in this process has a room. A commit reaches it in one of three
ways: straight from a send in this process, by a notification, or by the safety poll. Each of them
ends in `Waiters.serve`, with one snapshot for the whole room.
"""

import asyncio
import time
from collections.abc import Collection
from contextlib import suppress
from typing import Protocol

from chatd.chat import snapshot
from chatd.chat.messages.reading import BULK_BYTES
from chatd.chat.model import MAX_LIMIT, Query
from chatd.chat.snapshot import Snapshot
from chatd.common import descriptors, metrics
from chatd.common.caller import Caller
from chatd.db.pool import Database
from chatd.errors import TEMPORARY, ChatError, RateLimited

# The longest that a lost notification delays a wake.
POLL_SECONDS = 5.0
RETRY_SECONDS = 0.5
# What a claimant waits for news of.
CLAIMS = "claims"
# What the owner's watcher does.
ALERTS = "alerts"


def reader(key: str) -> str:
    """The subject of news that a name has read, or that its session has changed."""
    return f"reader {key}"


class Occupant(Protocol):
    caller: Caller
    subjects: Collection[str]

    @property
    def cursor(self) -> int | None:
        """How far it has come, if it is asleep and wants the messages that follow."""

    def offer(self, state: Snapshot) -> None: ...
    def nudge(self) -> None: ...
    def refuse(self, refusal: ChatError) -> None: ...
    def end(self) -> None: ...


class Waiters:
    """A room's occupants at one moment. A snapshot taken after that moment may judge them."""

    def __init__(self, room: "Room | None") -> None:
        self._room = room
        self._occupants = list(room.occupants) if room else []

    @property
    def credentials(self) -> set[str]:
        return {occupant.caller.credential for occupant in self._occupants}

    def serve(self, state: Snapshot) -> None:
        if not self._room:
            return
        any_asleep = any(occupant.cursor is not None for occupant in self._occupants)
        for occupant in self._occupants:
            occupant.offer(state)
        if state.messages and any_asleep:
            age = time.time() - state.messages[-1].created_at.timestamp()
            metrics.WAKE_SECONDS.observe(max(age, 0))
        self._room.announce(state.latest_seq)


class Room:
    """Those who wait on one account in this process."""

    def __init__(self, db: Database, account_id: int) -> None:
        self.occupants: dict[Occupant, None] = {}
        self.latest_seq = 0
        self._db = db
        self._account_id = account_id
        self._stale = False
        self._fetching: asyncio.Task[None] | None = None

    def announce(self, seq: int) -> None:
        self.latest_seq = max(self.latest_seq, seq)
        cursor = self._earliest_cursor()
        if cursor is not None and cursor < seq:
            self.refresh()

    def refresh(self) -> None:
        """See to it that a fetch begins after now."""
        self._stale = True
        if not self._fetching:
            self._fetching = asyncio.create_task(self._fetch())

    def nudge(self, subject: str | None = None) -> None:
        """Make those who wait for news of `subject`, or of any subject, look again."""
        for occupant in self.occupants:
            if subject in occupant.subjects if subject else occupant.subjects:
                occupant.nudge()

    async def _fetch(self) -> None:
        try:
            while self._stale and self.occupants:
                self._stale = False
                try:
                    await self._serve_once()
                except TEMPORARY:
                    self._stale = True
                    await asyncio.sleep(RETRY_SECONDS)
        except ChatError as bug:
            for occupant in self.occupants:
                occupant.refuse(bug)
        finally:
            self._fetching = None

    async def _serve_once(self) -> None:
        waiters, cursor = Waiters(self), self._earliest_cursor()
        query = Query(self.latest_seq if cursor is None else cursor, MAX_LIMIT)
        state = await snapshot.take(
            self._db.fetch, self._account_id, waiters.credentials, query, BULK_BYTES
        )
        self._db.numbering.saw(self._account_id, state.latest_seq)
        waiters.serve(state)

    def _earliest_cursor(self) -> int | None:
        return min((c for each in self.occupants if (c := each.cursor) is not None), default=None)


class Hub:
    """Every room of this process."""

    def __init__(self, db: Database, seats_per_account: int) -> None:
        # For all accounts together. Each seat is a socket, and the process may have only so many.
        self._capacity = descriptors.for_waits()
        self._db = db
        self._seats_per_account = seats_per_account
        self._rooms: dict[int, Room] = {}
        self._seated = 0
        self._closed = False
        metrics.OPEN_WAITS.set_function(lambda: self._seated)

    def seat(self, occupant: Occupant) -> Room:
        account_id = occupant.caller.account_id
        room = self._rooms.get(account_id) or Room(self._db, account_id)
        if len(room.occupants) >= self._seats_per_account:
            cause = f"This account has {self._seats_per_account} waits and streams open"
            raise RateLimited(f"{cause}, which is the limit.", retry_after=5)
        if self._seated >= self._capacity:
            cause = "This server has as many waits and streams open"
            raise RateLimited(f"{cause} as its limit on open files allows.", retry_after=5)
        self._rooms[account_id] = room
        room.occupants[occupant] = None
        self._seated += 1
        if self._closed:
            occupant.end()
        return room

    def unseat(self, occupant: Occupant) -> None:
        room = self._rooms[occupant.caller.account_id]
        del room.occupants[occupant]
        self._seated -= 1
        if not room.occupants:
            del self._rooms[occupant.caller.account_id]

    @property
    def connection_ids(self) -> set[str]:
        rooms = self._rooms.values()
        return {occupant.caller.connection_id for room in rooms for occupant in room.occupants}

    def waiters(self, account_id: int) -> Waiters:
        return Waiters(self._rooms.get(account_id))

    def take_hint(self, account_id: int, subject: str) -> None:
        """Act on a notification. db/listener.py lists the subjects."""
        room = self._rooms.get(account_id)
        match subject.split(" "):
            case ["message", seq] if seq.isdecimal():
                self._db.numbering.heard(account_id, int(seq))
                if room:
                    room.announce(int(seq))
            case ["access"] if room:
                room.refresh()
            case _ if room:
                room.nudge(subject)

    def recheck_all(self) -> None:
        """Make up for whatever notifications were missed."""
        for room in self._rooms.values():
            room.refresh()
            room.nudge()

    async def poll(self) -> None:
        """Make up for notifications that are lost unnoticed, with one query for all accounts."""
        while True:
            await asyncio.sleep(POLL_SECONDS)
            if self._rooms:
                with suppress(ChatError):
                    await self._poll_once()

    async def _poll_once(self) -> None:
        for account_id, head in (await snapshot.heads(self._db.fetch, self._rooms)).items():
            if room := self._rooms.get(account_id):
                room.announce(head.latest_seq)
                if not head.chat_enabled or Waiters(room).credentials.difference(head.live):
                    room.refresh()

    def close(self) -> None:
        """End every wait, and any that comes later, as at its timeout."""
        self._closed = True
        for room in self._rooms.values():
            for occupant in room.occupants:
                occupant.end()
