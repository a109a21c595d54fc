"""MCP over HTTP+SSE: requests are posted to /messages, and answered on the stream from /sse."""

import asyncio
import secrets
from contextlib import suppress

from aiohttp import hdrs, web
from aiohttp_sse import EventSourceResponse

from chatd.auth.bearers import Bearers
from chatd.chat.waiting import Waiter
from chatd.common.caller import Caller
from chatd.common.formats import Json, to_bytes, to_json
from chatd.common.responses import can_write_at_once, json_response, open_event_stream
from chatd.errors import MessageNotFound, RateLimited, Revoked
from chatd.mcp_server import dispatch
from chatd.mcp_server.call import Call, OpenWaits
from chatd.mcp_server.dispatch import Dispatcher

# Bounds the answers that pile up for a client that posts but does not read.
MAX_UNSENT_REPLIES = 100
# When a stream ends, its calls get this long to say why.
FAREWELL_SECONDS = 0.5


class Stream:
    def __init__(self, caller: Caller, request: web.Request, events: EventSourceResponse) -> None:
        self.id = secrets.token_hex(16)
        self.caller = caller
        self.request = request
        self.events = events
        self.version: str | None = None
        self.tasks: set[asyncio.Task[None]] = set()
        self.unsent = 0

    async def send(self, json_text: str, event: str = "message") -> None:
        self.unsent += 1
        try:
            # A client that has gone or stalled is dropped, which cancels the stream's handler.
            with suppress(OSError):
                await self.events.send(to_bytes(json_text).decode(), event=event)
        finally:
            self.unsent -= 1


class StreamCall(Call):
    def __init__(self, waits: OpenWaits, stream: Stream, message: Json) -> None:
        super().__init__(waits, stream.caller, stream.id, message)
        self._stream = stream

    async def keep_alive(self) -> None:
        progress = self.progress_notification()
        connection = self._stream.request.transport
        if progress and connection and can_write_at_once(connection):
            await self._stream.send(progress)


class SseTransport:
    def __init__(self, dispatcher: Dispatcher, bearers: Bearers) -> None:
        self._dispatcher = dispatcher
        self._bearers = bearers
        self._streams: dict[str, Stream] = {}

    async def open(self, request: web.Request) -> web.StreamResponse:
        authorization = request.headers.get(hdrs.AUTHORIZATION)
        caller = await self._bearers.identify(authorization)
        # Seated before the check, so that no revocation falls between the two.
        with Waiter(self._dispatcher.chat.hub, caller, None) as seat:
            await self._bearers.verify(authorization)
            async with await open_event_stream(request) as events:
                stream = Stream(caller, request, events)
                self._streams[stream.id] = stream
                try:
                    await stream.send(f"/messages?session_id={stream.id}", "endpoint")
                    await self._hold(stream, seat)
                finally:
                    del self._streams[stream.id]
                    for task in stream.tasks:
                        task.cancel()
        return events

    async def post(self, request: web.Request) -> web.StreamResponse:
        caller = await self._bearers.verify(request.headers.get(hdrs.AUTHORIZATION))
        body = await request.read()
        stream = self._streams.get(request.query.get("session_id", ""))
        if not stream or stream.caller != caller:
            raise MessageNotFound(
                "This connection has no such stream on this server. Open /sse again, and post to "
                "the endpoint that it names."
            )
        if stream.unsent >= MAX_UNSENT_REPLIES:
            raise RateLimited("The answers on this stream are not being read.", retry_after=1)
        try:
            message = dispatch.parse(body)
        except dispatch.Malformed as malformed:
            return json_response(malformed.reply, 400)
        if dispatch.is_request(message):
            task = asyncio.create_task(self._answer(stream, message))
            stream.tasks.add(task)
            task.add_done_callback(stream.tasks.discard)
        else:
            self._dispatcher.take_notice(stream.id, message)
        return web.Response(status=202)

    async def _hold(self, stream: Stream, seat: Waiter) -> None:
        farewell = None
        try:
            await seat.until_revoked()
        except Revoked as revoked:
            farewell = to_json(revoked.as_dict())
        if stream.tasks:
            await asyncio.wait(stream.tasks, timeout=FAREWELL_SECONDS)
        if farewell:
            await stream.send(farewell, "error")

    async def _answer(self, stream: Stream, message: Json) -> None:
        call = StreamCall(self._dispatcher.waits, stream, message)
        reply, _ = await self._dispatcher.answer(call, message, stream.version)
        stream.version = call.negotiated_version or stream.version
        # The protocol wants no answer to a cancelled request.
        if not call.cancelled:
            await stream.send(reply)
