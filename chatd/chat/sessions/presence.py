"""Gathers who is here and how far each name has read, and writes it down a moment later.

So neither a send nor a wake waits for it. A crash forgets that moment, which can only make a name
hear of a message again.
"""

import asyncio
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from chatd.chat.model import Query
from chatd.chat.paging import Page
from chatd.chat.sessions import attendance, progress
from chatd.chat.sessions.attendance import Attendance, Entry
from chatd.chat.sessions.progress import Key, Progress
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
        # A report stays until it has been written with no change meanwhile.
        self._reports: dict[Key, Progress] = {}
        self._changed_since_write: set[Key] = set()
        self._changed = asyncio.Event()
        self._writing = asyncio.Lock()

    def used(self, caller: Caller, session_name: str) -> Progress:
        """Note that a caller has acted under a name."""
        report = self.progress(caller, session_name)
        report.connections[caller.connection_id] = session_name
        return report

    def handed(self, caller: Caller, query: Query, page: Page, *, seen: bool) -> None:
        if query.session_name:
            report = self.used(caller, query.session_name)
            report.advance(page.next_after_seq, seen=seen, for_me=query.for_me)
            report.take_query(query)

    def progress(self, caller: Caller, session_name: str) -> Progress:
        """The name's report, to be changed. That alone does not show the name in the overview."""
        key = (caller.account_id, name_key(session_name))
        self._changed_since_write.add(key)
        self._changed.set()
        if key not in self._reports:
            self._reports[key] = Progress(session_name)
        return self._reports[key]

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
                async with asyncio.timeout(attendance.RENEW_SECONDS):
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
        reports = (self._reports.get((account_id, key)) for key in keys)
        if any(report and report.has_moved for report in reports):
            await self.flush()

    async def _write(self) -> None:
        async with self._writing:
            with suppress(ChatError):
                if self._attendance.needs_writing:
                    await self._attendance.write()
            # In an outage, what has gathered stays for the next try.
            with suppress(*TEMPORARY):
                if self._reports:
                    await self._write_reports()

    async def _write_reports(self) -> None:
        self._changed_since_write.clear()
        # A bug has been logged, and would only meet the same reports again.
        with suppress(InternalError):
            await progress.write(self._db, self._reports)
        self._reports = {key: self._reports[key] for key in self._changed_since_write}
