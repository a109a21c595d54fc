"""The server's streams for watchers and keepers, and the one loop that reconnects them."""

import json
import socket
import threading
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
    """One open stream. Iterating gives its events until `close`, which any thread may call."""

    def __init__(self, server: Server, path: str, arguments: Mapping[str, Any]) -> None:
        self._server = server
        self._closed = False
        self._response = server.open(path, arguments, SILENT_SECONDS)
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
                if kind == "error":
                    refusal = Refusal(content["error"], content["message"])
                    raise Outage(str(refusal)) if refusal.code in WORTH_REOPENING else refusal
                yield content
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
    """Keeps a stream open on a thread of its own, through outages.

    `heard` gets each event, and None when a stream has ended. `failed` gets what waiting will not
    mend. Unless that closes the listener, it then tries again.
    """

    def __init__(
        self,
        open_stream: Callable[[], Stream],
        heard: Callable[[Json | None], None],
        failed: Callable[[Exception], None],
        report: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.closed = False
        self._open_stream, self._heard = open_stream, heard
        self._failed, self._report = failed, report
        self._stream: Stream | None = None
        self._is_unwanted = threading.Event()

    def start(self) -> Self:
        threading.Thread(target=self._run, daemon=True).start()
        return self

    def reopen(self) -> None:
        """End the stream, or the one that is being opened, and open the next at once."""
        self._is_unwanted.set()
        if stream := self._stream:
            stream.close()

    def close(self) -> None:
        self.closed = True
        self.reopen()

    def _run(self) -> None:
        while not self.closed:
            try:
                if stream := patiently(self._open, self._report):
                    with stream, suppress(Outage):
                        for event in () if self._is_unwanted.is_set() else stream:
                            self._heard(event)
            except Exception as failure:
                self._failed(failure)
            self._heard(None)
            self._is_unwanted.wait(FIRST_PAUSE_SECONDS)

    def _open(self) -> Stream | None:
        self._is_unwanted.clear()
        self._stream = None if self.closed else self._open_stream()
        return self._stream
