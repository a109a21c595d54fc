"""The chat as MCP, HTTP and the pages use it."""

import asyncio
import time
from dataclasses import replace
from typing import Any

from chatd.chat import reading, search
from chatd.chat.model import Draft, Query
from chatd.chat.open_wait import Reading
from chatd.chat.overview import Backlog, backlog, overview
from chatd.chat.paging import MAX_PAGE_BYTES, Page
from chatd.chat.presence import Presence
from chatd.chat.rooms import Hub
from chatd.chat.sending import Receipt, Writer
from chatd.chat.waiting import Waiter
from chatd.common.caller import Caller
from chatd.common.throttle import Throttle
from chatd.config import Settings
from chatd.db.pool import Database
from chatd.errors import RateLimited

# Scans take at most this many of the pool's connections, so they cannot starve sends.
CONCURRENT_SEARCHES = 2
# A sender that retries in a tight loop would otherwise fill the event loop with its refusals.
REFUSAL_PAUSE_SECONDS = 0.25


class Chat:
    def __init__(self, db: Database, settings: Settings) -> None:
        self.hub = Hub(db, settings.max_waiters_per_account)
        self.presence = Presence(db)
        self._db = db
        self._writer = Writer(db, self.hub)
        self._searches = asyncio.Semaphore(CONCURRENT_SEARCHES)
        rate = settings.send_rate_per_minute
        self._send_rate = Throttle(rate, f"This connection may send {rate} messages a minute.")

    async def send(self, caller: Caller, draft: Draft) -> Receipt:
        try:
            self._send_rate.spend(caller.credential)
        except RateLimited:
            await asyncio.sleep(REFUSAL_PAUSE_SECONDS)
            raise
        receipt = await self._writer.send(caller, draft)
        if not caller.is_owner:
            self.presence.seen(caller, draft.session_name)
        return receipt

    async def read(self, caller: Caller, query: Query) -> Page:
        if query.session_name and query.after_seq is None:
            await self.presence.flush()
        page = await reading.read(self._db, caller, query)
        if query.session_name:
            self.presence.handed(caller, query, page.next_after_seq)
            await self.presence.flush()
        return page

    def reading(self, caller: Caller, query: Query) -> Reading:
        """Use as `with chat.reading(...) as reading`. The query must have a cursor."""
        return Reading(self.presence, Waiter(self.hub, caller, query), query)

    async def from_now(self, caller: Caller, query: Query) -> Query:
        return replace(query, after_seq=(await reading.admit(self._db, caller)).latest_seq)

    async def overview(self, caller: Caller) -> dict[str, Any]:
        await self.presence.flush()
        return await overview(self._db, caller)

    async def unread(self, caller: Caller, session_name: str, seconds: float) -> Backlog:
        """Return once the name has something unread, or after `seconds`. Leaves no presence."""
        deadline, ended = time.monotonic() + seconds, False
        while True:
            await self.presence.flush()
            found = await backlog(self._db, caller, session_name)
            left = deadline - time.monotonic()
            if found.unread or ended or left <= 0:
                return found
            with self.reading(caller, found.query) as wait:
                ended = not (await wait.one_page(left)).messages

    async def search(
        self, caller: Caller, wanted: search.Search, budget: int = MAX_PAGE_BYTES
    ) -> search.Found:
        async with self._searches:
            return await search.search(self._db, caller, wanted, budget)

    async def finish(self) -> None:
        """Let the sends that have begun commit, and write down the last of presence."""
        await self._writer.finish()
        await self.presence.flush()
