"""MCP on stdio, with each call of a tool passed on to the server.

So the token stays out of the clients' settings, and is renewed while they run. And they have their
tools even if they start before the server does.
"""

import json
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from http import HTTPStatus
from http.client import HTTPResponse

from chatd.agents import bridge_answers
from chatd.agents import bridge_messages as messages
from chatd.agents.clients.client import Client
from chatd.agents.install.settings import follow
from chatd.agents.record import Options
from chatd.client.api import Outage
from chatd.common.formats import Json
from chatd.errors import CommandError

# A wait sends a keep-alive well within this.
SILENT_SECONDS = 60.0
VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
# Any real method, tool or version fits. Other values stay in the body, for the server to refuse.
HEADER_VALUE = re.compile(r"[!-~]{1,200}")
IN_DOUBT = (
    "The message may be stored all the same. Repeat it with the same idempotency_key, or read "
    "before you send it again."
)


def run(client: Client) -> None:
    bridge = Bridge(client.name)
    client.before_bridge(os.getppid())
    bridge.run()


class Bridge:
    def __init__(self, client: str) -> None:
        self._client, self._options = client, Options.of(client)
        self._server = self._options.server()
        self._token: str | None = None
        # From the handshake, in the revisions that have one.
        self._version: object = None
        # Sessions share the token, and their requests' ids.
        self._session = os.urandom(16).hex()
        self._cancelled: dict[object, threading.Event] = {}
        self._writing = threading.Lock()

    def run(self) -> None:
        """Until the client closes stdin. No client starts a bridge again, so no line may end it."""
        for line in filter(bytes.strip, sys.stdin.buffer):
            try:
                self._take(messages.from_client(line), line)
            except messages.Malformed as malformed:
                self._write(malformed.reply)

    def _take(self, message: Json, line: bytes) -> None:
        if "id" in message and message.get("method") != "tools/call":
            answer = bridge_answers.answer(message)
            self._version = follow(answer, ("result", "protocolVersion")) or self._version
            self._write(answer)
        elif "id" in message:
            cancelled = self._cancelled[message["id"]] = threading.Event()
            arguments = [message, line, cancelled]
            threading.Thread(target=self._relay, args=arguments, daemon=True).start()
        elif message.get("method") == "notifications/cancelled":
            request_id = follow(message, ("params", "requestId"))
            if isinstance(request_id, int | str) and (event := self._cancelled.get(request_id)):
                event.set()
                threading.Thread(target=self._notify, args=[message, line], daemon=True).start()

    def _notify(self, notice: Json, line: bytes) -> None:
        with suppress(CommandError):
            self._post(notice, line).close()

    def _relay(self, request: Json, line: bytes, cancelled: threading.Event) -> None:
        try:
            with self._post(request, line) as response, self._server.transport.explaining():
                for answer in self._answers(response, request["id"], cancelled):
                    self._write(answer)
        except CommandError as error:
            is_send = follow(request, ("params", "name")) == "send_message"
            advice = f"{error} {IN_DOUBT}" if is_send and isinstance(error, Outage) else str(error)
            self._write(messages.failure(request["id"], messages.INTERNAL_ERROR, advice))
        except Exception as error:
            # Without a reply, the client would wait for this call for minutes.
            advice = f"the call to {self._server.url} failed with {error!r}. Run chatd doctor."
            self._write(messages.failure(request["id"], messages.INTERNAL_ERROR, advice))
        finally:
            self._cancelled.pop(request["id"], None)

    def _post(self, request: Json, body: bytes) -> HTTPResponse:
        routing = {
            "Mcp-Method": request.get("method"),
            "Mcp-Name": follow(request, ("params", "name")),
            "Mcp-Protocol-Version": follow(request, ("params", "_meta", VERSION_KEY))
            or self._version,
        }
        headers = {
            name: value
            for name, value in routing.items()
            if isinstance(value, str) and HEADER_VALUE.fullmatch(value)
        }
        headers["Mcp-Session-Id"] = self._session
        headers["Content-Type"] = "application/json"
        headers["Accept"] = "application/json, text/event-stream"
        for _ in range(2):
            self._token = token = self._token or self._server.access_token()
            headers["Authorization"] = f"Bearer {token}"
            response = self._server.transport.open("/mcp", headers, body, SILENT_SECONDS)
            if response.status != HTTPStatus.UNAUTHORIZED:
                return response
            response.close()
            # The user may have connected again. The keeper, too, leaves a token only once it fails.
            if (options := Options.of(self._client)).url == self._options.url:
                self._server = options.server()
            self._token = None
        raise CommandError("the sign-in has ended. Ask your user to run chatd connect.")

    def _answers(
        self, response: HTTPResponse, request_id: object, cancelled: threading.Event
    ) -> Iterator[Json]:
        """A wait's progress, then the result. Hanging up ends a wait that no notice reached."""
        is_stream = response.headers.get_content_type() == "text/event-stream"
        for line in response if is_stream else [b"data:" + response.read()]:
            if cancelled.is_set():
                return
            if line.startswith(b"data:"):
                if not (answer := messages.from_server(line.removeprefix(b"data:"), request_id)):
                    raise self._server.not_chatd(response)
                yield answer
                if "id" in answer:
                    return
        raise Outage(f"{self._server.url} ended the call early. Try it again.")

    def _write(self, message: Json) -> None:
        with self._writing:
            print(json.dumps(message), flush=True)
