"""How anything that waits sleeps and wakes.

It takes a seat in its account's room, then looks, then sleeps, so nothing can be committed
unnoticed in between. Asleep, it is a future and a timer: it holds no connection and runs no query.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Collection
from contextlib import ExitStack
from typing import Self

from chatd.chat.snapshot import Snapshot
from chatd.chat.waiting.rooms import RETRY_SECONDS, Hub
from chatd.common.caller import Caller
from chatd.errors import TEMPORARY, ChatDisabled, ChatError, Expired, InvalidToken, Revoked


class Seat:
    """Use with `with`. By itself, a seat wakes only for news of `subjects` and for a refusal."""

    def __init__(
        self, hub: Hub, caller: Caller, *subjects: str, stays_when_off: bool = False
    ) -> None:
        self.caller = caller
        self.subjects: Collection[str] = subjects
        self.ended = False
        self.until_exit = ExitStack()
        # Set by a seat that wants messages: the last seq that it has dealt with.
        self._through: int | None = None
        self._hub = hub
        self._stays_when_off = stays_when_off
        self._nudged = False
        self._refusal: ChatError | None = None
        self._alarm: asyncio.Future[None] | None = None

    def __enter__(self) -> Self:
        self._room = self._hub.seat(self)
        return self

    def __exit__(self, *_: object) -> None:
        self._hub.unseat(self)
        self.until_exit.close()

    @property
    def cursor(self) -> int | None:
        return self._through if self._alarm and not self._alarm.done() else None

    def offer(self, state: Snapshot) -> None:
        try:
            state.admit(self.caller)
        except InvalidToken:
            self.refuse(Revoked())
        except ChatDisabled as refusal:
            if not self._stays_when_off:
                self.refuse(refusal)
        else:
            cursor = self.cursor
            if cursor is not None and state.after_seq <= cursor < state.latest_seq:
                self._take(state, cursor)

    def nudge(self) -> None:
        """End this sleep, or else the next."""
        self._nudged = True
        self._ring()

    def refuse(self, refusal: ChatError) -> None:
        self._refusal = refusal
        self._ring()

    def end(self) -> None:
        """Make the wait return now, as at its timeout."""
        self.ended = True
        self._ring()

    async def sleep(self, deadline: float = math.inf) -> bool:
        """Return True when nudged, and False at the deadline or once the seat has been ended."""
        while True:
            self._check_token()
            if self._refusal:
                raise self._refusal
            if self._nudged:
                self._nudged = False
                return True
            if self.ended or time.monotonic() >= deadline:
                return False
            await self._doze(min(deadline, self.caller.expires_at))

    async def hold_on(
        self, deadline: float, look: Callable[[], Awaitable[float | None]], pause: float | None
    ) -> ChatError | None:
        """The one long poll. It looks again at each nudge, and after each pause that is finite.

        A look returns the next pause, or None once it has found enough. An outage ends no wait, and
        is returned if the last look met one.
        """
        outage = None
        while pause is not None:
            is_nudged = await self.sleep(min(deadline, time.monotonic() + pause))
            needs_nudge = pause == math.inf
            if self.ended or (needs_nudge and not is_nudged):
                break
            try:
                outage, pause = None, await look()
            except InvalidToken:
                raise Revoked from None
            except TEMPORARY as error:
                # The room keeps trying for all who wait only for a nudge.
                outage, pause = error, math.inf if needs_nudge else RETRY_SECONDS
            if time.monotonic() >= deadline:
                break
        return outage

    def _take(self, state: Snapshot, cursor: int) -> None:
        """Deal with the messages after `cursor`, in a seat that wants messages."""
        raise NotImplementedError

    def _check_token(self) -> None:
        if time.monotonic() >= self.caller.expires_at:
            raise Expired

    async def _doze(self, until: float) -> None:
        loop = asyncio.get_running_loop()
        self._alarm = loop.create_future()
        timer = loop.call_later(until - time.monotonic(), self._ring) if until < math.inf else None
        if self._through is not None and self._through < self._room.latest_seq:
            self._room.refresh()
        try:
            await self._alarm
        finally:
            if timer:
                timer.cancel()

    def _ring(self) -> None:
        if self._alarm and not self._alarm.done():
            self._alarm.set_result(None)
