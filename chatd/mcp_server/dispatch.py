"""From a JSON-RPC request to its answer, for both transports. The SDK owns the protocol."""

import logging
from collections.abc import Mapping

from mcp import MCPError, types
from mcp.server import CacheHint, Server, ServerRequestContext
from mcp.server.connection import Connection
from mcp.server.runner import ServerRunner
from mcp.shared.inbound import (
    ERROR_CODE_HTTP_STATUS,
    InboundLadderRejection,
    classify_inbound_request,
)
from mcp.shared.jsonrpc_dispatcher import (
    cancelled_request_id_from_params,
    handler_exception_to_error_data,
)
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS, LATEST_HANDSHAKE_VERSION

from chatd import __version__
from chatd.chat.arguments import quoted
from chatd.chat.service import Chat
from chatd.common import metrics
from chatd.common.formats import Json, to_json
from chatd.errors import ChatError, InternalError
from chatd.mcp_server import jsonrpc
from chatd.mcp_server.call import Call, OpenWaits
from chatd.mcp_server.instructions import INSTRUCTIONS
from chatd.mcp_server.tools import TOOLS

log = logging.getLogger(__name__)

# The tools change only with a release.
CACHE = CacheHint(ttl_ms=3_600_000)

Context = ServerRequestContext[None]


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
        self._server.add_request_handler("tools/call", types.CallToolRequestParams, _accept_call)
        self._server.add_request_handler("server/discover", types.RequestParams, self._discover)
        # The default traces every call.
        self._server.middleware.clear()
        # No tool depends on who the client is, so a revision's calls can all share one runner.
        self._runners = {version: self._runner(version) for version in jsonrpc.SERVED_VERSIONS}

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
    ) -> tuple[Json, int]:
        """Return the reply and its HTTP status. `version` is what the transport was told."""
        method, params = message["method"], message.get("params") or {}
        modern = method != "initialize" and (
            _has_envelope(params) or version not in (None, *HANDSHAKE_PROTOCOL_VERSIONS)
        )
        if modern:
            route = classify_inbound_request(message, headers=headers)
            if isinstance(route, InboundLadderRejection):
                return _rejection(call, route), ERROR_CODE_HTTP_STATUS[route.code]
            version = route.protocol_version
        elif version is None or version not in HANDSHAKE_PROTOCOL_VERSIONS:
            version = LATEST_HANDSHAKE_VERSION
        assert version
        # A handshake rewrites its runner's revision, so it gets a runner of its own.
        runner = self._runner(version) if method == "initialize" else self._runners[version]
        try:
            result = await runner.on_request(call, method, params)
        except Exception as failure:
            error = handler_exception_to_error_data(failure) or _bug(failure)
            reply = jsonrpc.error(call.request_id, error.code, error.message, error.data)
            return reply, 404 if modern and error.code == types.METHOD_NOT_FOUND else 200
        if method == "initialize":
            call.negotiated_version = result["protocolVersion"]
        elif method == "tools/call":
            result |= await self._run_tool(call, params)
        return {"jsonrpc": "2.0", "id": call.request_id, "result": result}, 200

    async def _run_tool(self, call: Call, params: Json) -> Json:
        try:
            value = await TOOLS[params["name"]].run(self.chat, call, params.get("arguments") or {})
        except ChatError as refusal:
            call.refusal = refusal.with_traceback(None)
        except Exception:
            log.exception("a tool failed")
            call.refusal = InternalError()
        if call.refusal:
            metrics.ERRORS.labels(call.refusal.code).inc()
            value = call.refusal.as_dict()
        content = [{"type": "text", "text": to_json(value)}]
        return {"content": content, "isError": bool(call.refusal)}

    def _runner(self, version: str) -> ServerRunner[None]:
        return ServerRunner(self._server, Connection.from_envelope(version, None, None), None)

    async def _discover(self, context: Context, _: types.RequestParams) -> types.DiscoverResult:
        """The SDK's own answer leaves out the revisions that have a handshake."""
        return types.DiscoverResult(
            supported_versions=jsonrpc.SERVED_VERSIONS,
            capabilities=self._server.get_capabilities(protocol_version=context.protocol_version),
            instructions=INSTRUCTIONS,
        )


async def _list_tools(
    _: Context, params: types.PaginatedRequestParams | None
) -> types.ListToolsResult:
    if params and params.cursor:
        advice = "The tools fit one page, so no cursor is valid. List them without one."
        raise MCPError(code=types.INVALID_PARAMS, message=advice)
    return types.ListToolsResult(tools=[tool.listing() for tool in TOOLS.values()])


async def _accept_call(_: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
    """Let the SDK check the call, and give the fields that its revision wants in a result.

    The tool runs afterwards and adds the content, so an open wait holds none of the SDK's objects.
    """
    if params.name not in TOOLS:
        advice = f"Unknown tool {quoted(params.name)}. The tools are {', '.join(TOOLS)}."
        raise MCPError(code=types.INVALID_PARAMS, message=advice)
    return types.CallToolResult(content=[])


def _has_envelope(params: Json) -> bool:
    meta = params.get("_meta")
    return isinstance(meta, dict) and types.PROTOCOL_VERSION_META_KEY in meta


def _rejection(call: Call, rejection: InboundLadderRejection) -> Json:
    if rejection.code == types.UNSUPPORTED_PROTOCOL_VERSION:
        return jsonrpc.unsupported_version(call.request_id, rejection.data["requested"])
    return jsonrpc.error(call.request_id, rejection.code, rejection.message, rejection.data)


def _bug(failure: Exception) -> types.ErrorData:
    log.error("an MCP request failed", exc_info=failure)
    return types.ErrorData(code=types.INTERNAL_ERROR, message=InternalError.default_message)
