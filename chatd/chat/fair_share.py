"""Keeps one account's reads and searches from taking the database away from the others."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from weakref import WeakValueDictionary

from asyncpg import Record

from chatd.db.pool import Connection, Database
from chatd.errors import Unavailable

# Of the pool's connections. Each statement is short, so two keep up with any one account.
STATEMENTS_PER_ACCOUNT = 2
# "join" in ASCII. With an account's id, it names an advisory lock.
JOIN_LOCK = 0x6A6F696E


class Share:
    def __init__(self) -> None:
        self.statements = asyncio.Semaphore(STATEMENTS_PER_ACCOUNT)
        self.scanning = asyncio.Lock()
        self.joining = asyncio.Lock()


class FairShare:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._shares: WeakValueDictionary[int, Share] = WeakValueDictionary()
        self._scanning = asyncio.Lock()
        self._outage_at = 0.0

    async def fetch(
        self, account_id: int, sql: str, *args: object, scan: bool = False
    ) -> list[Record]:
        """Run a statement in the account's turn.

        `scan` marks a step of a long scan. The process runs one of those at a time, and accounts
        take turns at it, so scans use one of the database's cores however many are asked for.
        """
        share = self._shares.setdefault(account_id, Share())
        async with self._turn(share, [share.scanning, self._scanning] if scan else []):
            return await self._db.fetch(sql, *args)

    @asynccontextmanager
    async def one_at_a_time(self, account_id: int) -> AsyncIterator[Connection]:
        """A transaction that excludes the account's others on any instance, and no send."""
        share = self._shares.setdefault(account_id, Share())
        async with self._turn(share, [share.joining]), self._db.transaction() as connection:
            await connection.execute(
                "SELECT pg_advisory_xact_lock($1, $2)", JOIN_LOCK, account_id % 2**31
            )
            yield connection

    @asynccontextmanager
    async def _turn(self, share: Share, locks: list[asyncio.Lock]) -> AsyncIterator[None]:
        asked_at = time.monotonic()
        async with AsyncExitStack() as held:
            for lock in (*locks, share.statements):
                await held.enter_async_context(lock)
            # Those who queued behind a failure would only sit out the same outage, one by one.
            if self._outage_at > asked_at:
                raise Unavailable
            try:
                yield
            except Unavailable:
                self._outage_at = time.monotonic()
                raise
