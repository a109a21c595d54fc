"""MCP over Streamable HTTP. Stateless: each POST stands alone."""

from aiohttp import hdrs, web
from mcp.shared.inbound import MCP_PROTOCOL_VERSION_HEADER

from chatd.auth.bearers import Bearers
from chatd.common.caller import Caller
from chatd.common.formats import Json, to_bytes
from chatd.common.responses import can_write_at_once, json_response
from chatd.errors import InvalidToken
from chatd.mcp_server import dispatch
from chatd.mcp_server.call import Call, OpenWaits
from chatd.mcp_server.dispatch import Dispatcher

STREAM_HEADERS = {
    "Content-Type": "text/event-stream",
    "Cache-Control": "no-cache",
    "X-Accel-Buffering": "no",
}


class Post(Call):
    """Answered in plain JSON, unless it lasts until its first keep-alive makes it a stream."""

    def __init__(
        self, waits: OpenWaits, caller: Caller, message: Json, request: web.Request
    ) -> None:
        super().__init__(waits, caller, caller.connection_id, message)
        self.request = request
        self.stream: web.StreamResponse | None = None
        self._connection = request.transport
        self._chunked = False

    async def keep_alive(self) -> None:
        if not self._connection or not can_write_at_once(self._connection):
            return
        progress = self.progress_notification()
        data = _event(progress) if progress else b": ping\n\n"
        if self._chunked:
            # Going through aiohttp's layers would double chatd's part of an idle wait's cost.
            self._connection.write(b"%x\r\n%b\r\n" % (len(data), data))
            return
        if self.stream is None:
            accepted = self.request.headers.get(hdrs.ACCEPT, "*/*")
            if "text/event-stream" not in accepted and "*/*" not in accepted:
                return
            self.stream = web.StreamResponse(headers=STREAM_HEADERS)
            await self.stream.prepare(self.request)
        await self.stream.write(data)
        self._chunked = self.stream.headers.get(hdrs.TRANSFER_ENCODING) == "chunked"


class StreamableTransport:
    def __init__(self, dispatcher: Dispatcher, bearers: Bearers) -> None:
        self._dispatcher = dispatcher
        self._bearers = bearers

    async def post(self, request: web.Request) -> web.StreamResponse:
        authorization = request.headers.get(hdrs.AUTHORIZATION)
        caller = await self._bearers.identify(authorization)
        try:
            message = dispatch.parse(await request.read())
        except dispatch.Malformed as malformed:
            return json_response(malformed.reply, 400)
        if message.get("method") != "tools/call":
            await self._bearers.verify(authorization)
        if not dispatch.is_request(message):
            self._dispatcher.take_notice(caller.connection_id, message)
            return web.Response(status=202)

        call = Post(self._dispatcher.waits, caller, message, request)
        version = request.headers.get(MCP_PROTOCOL_VERSION_HEADER)
        reply, status = await self._dispatcher.answer(call, message, version, request.headers)
        if call.stream is not None:
            await call.stream.write_eof(_event(reply))
            return call.stream
        if type(call.refusal) is InvalidToken:
            # It was bad on arrival, and only a 401 makes a client sign in again.
            raise call.refusal
        return json_response(reply, status)

    async def refuse_other_methods(self, request: web.Request) -> web.StreamResponse:
        """There is no session to listen to or to delete. Clients probe here for the 401."""
        await self._bearers.verify(request.headers.get(hdrs.AUTHORIZATION))
        raise web.HTTPMethodNotAllowed(request.method, ["POST"])


def _event(json_text: str) -> bytes:
    return b"event: message\ndata: %b\n\n" % to_bytes(json_text)
