"""An open wait or stream: a waiter, and its effect on presence."""

import time
from typing import Self

from chatd.chat.model import Query
from chatd.chat.paging import Page
from chatd.chat.presence import Presence
from chatd.chat.waiting import Waiter


class Reading:
    __slots__ = ("_counted", "_presence", "_query", "waiter")

    def __init__(self, presence: Presence, waiter: Waiter, query: Query) -> None:
        self.waiter = waiter
        self._presence = presence
        self._query = query
        self._counted = False

    def __enter__(self) -> Self:
        self.waiter.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self.waiter.__exit__()
        if self._counted:
            self._presence.count_wait(self.waiter.caller, self._query, -1)

    async def first_page(self) -> Page:
        """Check access, and return what is there already. It may be nothing."""
        return self._hand(await self.waiter.read())

    async def next_page(self) -> Page:
        """Return the messages after the last page. It is empty only once the waiter has ended."""
        self._count()
        self.waiter.turn_page()
        return self._hand(await self.waiter.wait(None))

    async def one_page(self, seconds: float) -> Page:
        """A whole wait: the first messages, or an empty page after `seconds`."""
        deadline = time.monotonic() + seconds
        page = await self.waiter.read()
        if page.messages:
            return self._hand(page)
        self._count()
        return self._hand(await self.waiter.wait(deadline))

    def _count(self) -> None:
        # Only once a read has admitted the caller: a refused call leaves no trace.
        if not self._counted:
            self._counted = True
            self._presence.count_wait(self.waiter.caller, self._query, +1)

    def _hand(self, page: Page) -> Page:
        self._presence.handed(self.waiter.caller, self._query, page.next_after_seq)
        return page
