"""The shapes of JSON-RPC messages, and which revisions of MCP are served."""

import json
from typing import NamedTuple

from mcp import types
from mcp.types.version import KNOWN_PROTOCOL_VERSIONS

from chatd.common.formats import Json

SERVED_VERSIONS = sorted(KNOWN_PROTOCOL_VERSIONS, reverse=True)
# The one revision that has batches. A request without a version header counts as this one.
BATCH_VERSION = "2025-03-26"
# Each member of a batch runs at once, and its answer is held until the last is ready.
MAX_BATCH = 50


class Malformed(Exception):
    """A body that gets one error as a whole, with HTTP status 400."""

    def __init__(self, reply: Json) -> None:
        self.reply = reply


class Body(NamedTuple):
    messages: list[Json]
    is_batch: bool

    @property
    def calls_only_tools(self) -> bool:
        """A tool checks its caller's access itself."""
        return all(message.get("method") == "tools/call" for message in self.messages)

    def reply(self, replies: list[Json]) -> Json | list[Json]:
        return replies if self.is_batch else replies[0]


def parse(body: bytes, version: str | None) -> Body:
    # The standard parser lets a lone surrogate through, so that the refusal can name its field.
    try:
        content = json.loads(body)
    except (ValueError, RecursionError):
        advice = "The body is not JSON. Send it in UTF-8."
        raise Malformed(error(None, types.PARSE_ERROR, advice)) from None
    is_batch = isinstance(content, list)
    messages = content if is_batch else [content]
    if not messages or not all(map(_is_message, messages)):
        raise _invalid("Send a JSON-RPC 2.0 request or notification.")
    if is_batch and version not in (None, BATCH_VERSION):
        raise _invalid(f"Only revision {BATCH_VERSION} has batches. Send one message at a time.")
    handshake = any(message.get("method") == "initialize" for message in messages)
    if is_batch and (handshake or len(messages) > MAX_BATCH):
        raise _invalid(f"A batch holds at most {MAX_BATCH} messages, and not initialize. Split it.")
    if version not in (None, *SERVED_VERSIONS) and not handshake:
        raise Malformed(unsupported_version(messages[0].get("id"), version))
    return Body(messages, is_batch)


def is_request(message: Json) -> bool:
    return "id" in message and isinstance(message.get("method"), str)


def error(request_id: types.RequestId | None, code: int, message: str, data: object = None) -> Json:
    details = {} if data is None else {"data": data}
    return {
        "jsonrpc": "2.0",
        "id": request_id,
        "error": {"code": code, "message": message, **details},
    }


def unsupported_version(request_id: types.RequestId | None, version: object) -> Json:
    data = {"supported": SERVED_VERSIONS, "requested": version}
    advice = "Unsupported protocol version. Use one of those listed."
    return error(request_id, types.UNSUPPORTED_PROTOCOL_VERSION, advice, data)


def _is_message(message: object) -> bool:
    return (
        isinstance(message, dict)
        and message.get("jsonrpc") == "2.0"
        and type(message.get("id", 0)) in (int, str)
        and isinstance(message.get("params"), dict | None)
        and (isinstance(message.get("method"), str) or "result" in message or "error" in message)
    )


def _invalid(advice: str) -> Malformed:
    return Malformed(error(None, types.INVALID_REQUEST, advice))
