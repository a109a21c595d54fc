"""A loopback relay between a browser or a keeper and chatd, which can speak TLS and can hang."""

import asyncio
from contextlib import suppress

from tests.support.listening import stop_listening


class Relay:
    def __init__(self, tls=None):
        self.server_port = None
        # While this is set, a connection that carries anything hangs for good, and stays open.
        self.cut = False
        # A connection that carries these bytes is dropped, as by a firewall that reads them.
        self.forbidden, self.has_dropped = None, False
        self._tls = tls
        self._hung, self._writers, self._tasks = set(), set(), set()

    async def __aenter__(self):
        self._listener = await asyncio.start_server(self._accept, "127.0.0.1", 0, ssl=self._tls)
        self.port = self._listener.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        await stop_listening(self._listener)
        for writer in self._writers:
            writer.transport.abort()
        await asyncio.gather(*self._tasks)

    async def _accept(self, from_browser, to_browser):
        self._tasks.add(asyncio.current_task())
        self._writers.add(to_browser)
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self.server_port)
        self._writers.add(to_server)
        await asyncio.gather(
            self._copy(from_browser, to_server), self._copy(from_server, to_browser)
        )

    async def _copy(self, source, sink):
        with suppress(OSError):
            while data := await source.read(65536):
                if self.forbidden and self.forbidden in data:
                    self.has_dropped = True
                    break
                if self.cut:
                    self._hung.add(sink)
                if sink not in self._hung:
                    sink.write(data)
        sink.transport.abort()
