"""How a waiter sleeps and wakes.

A waiter takes a seat in its account's room, then reads, then sleeps, so nothing can be committed
unnoticed in between. Asleep, it is a future and a timer: it holds no connection and runs no query.
"""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace
from typing import Self

from chatd.chat import reading
from chatd.chat.model import Query
from chatd.chat.paging import Page, Snapshot
from chatd.chat.rooms import Hub
from chatd.common.caller import Caller
from chatd.errors import ChatDisabled, ChatError, InvalidToken, Revoked, Unavailable


class Waiter:
    """One seat. Without a query it reads nothing, and only watches its caller's credential."""

    __slots__ = (
        "_alarm",
        "_behind",
        "_hub",
        "_page",
        "_query",
        "_refusal",
        "_room",
        "caller",
        "ended",
    )

    def __init__(self, hub: Hub, caller: Caller, query: Query | None) -> None:
        self.caller = caller
        self.ended = False
        self._hub = hub
        self._query = query
        self._page: Page | None = None
        self._behind = False
        self._refusal: ChatError | None = None
        self._alarm: asyncio.Future[None] | None = None

    def __enter__(self) -> Self:
        self._room = self._hub.seat(self)
        return self

    def __exit__(self, *_: object) -> None:
        self._hub.unseat(self)

    @property
    def cursor(self) -> int | None:
        """How far this waiter has come, if it is asleep and wants what follows."""
        if self._page and self._alarm and not self._alarm.done():
            return self._page.next_after_seq
        return None

    def end(self) -> None:
        """Make the wait return now with an empty page, as at its timeout."""
        self.ended = True
        self._ring()

    async def read(self) -> Page:
        """The first step: check access, and see what is there already."""
        assert self._query
        self._page = await reading.read(self._hub.db, self.caller, self._query)
        return self._page

    async def wait(self, deadline: float | None) -> Page:
        """Return the page once it has messages, or as it is at the deadline."""
        assert self._page
        while not self._page.messages:
            if self._behind and not self.ended:
                await self._catch_up()
            elif not await self._sleep(deadline):
                break
        return self._page

    def turn_page(self) -> None:
        """Go on from the end of a page that has been delivered."""
        assert self._query
        assert self._page
        self._query = replace(self._query, after_seq=self._page.next_after_seq)
        self._behind = self._page.has_more
        self._room.latest_seq = max(self._room.latest_seq, self._page.latest_seq)
        self._page = replace(self._page, messages=(), has_more=False, expired_through=None)

    async def until_revoked(self) -> None:
        """Raise `Revoked` when the credential goes. Return if the seat is ended first."""
        await self._sleep(None)

    def offer(self, state: Snapshot) -> None:
        try:
            state.admit(self.caller)
        except InvalidToken:
            self._refuse(Revoked())
            return
        except ChatDisabled as refusal:
            if self._query:
                self._refuse(refusal)
            return
        cursor = self.cursor
        if self._query and cursor is not None and state.after_seq <= cursor < state.latest_seq:
            if state.complete:
                self._page = state.page(self.caller, self._query, cursor)
                if self._page.messages:
                    self._ring()
            else:
                self._behind = True
                self._ring()

    async def _catch_up(self) -> None:
        """Read alone, when more has arrived than a shared fetch holds."""
        self._behind = False
        # In an outage, go back to sleep: the room keeps trying for all who are behind.
        with suppress(Unavailable):
            try:
                await self.read()
            except InvalidToken:
                raise Revoked from None

    async def _sleep(self, deadline: float | None) -> bool:
        """Return whether it is worth looking again."""
        if not (self._refusal or self.ended):
            left = None if deadline is None else deadline - time.monotonic()
            if left is not None and left <= 0:
                return False
            loop = asyncio.get_running_loop()
            self._alarm = loop.create_future()
            timer = None if left is None else loop.call_later(left, self._ring)
            if self._page and self._page.next_after_seq < self._room.latest_seq:
                self._room.refresh()
            try:
                await self._alarm
            finally:
                if timer:
                    timer.cancel()
        if self._refusal:
            raise self._refusal
        return not self.ended

    def _refuse(self, refusal: ChatError) -> None:
        self._refusal = refusal
        self._ring()

    def _ring(self) -> None:
        if self._alarm and not self._alarm.done():
            self._alarm.set_result(None)
