"""What happens on a wait, and on a stream, which is one wait after another."""

import math
import time
from dataclasses import replace

from chatd.chat.access import Gate
from chatd.chat.messages import reading
from chatd.chat.model import Query
from chatd.chat.paging import Page
from chatd.chat.sessions.liveness import Entry
from chatd.chat.sessions.presence import Presence
from chatd.chat.snapshot import Snapshot
from chatd.chat.waiting.rooms import Hub, reader
from chatd.chat.waiting.seats import Seat
from chatd.common.caller import Caller


class Wait(Seat):
    # What it would return now. The first read sets it.
    _page: Page

    def __init__(
        self, hub: Hub, gate: Gate, presence: Presence, caller: Caller, query: Query
    ) -> None:
        # A message may be put into an inbox that it does not name, as an answer is.
        super().__init__(hub, caller, *([reader(query.key)] if query.key and query.for_me else []))
        self._gate = gate
        self._presence = presence
        self._query = query
        self._is_shown = False

    async def one_page(self, seconds: float) -> Page:
        """A whole wait: the first messages, or an empty page after `seconds`."""
        deadline = time.monotonic() + seconds
        page = await self.first_page()
        return page if page.messages else await self._await_page(deadline)

    async def first_page(self) -> Page:
        """Check access, and return what is there already. It may be nothing."""
        self._hold(await reading.read(self._gate, self.caller, self._query))
        self._presence.handed(self.caller, self._query, self._page, after_a_wait=False)
        if self._query.for_me:
            # A message for everyone is only for a name that has appeared.
            await self._presence.flush()
        return self._page

    async def next_page(self) -> Page:
        """Return the messages after the last page. It is empty only once the seat has ended."""
        self._query = replace(self._query, after_seq=self._page.next_after_seq)
        if self._page.has_more:
            self.nudge()
        self._page = replace(self._page, messages=(), has_more=False, expired_through=None)
        return await self._await_page(math.inf)

    async def _await_page(self, deadline: float) -> Page:
        # Only now that a read has admitted the caller: a refused call leaves no trace.
        if self._query.session_name and not self._is_shown:
            entry = Entry(self.caller, self._query.session_name)
            self.until_exit.enter_context(self._presence.showing(entry))
            self._is_shown = True
        await self.hold_on(deadline, self._catch_up, None if self._page.messages else math.inf)
        # Nobody may be there any more to get this page, so its messages are unconfirmed.
        self._presence.handed(self.caller, self._query, self._page, after_a_wait=True)
        return self._page

    def _take(self, state: Snapshot, cursor: int) -> None:
        query = self._query
        must_look = not state.complete or (
            query.for_me and any(m.may_be_for(query.key) for m in state.wanted(query, cursor))
        )
        if not must_look and query.for_me:
            # Only the database knows exactly what is for a name, so only a look moves the page on.
            self._through = state.latest_seq
        elif not must_look:
            self._hold(state.page(self.caller, query, cursor))
        if self._page.messages or must_look:
            self.nudge()

    async def _catch_up(self) -> float | None:
        """Read alone, when a shared fetch cannot serve this wait."""
        if not self._page.messages:
            self._hold(await reading.read(self._gate, self.caller, self._query))
        return None if self._page.messages else math.inf

    def _hold(self, page: Page) -> None:
        self._page, self._through = page, page.next_after_seq
        self._room.latest_seq = max(self._room.latest_seq, page.latest_seq)
