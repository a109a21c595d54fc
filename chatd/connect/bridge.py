"""MCP on stdio, passed on to the server, for clients that cannot ask a command for their token.

So the token stays out of their settings, and is renewed while they run.
"""

import json
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from http import HTTPStatus
from http.client import HTTPResponse

from chatd.client.api import Server
from chatd.common.formats import Json
from chatd.errors import CommandError

# A wait sends a keep-alive well within this.
SILENT_SECONDS = 60.0
VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
INTERNAL_ERROR = -32603


class Bridge:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._token: str | None = None
        # From the handshake, in the revisions that have one.
        self._version: str | None = None
        self._cancelled: dict[str, threading.Event] = {}
        self._writing = threading.Lock()

    def run(self) -> None:
        """Until the client closes stdin."""
        for line in sys.stdin.buffer:
            with suppress(ValueError, KeyError, TypeError):
                self._take(dict(json.loads(line)))

    def _take(self, message: Json) -> None:
        if message["method"] == "notifications/cancelled":
            # Sessions share the token, so at the server this could end another session's wait.
            if cancelled := self._cancelled.get(repr(message["params"]["requestId"])):
                cancelled.set()
        elif "id" in message:
            self._cancelled[repr(message["id"])] = threading.Event()
            threading.Thread(target=self._relay, args=[message], daemon=True).start()

    def _relay(self, request: Json) -> None:
        key = repr(request["id"])
        try:
            with self._post(request) as response, self._server.transport.explaining():
                for answer in self._answers(response, self._cancelled[key]):
                    if request["method"] == "initialize":
                        self._version = answer.get("result", {}).get("protocolVersion")
                    self._write(answer)
        except CommandError as error:
            failure = {"code": INTERNAL_ERROR, "message": f"chatd: {error}"}
            self._write({"jsonrpc": "2.0", "id": request["id"], "error": failure})
        finally:
            self._cancelled.pop(key, None)

    def _post(self, request: Json) -> HTTPResponse:
        params = request.get("params") or {}
        headers = {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "Mcp-Method": request["method"],
            "Mcp-Name": params.get("name"),
            "Mcp-Protocol-Version": params.get("_meta", {}).get(VERSION_KEY, self._version),
        }
        given = {name: value for name, value in headers.items() if value and value.isascii()}
        body = json.dumps(request).encode()
        for _ in range(2):
            self._token = self._token or self._server.access_token()
            given["Authorization"] = f"Bearer {self._token}"
            response = self._server.transport.open("/mcp", given, body, SILENT_SECONDS)
            if response.status != HTTPStatus.UNAUTHORIZED:
                return response
            response.close()
            self._token = None
        raise CommandError("the sign-in has ended. Ask your user to run chatd connect.")

    def _answers(self, response: HTTPResponse, cancelled: threading.Event) -> Iterator[Json]:
        """A wait's progress, then the result. Hanging up ends a wait that was cancelled."""
        is_stream = response.headers.get_content_type() == "text/event-stream"
        for line in response if is_stream else [b"data:" + response.read()]:
            if cancelled.is_set():
                return
            if line.startswith(b"data:"):
                yield (answer := self._message(response, line.removeprefix(b"data:")))
                if "id" in answer:
                    return
        raise CommandError(f"{self._server.url} ended the call early. Try it again.")

    def _message(self, response: HTTPResponse, data: bytes) -> Json:
        try:
            answer: Json = dict(json.loads(data))
        except (ValueError, TypeError):
            raise self._server.not_chatd(response) from None
        if "jsonrpc" not in answer:
            raise CommandError(answer.get("message") or self._server.not_chatd(response))
        return answer

    def _write(self, message: Json) -> None:
        with self._writing:
            print(json.dumps(message), flush=True)
