"""Keeps one account's reads and searches from taking the database away from the others."""

import asyncio
import time
from contextlib import nullcontext
from weakref import WeakValueDictionary

from asyncpg import Record

from chatd.db.pool import Database
from chatd.errors import Unavailable

# Of the pool's connections. Each statement is short, so two keep up with any one account.
STATEMENTS_PER_ACCOUNT = 2


class Share:
    def __init__(self) -> None:
        self.statements = asyncio.Semaphore(STATEMENTS_PER_ACCOUNT)
        self.scanning = asyncio.Lock()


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
        share, asked_at = self._shares.setdefault(account_id, Share()), time.monotonic()
        async with (
            share.scanning if scan else nullcontext(),
            self._scanning if scan else nullcontext(),
            share.statements,
        ):
            # Those who queued behind a failure would only sit out the same outage, one by one.
            if self._outage_at > asked_at:
                raise Unavailable
            try:
                return await self._db.fetch(sql, *args)
            except Unavailable:
                self._outage_at = time.monotonic()
                raise
