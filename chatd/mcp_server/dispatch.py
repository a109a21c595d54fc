"""From a JSON-RPC message to its answer, for both transports. The SDK owns the protocol."""

import json
from collections.abc import Mapping
from functools import lru_cache

from mcp import types
from mcp.server.caching import CacheHint
from mcp.server.connection import Connection
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.runner import ServerRunner, modern_error_data
from mcp.shared.exceptions import MCPError
from mcp.shared.inbound import (
    ERROR_CODE_HTTP_STATUS,
    InboundLadderRejection,
    classify_inbound_request,
)
from mcp.shared.jsonrpc_dispatcher import cancelled_request_id_from_params
from mcp.types.version import (
    HANDSHAKE_PROTOCOL_VERSIONS,
    KNOWN_PROTOCOL_VERSIONS,
    LATEST_HANDSHAKE_VERSION,
)

from chatd import __version__
from chatd.chat.arguments import quoted
from chatd.chat.service import Chat
from chatd.common import metrics
from chatd.common.formats import Json, to_json
from chatd.errors import ChatError
from chatd.mcp_server import schemas, tools
from chatd.mcp_server.call import Call, OpenWaits
from chatd.mcp_server.instructions import INSTRUCTIONS

# The tools change only with a release.
CACHE = CacheHint(ttl_ms=3_600_000)
BLANK_RESULT = {
    "content": [{"type": "text", "text": ""}],
    "isError": False,
    "resultType": "complete",
}


class Malformed(Exception):
    """A body that is not one JSON-RPC message."""

    def __init__(self, code: int, advice: str) -> None:
        self.reply = _error(None, types.ErrorData(code=code, message=advice))


def parse(body: bytes) -> Json:
    # The standard parser lets a lone surrogate through, so that the refusal can name its field.
    try:
        message = json.loads(body)
    except (ValueError, RecursionError):
        raise Malformed(types.PARSE_ERROR, "The body is not JSON. Send it in UTF-8.") from None
    if (
        not isinstance(message, dict)
        or message.get("jsonrpc") != "2.0"
        or type(message.get("id", 0)) not in (int, str)
        or not isinstance(message.get("params"), dict | None)
        or not (isinstance(message.get("method"), str) or "result" in message or "error" in message)
    ):
        raise Malformed(
            types.INVALID_REQUEST, "Send one JSON-RPC 2.0 request or notification, not a batch."
        )
    return message


def is_request(message: Json) -> bool:
    return "id" in message and isinstance(message.get("method"), str)


class Dispatcher:
    def __init__(self, chat: Chat) -> None:
        self.chat = chat
        self.waits = OpenWaits()
        self._server: Server[None] = Server(
            "chatd",
            version=__version__,
            instructions=INSTRUCTIONS,
            cache_hints={"tools/list": CACHE, "server/discover": CACHE},
            on_list_tools=_list_tools,
        )
        self._server.add_request_handler(
            "tools/call", types.CallToolRequestParams, _accept_tool_call
        )
        # The default traces every call.
        self._server.middleware.clear()
        self._runners = {version: self._runner(version) for version in KNOWN_PROTOCOL_VERSIONS}

    def _runner(self, version: str) -> ServerRunner[None]:
        """No tool depends on who the client is, so a revision's calls can all share one."""
        return ServerRunner(self._server, Connection.from_envelope(version, None, None), None)

    def take_notice(self, scope: str, message: Json) -> None:
        """Act on a message that needs no answer."""
        if message.get("method") == "notifications/cancelled":
            request_id = cancelled_request_id_from_params(message.get("params"))
            if request_id is not None:
                self.waits.cancel(scope, request_id)

    async def answer(
        self,
        call: Call,
        message: Json,
        version: str | None,
        headers: Mapping[str, str] | None = None,
    ) -> tuple[str, int]:
        """Return the reply and its HTTP status. `version` is what the transport was told."""
        method, params = message["method"], message.get("params") or {}
        modern = method != "initialize" and (
            _has_envelope(params) or version not in (None, *HANDSHAKE_PROTOCOL_VERSIONS)
        )
        if modern:
            route = classify_inbound_request(message, headers=headers)
            if isinstance(route, InboundLadderRejection):
                error = types.ErrorData(code=route.code, message=route.message, data=route.data)
                return _error(call.request_id, error), ERROR_CODE_HTTP_STATUS[route.code]
            version = route.protocol_version
        elif version not in HANDSHAKE_PROTOCOL_VERSIONS:
            version = LATEST_HANDSHAKE_VERSION
        assert version
        # A handshake rewrites its runner's revision, so it gets a runner of its own.
        runner = self._runner(version) if method == "initialize" else self._runners[version]
        try:
            result = await runner.on_request(call, method, params)
            if method == "initialize":
                call.negotiated_version = result["protocolVersion"]
            reply = to_json({"jsonrpc": "2.0", "id": call.request_id, "result": result})
            if method == "tools/call":
                reply = await self._fill_in(reply, call, params)
            return reply, 200
        except Exception as failure:
            error = modern_error_data(failure)
            unknown = modern and error.code == types.METHOD_NOT_FOUND
            return _error(call.request_id, error), 404 if unknown else 200

    async def _fill_in(self, blank: str, call: Call, params: Json) -> str:
        """Run the tool. Only keys can match below: quotes inside a JSON string are escaped."""
        tool = tools.BY_NAME[params["name"]]
        try:
            text = await tool(self.chat, call, params.get("arguments") or {})
        except ChatError as refusal:
            call.refusal = refusal.with_traceback(None)
            metrics.ERRORS.labels(refusal.code).inc()
            text = to_json(refusal.as_dict())
            blank = blank.replace('"isError":false', '"isError":true')
        return blank.replace('"text":""', _text_field(text))


@lru_cache(maxsize=1)
def _text_field(text: str) -> str:
    """Waiters that share a page wake one after another, so they share its escaping too."""
    return f'"text":{to_json(text)}'


async def _list_tools(
    _context: ServerRequestContext[None], _params: types.PaginatedRequestParams | None
) -> types.ListToolsResult:
    return types.ListToolsResult(tools=schemas.TOOLS)


async def _accept_tool_call(
    _context: ServerRequestContext[None], params: types.CallToolRequestParams
) -> Json:
    """Let the SDK check the call and shape a blank result, which the tool fills in afterwards.

    That way an open wait holds none of the SDK's objects, and a wake does none of its work.
    """
    if params.name not in tools.BY_NAME:
        advice = f"Unknown tool {quoted(params.name)}. The tools are {', '.join(tools.BY_NAME)}."
        raise MCPError(code=types.INVALID_PARAMS, message=advice)
    return BLANK_RESULT


def _has_envelope(params: Json) -> bool:
    meta = params.get("_meta")
    return isinstance(meta, dict) and types.PROTOCOL_VERSION_META_KEY in meta


def _error(request_id: types.RequestId | None, error: types.ErrorData) -> str:
    details = {} if error.data is None else {"data": error.data}
    body = {"code": error.code, "message": error.message, **details}
    return to_json({"jsonrpc": "2.0", "id": request_id, "error": body})
