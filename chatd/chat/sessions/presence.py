"""Gathers who is here and what each name has read, and writes it down a moment later.

So neither a send nor a wake waits for it. A crash forgets that moment, which can only make a name
hear of a message again.
"""

import asyncio
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from chatd.chat.model import Query
from chatd.chat.paging import Page
from chatd.chat.sessions import calls, liveness
from chatd.chat.sessions.calls import Calls, Key
from chatd.chat.sessions.liveness import Attendance, Entry
from chatd.common.caller import Caller
from chatd.common.names import name_key
from chatd.db.pool import Database
from chatd.errors import TEMPORARY, ChatError, InternalError

GATHER_SECONDS = 0.1
# Callers share one lock, so in an outage they must not each sit through a whole timeout.
FLUSH_SECONDS = 1.0


class Presence:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._attendance = Attendance(db)
        # A name's calls stay until they have been written with no other meanwhile.
        self._calls: dict[Key, Calls] = {}
        self._changed_since_write: set[Key] = set()
        self._changed = asyncio.Event()
        self._writing = asyncio.Lock()

    def appeared(self, caller: Caller, session_name: str, latest_seq: int) -> Calls:
        """Messages for everyone are for it from now on. That does not show it in the overview."""
        key = (caller.account_id, name_key(session_name))
        self._changed_since_write.add(key)
        self._changed.set()
        if key not in self._calls:
            self._calls[key] = Calls(session_name, latest_seq)
        return self._calls[key]

    def used(self, caller: Caller, session_name: str, latest_seq: int) -> Calls:
        """Note that a caller has acted under a name."""
        noted = self.appeared(caller, session_name, latest_seq)
        noted.connections[caller.connection_id] = session_name
        return noted

    def handed(self, caller: Caller, query: Query, page: Page, *, after_a_wait: bool) -> None:
        if query.session_name:
            seqs = [message.seq for message in page.messages]
            noted = self.used(caller, query.session_name, page.latest_seq)
            noted.add_page(query, seqs, page.next_after_seq, after_a_wait=after_a_wait)

    @contextmanager
    def showing(self, entry: Entry) -> Iterator[None]:
        number = self._attendance.add(entry)
        self._changed.set()
        try:
            yield
        finally:
            del self._attendance.entries[number]
            self._changed.set()

    async def run(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(liveness.RENEW_SECONDS):
                    await self._changed.wait()
                await asyncio.sleep(GATHER_SECONDS)
            self._changed.clear()
            await self._write()

    async def flush(self) -> None:
        """Write what has gathered, for a caller that will look at it. Presence fails no call."""
        with suppress(TimeoutError):
            async with asyncio.timeout(FLUSH_SECONDS):
                await self._write()

    async def flush_reading_of(self, account_id: int, keys: Collection[str]) -> None:
        """As `flush`, but only if one of these names has read or waited since the last write."""
        noted = (self._calls.get((account_id, key)) for key in keys)
        if any(each and each.pages for each in noted):
            await self.flush()

    async def _write(self) -> None:
        async with self._writing:
            with suppress(ChatError):
                if self._attendance.needs_writing:
                    await self._attendance.write()
            # In an outage, what has gathered stays for the next try.
            with suppress(*TEMPORARY):
                if self._calls:
                    await self._write_calls()

    async def _write_calls(self) -> None:
        self._changed_since_write.clear()
        written = [(each.pages, len(each.pages)) for each in self._calls.values()]
        # A bug has been logged, and would only meet the same calls again.
        with suppress(InternalError):
            await calls.store(self._db, self._calls)
        for pages, count in written:
            del pages[:count]
        self._calls = {key: self._calls[key] for key in self._changed_since_write}
