"""A forward HTTP proxy that leads to one chatd, whatever host it is asked for."""

import asyncio
import re
from contextlib import suppress

from tests.support.listening import stop_listening


class WebProxy:
    def __init__(self, port):
        self.requests = []
        self._port = port
        self._cut = 0
        self._tasks = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        await stop_listening(self._server)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks)

    def fall_silent(self):
        """The connections that are open stay so, and carry nothing more."""
        self._cut = len(self.requests)

    async def _serve(self, reader, writer):
        self._tasks.add(asyncio.current_task())
        with suppress(ConnectionError, asyncio.IncompleteReadError, asyncio.CancelledError):
            head = await reader.readuntil(b"\r\n\r\n")
            self.requests.append(head.decode())
            if head.startswith(b"CONNECT"):
                writer.write(b"HTTP/1.1 403 Forbidden\r\n\r\n")
            else:
                await self._relay(re.sub(rb"http://[^/]*", b"", head, count=1), reader, writer)
        writer.close()

    async def _relay(self, head, reader, writer):
        number = len(self.requests)

        async def copy(source, target):
            try:
                while data := await source.read(65_536):
                    if number > self._cut:
                        target.write(data)
            finally:
                target.close()

        from_chatd, to_chatd = await asyncio.open_connection("127.0.0.1", self._port)
        to_chatd.write(head)
        await asyncio.gather(copy(reader, to_chatd), copy(from_chatd, writer))
