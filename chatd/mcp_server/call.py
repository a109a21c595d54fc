"""One request in flight, and the keeping alive and cancelling of those that wait."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import anyio
from mcp.shared.dispatcher import CallOptions
from mcp.shared.exceptions import NoBackChannelError
from mcp.shared.jsonrpc_dispatcher import progress_token_from_params
from mcp.shared.transport_context import TransportContext
from mcp.types import RequestId

from chatd.chat.waiting import Waiter
from chatd.common.caller import Caller
from chatd.common.formats import to_json
from chatd.common.responses import KEEPALIVE_SECONDS
from chatd.errors import ChatError


class Call:
    """The SDK's `DispatchContext`. Each transport adds its own `keep_alive`."""

    transport = TransportContext(kind="http", can_send_request=False)
    can_send_request = False
    message_metadata = None

    def __init__(
        self, waits: "OpenWaits", caller: Caller, scope: str, message: Mapping[str, Any]
    ) -> None:
        self.caller = caller
        # Request ids mean something only within this: a connection, or one SSE stream.
        self.scope = scope
        self.request_id: RequestId = message["id"]
        self.progress_token = progress_token_from_params(message.get("params"))
        self.refusal: ChatError | None = None
        self.negotiated_version: str | None = None
        self.cancelled = False
        self._waits = waits
        self._wait: tuple[Waiter, float, float] | None = None

    def begin_wait(self, waiter: Waiter, seconds: float) -> None:
        self._wait = (waiter, time.monotonic(), seconds)
        self._waits.add(self)

    def end_wait(self) -> None:
        self._wait = None
        self._waits.remove(self)

    def cancel(self) -> None:
        if self._wait:
            self.cancelled = True
            self._wait[0].end()

    def progress_notification(self) -> str | None:
        if self.progress_token is None or not self._wait:
            return None
        _, began, seconds = self._wait
        params = {
            "progressToken": self.progress_token,
            "progress": min(round(time.monotonic() - began), seconds),
            "total": seconds,
        }
        return to_json({"jsonrpc": "2.0", "method": "notifications/progress", "params": params})

    async def keep_alive(self) -> None:
        """Show the client that the wait goes on. This must not suspend: one task serves all."""
        raise NotImplementedError

    # The rest is what the SDK offers a handler for talking back. No tool does.

    @property
    def cancel_requested(self) -> anyio.Event:
        return anyio.Event()

    async def send_raw_request(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> dict[str, Any]:
        raise NoBackChannelError(method)

    async def notify(
        self, method: str, params: Mapping[str, Any] | None, opts: CallOptions | None = None
    ) -> None:
        raise NoBackChannelError(method)

    async def progress(
        self, progress: float, total: float | None = None, message: str | None = None
    ) -> None:
        raise NoBackChannelError("notifications/progress")


class OpenWaits:
    """Every MCP wait of this process.

    They stand on a wheel that turns one slot a second. A task and a timer for each would cost more
    than all the rest of an idle wait.
    """

    def __init__(self) -> None:
        self._wheel: list[set[Call]] = [set() for _ in range(KEEPALIVE_SECONDS)]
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
        """Agents that share a token reuse ids, so this may end several. That loses nothing."""
        for call in self._by_id.get((scope, request_id), ()):
            call.cancel()

    async def run(self) -> None:
        while True:
            await asyncio.sleep(1)
            self._slot = (self._slot + 1) % KEEPALIVE_SECONDS
            for call in list(self._wheel[self._slot]):
                # The handler of a client that has gone is about to be cancelled.
                with suppress(OSError):
                    await call.keep_alive()
