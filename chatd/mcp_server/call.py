"""One request in flight, and the keeping alive and cancelling of those that wait."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import anyio
from mcp.shared.dispatcher import CallOptions
from mcp.shared.jsonrpc_dispatcher import progress_token_from_params
from mcp.shared.transport_context import TransportContext
from mcp.types import RequestId

from chatd.chat.waiting.seats import Seat
from chatd.common import responses
from chatd.common.caller import Caller
from chatd.common.formats import Json
from chatd.errors import ChatError

# Spreads the keep-alives of a crowd over their interval.
WHEEL_SLOTS = 10


class Call:
    """The SDK's `DispatchContext`."""

    transport = TransportContext(kind="http", can_send_request=False)
    can_send_request = False
    message_metadata = None

    def __init__(
        self,
        waits: "OpenWaits",
        caller: Caller,
        scope: str,
        message: Mapping[str, Any],
        keep_alive: Callable[[Json | None], Awaitable[None]],
    ) -> None:
        self.caller = caller
        # Request ids mean something only within this: one session, or one SSE stream.
        self.scope = scope
        self.request_id: RequestId = message["id"]
        self.progress_token = progress_token_from_params(message.get("params"))
        self.refusal: ChatError | None = None
        self.negotiated_version: str | None = None
        self.cancelled = False
        self._waits = waits
        self._keep_alive = keep_alive
        self._wait: tuple[Seat, float, float] | None = None

    @contextmanager
    def attend(self, seat: Seat, seconds: float) -> Iterator[None]:
        """Keep the call alive, and open to cancellation, while it waits in `seat`."""
        self._wait = (seat, time.monotonic(), seconds)
        self._waits.add(self)
        try:
            yield
        finally:
            self._wait = None
            self._waits.remove(self)

    def cancel(self) -> None:
        if self._wait:
            self.cancelled = True
            self._wait[0].end()

    async def keep_alive(self) -> None:
        """Show the client that the wait goes on. This must not suspend: one task serves all."""
        if not self._wait:
            return
        _, began, seconds = self._wait
        params = {
            "progressToken": self.progress_token,
            "progress": min(round(time.monotonic() - began, 1), seconds),
            "total": seconds,
        }
        progress = {"jsonrpc": "2.0", "method": "notifications/progress", "params": params}
        await self._keep_alive(None if self.progress_token is None else progress)

    # The rest is what the SDK offers a handler for talking back. No tool does.

    @property
    def cancel_requested(self) -> anyio.Event:
        return anyio.Event()

    async def send_raw_request(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> dict[str, Any]:
        raise NotImplementedError

    async def notify(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> None:
        raise NotImplementedError

    async def progress(
        self, progress: float, total: float | None = None, message: str | None = None
    ) -> None:
        raise NotImplementedError


class OpenWaits:
    """Every MCP wait of this process.

    They stand on a wheel that turns once in each keep-alive interval. A task and a timer for each
    would cost more than all the rest of an idle wait.
    """

    def __init__(self) -> None:
        self._wheel: list[set[Call]] = [set() for _ in range(WHEEL_SLOTS)]
        self._slot = 0
        self._by_id: dict[tuple[str, RequestId], dict[Call, int]] = {}

    def add(self, call: Call) -> None:
        self._by_id.setdefault((call.scope, call.request_id), {})[call] = self._slot
        self._wheel[self._slot].add(call)

    def remove(self, call: Call) -> None:
        key = (call.scope, call.request_id)
        self._wheel[self._by_id[key].pop(call)].remove(call)
        if not self._by_id[key]:
            del self._by_id[key]

    def cancel(self, scope: str, request_id: RequestId) -> None:
        """Clients that send no session id share a scope, so this may end several."""
        for call in self._by_id.get((scope, request_id), ()):
            call.cancel()

    async def run(self) -> None:
        while True:
            await asyncio.sleep(responses.KEEPALIVE_SECONDS / WHEEL_SLOTS)
            self._slot = (self._slot + 1) % WHEEL_SLOTS
            for call in list(self._wheel[self._slot]):
                # The handler of a client that has gone is about to be cancelled.
                with suppress(OSError):
                    await call.keep_alive()
