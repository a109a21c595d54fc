"""A name's backlog as it changes, from `GET /chat/listen`. Silence costs the server no query."""

import json
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Self

from chatd.client.api import Server
from chatd.client.failures import Outage, Refusal
from chatd.client.patience import FIRST_PAUSE_SECONDS, patiently
from chatd.common.formats import Json
from chatd.errors import TEMPORARY, CommandError, InvalidToken

# The server writes a comment every seven seconds, so this is two that never came.
SILENT_SECONDS = 15.0
# After these a new stream may work. Opening it renews a token that has only expired.
WORTH_REOPENING = {error.code for error in (*TEMPORARY, InvalidToken)}


class Stream:
    """One open stream. Iterating gives backlogs until `close`, which any thread may call."""

    def __init__(self, server: Server, arguments: Mapping[str, Any]) -> None:
        self._server = server
        self._closed = False
        self._response = server.open("/chat/listen", arguments, SILENT_SECONDS)
        if self._response.headers.get_content_type() != "text/event-stream":
            self._response.close()
            raise server.not_chatd(self._response)
        # Shutting down this second handle ends a read that another thread is blocked in.
        self._socket = socket.socket(fileno=socket.dup(self._response.fileno()))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
        self._response.close()

    def close(self) -> None:
        self._closed = True
        with suppress(OSError), self._socket:
            self._socket.shutdown(socket.SHUT_RDWR)

    def __iter__(self) -> Iterator[Json]:
        try:
            for kind, content in self._events():
                if kind == "backlog":
                    yield content
                elif kind == "error":
                    refusal = Refusal(content["error"], content["message"])
                    raise Outage(str(refusal)) if refusal.code in WORTH_REOPENING else refusal
            raise Outage(f"{self._server.url} ended the stream.")
        except CommandError:
            if not self._closed:
                raise

    def _events(self) -> Iterator[tuple[str, Json]]:
        fields: dict[bytes, bytes] = {}
        with self._server.transport.explaining():
            for line in self._response:
                if line.strip():
                    name, _, value = line.partition(b":")
                    fields[name] = value.strip()
                    continue
                if b"data" in fields:
                    yield fields.get(b"event", b"").decode(), json.loads(fields[b"data"])
                fields = {}


class Listener:
    """Keeps a stream open on a thread of its own, through outages, and holds the newest backlog."""

    def __init__(
        self, server: Server, arguments: Mapping[str, Any], report: Callable[[str], None]
    ) -> None:
        self.closed = False
        self._server = server
        self._arguments = arguments
        self._report = report
        self._stream: Stream | None = None
        self._backlog: Json | None = None
        self._failure: Exception | None = None
        self._news = threading.Event()
        threading.Thread(target=self._run, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.closed = True
        self._news.set()
        if stream := self._stream:
            stream.close()

    def newest(self, seconds: float | None) -> Json | None:
        """Wait at most so long for news. While no stream is open, there is no backlog."""
        if not self.closed and self._news.wait(seconds):
            self._news.clear()
        if self._failure:
            raise self._failure
        return None if self.closed else self._backlog

    def _run(self) -> None:
        try:
            while stream := patiently(self._open, self._report):
                with stream, suppress(Outage):
                    self._relay(stream)
                self._backlog = None
                time.sleep(FIRST_PAUSE_SECONDS)
        except Exception as failure:
            # For `newest` to raise, on the thread that can act on it.
            self._failure = failure
            self._news.set()

    def _open(self) -> Stream | None:
        self._stream = None if self.closed else Stream(self._server, self._arguments)
        return self._stream

    def _relay(self, stream: Stream) -> None:
        # `close` may have come while the stream was being opened.
        if not self.closed:
            for backlog in stream:
                self._backlog = backlog
                self._news.set()
