"""MCP over HTTP+SSE: requests are posted to /messages, and answered on the stream from /sse."""

import asyncio
import math
import secrets
from contextlib import suppress
from dataclasses import replace

from aiohttp import hdrs, web
from aiohttp_sse import EventSourceResponse

from chatd.auth.bearers import Bearers
from chatd.chat.waiting.seats import Seat
from chatd.common.caller import Caller
from chatd.common.formats import Json, to_bytes, to_json
from chatd.common.responses import can_write_at_once, json_response, open_event_stream
from chatd.errors import ChatError, MessageNotFound, RateLimited
from chatd.mcp_server import jsonrpc
from chatd.mcp_server.call import Call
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

    async def keep_alive(self, progress: Json | None) -> None:
        """The stream sends its own comments."""
        if progress and can_write_at_once(self.request):
            await self.send(to_json(progress))


class SseTransport:
    def __init__(self, dispatcher: Dispatcher, bearers: Bearers) -> None:
        self._dispatcher = dispatcher
        self._bearers = bearers
        self._streams: dict[str, Stream] = {}

    async def open(self, request: web.Request) -> web.StreamResponse:
        authorization = request.headers.get(hdrs.AUTHORIZATION)
        # The stream outlives its token, since clients refresh that and do not reopen this. It
        # carries only the answers to posts, and a wait ends with the token that it came with.
        caller = replace(await self._bearers.identify(authorization), expires_at=math.inf)
        # Seated before the check, so that no revocation falls between the two.
        with Seat(self._dispatcher.chat.hub, caller, stays_when_off=True) as seat:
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
        authorization = request.headers.get(hdrs.AUTHORIZATION)
        caller = await self._bearers.identify(authorization)
        content = await request.read()
        stream = self._streams.get(request.query.get("session_id", ""))
        if not stream or stream.caller != caller:
            # A revocation ends the stream, and only a 401 makes a client sign in again.
            await self._bearers.verify(authorization)
            raise MessageNotFound(
                "This connection has no such stream on this server. Open /sse again, and post to "
                "the endpoint that it names."
            )
        if stream.unsent >= MAX_UNSENT_REPLIES:
            raise RateLimited("The answers on this stream are not being read.", retry_after=1)
        try:
            body = jsonrpc.parse(content, stream.version)
        except jsonrpc.Malformed as malformed:
            return json_response(to_json(malformed.reply), 400)
        # A client that is far ahead of its answers waits its turn at the database, which slows it.
        if not body.calls_only_tools or len(stream.tasks) >= MAX_UNSENT_REPLIES:
            await self._bearers.verify(authorization)
        for message in body.messages:
            if not jsonrpc.is_request(message):
                self._dispatcher.take_notice(stream.id, message)
        task = asyncio.create_task(self._answer(stream, caller, body))
        stream.tasks.add(task)
        task.add_done_callback(stream.tasks.discard)
        return web.Response(status=202)

    async def _hold(self, stream: Stream, seat: Seat) -> None:
        farewell = None
        try:
            await seat.sleep()
        except ChatError as refusal:
            farewell = to_json(refusal.as_dict())
        if stream.tasks:
            await asyncio.wait(stream.tasks, timeout=FAREWELL_SECONDS)
        if farewell:
            await stream.send(farewell, "error")

    async def _answer(self, stream: Stream, caller: Caller, body: jsonrpc.Body) -> None:
        requests = filter(jsonrpc.is_request, body.messages)
        answers = await asyncio.gather(*(self._call(stream, caller, each) for each in requests))
        if replies := [reply for reply in answers if reply]:
            await stream.send(to_json(body.reply(replies)))

    async def _call(self, stream: Stream, caller: Caller, message: Json) -> Json | None:
        call = Call(self._dispatcher.waits, caller, stream.id, message, stream.keep_alive)
        reply, _ = await self._dispatcher.answer(call, message, stream.version)
        stream.version = call.negotiated_version or stream.version
        # The protocol wants no answer to a cancelled request.
        return None if call.cancelled else reply
