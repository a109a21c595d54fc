"""MCP over Streamable HTTP. Each POST stands alone: the server keeps nothing for a session."""

import asyncio
import secrets

from aiohttp import hdrs, web
from mcp.shared.inbound import MCP_PROTOCOL_VERSION_HEADER

from chatd.auth.bearers import Bearers
from chatd.common.formats import Json, to_bytes, to_json
from chatd.common.responses import can_write_at_once, json_response
from chatd.errors import InvalidToken
from chatd.mcp_server import jsonrpc
from chatd.mcp_server.call import Call
from chatd.mcp_server.dispatch import Dispatcher

# Sessions that share a token reuse request ids. This header only says whose ids they are.
SESSION_HEADER = "Mcp-Session-Id"
STREAM_HEADERS = {
    "Content-Type": "text/event-stream",
    "Cache-Control": "no-cache",
    "X-Accel-Buffering": "no",
}


class Reply:
    """Plain JSON, unless a call lasts until its first keep-alive makes this a stream."""

    def __init__(self, request: web.Request) -> None:
        self.stream: web.StreamResponse | None = None
        self._request = request

    async def keep_alive(self, progress: Json | None) -> None:
        if not can_write_at_once(self._request):
            return
        if self.stream is None:
            accepted = self._request.headers.get(hdrs.ACCEPT, "*/*")
            if "text/event-stream" not in accepted and "*/*" not in accepted:
                return
            self.stream = web.StreamResponse(headers=STREAM_HEADERS)
            await self.stream.prepare(self._request)
        await self.stream.write(_event(progress) if progress else b": ping\n\n")


class StreamableTransport:
    def __init__(self, dispatcher: Dispatcher, bearers: Bearers) -> None:
        self._dispatcher = dispatcher
        self._bearers = bearers

    async def post(self, request: web.Request) -> web.StreamResponse:
        authorization = request.headers.get(hdrs.AUTHORIZATION)
        caller = await self._bearers.identify(authorization)
        version = request.headers.get(MCP_PROTOCOL_VERSION_HEADER)
        try:
            body = jsonrpc.parse(await request.read(), version)
        except jsonrpc.Malformed as malformed:
            return json_response(to_json(malformed.reply), 400)
        if not body.calls_only_tools:
            await self._bearers.verify(authorization)

        scope = f"{caller.connection_id} {request.headers.get(SESSION_HEADER, '')}"
        reply, calls, answers = Reply(request), [], []
        for message in body.messages:
            if jsonrpc.is_request(message):
                call = Call(self._dispatcher.waits, caller, scope, message, reply.keep_alive)
                calls.append(call)
                answers.append(self._dispatcher.answer(call, message, version, request.headers))
            else:
                self._dispatcher.take_notice(scope, message)
        if not calls:
            return web.Response(status=202)
        results = await asyncio.gather(*answers) if body.is_batch else [await answers[0]]
        content = body.reply([answer for answer, _ in results])

        if reply.stream is not None:
            await reply.stream.write_eof(_event(content))
            return reply.stream
        if type(calls[0].refusal) is InvalidToken:
            # It was bad on arrival, and only a 401 makes a client sign in again.
            raise calls[0].refusal
        response = json_response(to_json(content), min(status for _, status in results))
        if calls[0].negotiated_version:
            response.headers[SESSION_HEADER] = secrets.token_hex(16)
        return response

    async def refuse_other_methods(self, request: web.Request) -> web.StreamResponse:
        """There is no session to listen to or to delete. Clients probe here for the 401."""
        await self._bearers.verify(request.headers.get(hdrs.AUTHORIZATION))
        raise web.HTTPMethodNotAllowed(request.method, ["POST"])


def _event(content: object) -> bytes:
    return b"event: message\ndata: %b\n\n" % to_bytes(to_json(content))
