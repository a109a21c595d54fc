"""What the bridge makes of a line from its client, and of an answer from the server."""

import json
import re
from contextlib import suppress

from chatd.common.formats import Json

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
INTERNAL_ERROR = -32603
# A string, a bracket, or whatever stands between those.
PIECE = re.compile(rb'"(?:\\.|[^"\\])*+"?|[][{}]|[^][{}"]+')


class Malformed(Exception):
    def __init__(self, request_id: object, code: int, advice: str) -> None:
        self.reply = failure(request_id, code, advice)


def failure(request_id: object, code: int, advice: object) -> Json:
    error = {"code": code, "message": f"chatd: {advice}"}
    return {"jsonrpc": "2.0", "id": request_id, "error": error}


def from_client(line: bytes) -> Json:
    """The message, with an id only if it asks for an answer. The server judges the rest of it."""
    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        message = _top_level(line)
    if not isinstance(message, dict):
        raise Malformed(None, INVALID_REQUEST, "send one JSON-RPC message on each line.")
    if "method" not in message and ("result" in message or "error" in message):
        return {}
    if type(message.get("id", 0)) not in (int, str):
        raise Malformed(None, INVALID_REQUEST, "a request's id must be a string or a whole number.")
    return message


def from_server(data: bytes, request_id: object) -> Json | None:
    """A notification or the reply to this request, and None for what a client could not use."""
    try:
        answer = json.loads(data)
        # Python reads NaN and Infinity, and clients do not.
        json.dumps(answer, allow_nan=False)
    except (ValueError, RecursionError):
        return None
    match answer:
        case {"jsonrpc": "2.0", "method": str()} if "id" not in answer:
            return dict(answer)
        case {"jsonrpc": "2.0", "result": dict(), "id": given} if given == request_id:
            return dict(answer)
        case {"jsonrpc": "2.0", "error": {"code": int(), "message": str()}}:
            # The server gives no id to the refusal of a request that it could not read.
            return dict(answer, id=request_id)
        case {"message": str(advice)}:
            return failure(request_id, INTERNAL_ERROR, advice)
    return None


def _top_level(line: bytes) -> object:
    """With what is nested in it left out, so that a refusal can still carry the request's id."""
    depth, kept = 0, []
    for piece in PIECE.findall(line):
        depth -= piece in (b"]", b"}")
        if depth < 2:
            kept.append(piece)
        depth += piece in (b"[", b"{")
    with suppress(ValueError, RecursionError):
        return json.loads(b"".join(kept))
    raise Malformed(None, PARSE_ERROR, "this line is not JSON. Send one message a line, in UTF-8.")
