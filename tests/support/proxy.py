"""A loopback proxy in front of PostgreSQL that can count, cut and stall its connections."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field

from yarl import URL

from chatd.db.cluster import SOCKET_NAME
from chatd.db.listener import APPLICATION_NAME
from tests.support.listening import stop_listening

CANCEL_CODE = (80877102).to_bytes(4)


@dataclass(eq=False)
class Link:
    writers: tuple
    is_listener: bool
    flowing: asyncio.Event = field(default_factory=asyncio.Event)


class Proxy:
    def __init__(self, database_url):
        url = URL(database_url.replace("@/", "@host/"))
        self._socket = f"{url.query['host']}/{SOCKET_NAME}"
        self._database = url.name
        self._links = set()
        self._tasks = set()
        self.refusing = False
        self.deaf = False
        # With a list here, each request to cancel is confirmed at once, and only put there.
        self.cancels = None
        # Each is one write by chatd on a connection of its pool.
        self.round_trips = 0
        # The last of what those writes held.
        self.sent = b""

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        port = self._server.sockets[0].getsockname()[1]
        self.url = f"postgresql://chatd@127.0.0.1:{port}/{self._database}?sslmode=disable"
        return self

    async def __aexit__(self, *_):
        await stop_listening(self._server)
        self.go_down()
        await asyncio.gather(*self._tasks)

    def cut(self, only_listeners=False):
        for link in self._links:
            if link.is_listener or not only_listeners:
                link.flowing.set()
                for writer in link.writers:
                    writer.transport.abort()

    def stall(self, only_listeners=False):
        """Keep today's connections open, and pass nothing more on them."""
        for link in self._links:
            if link.is_listener or not only_listeners:
                link.flowing.clear()

    def go_down(self):
        self.refusing = True
        self.cut()

    async def pass_on_cancels(self):
        for request in self.cancels:
            reader, writer = await asyncio.open_unix_connection(self._socket)
            writer.write(request)
            await reader.read()
            writer.close()

    async def _accept(self, reader, writer):
        self._tasks.add(asyncio.current_task())
        writers = [writer]
        with suppress(OSError):
            greeting = await reader.read(65536)
            is_listener = APPLICATION_NAME.encode() in greeting
            if self.cancels is not None and greeting[4:8] == CANCEL_CODE:
                self.cancels.append(greeting)
                raise ConnectionResetError
            upstream_reader, upstream = await asyncio.open_unix_connection(self._socket)
            writers.append(upstream)
            if not (self.refusing or (self.deaf and is_listener)):
                link = Link((writer, upstream), is_listener)
                link.flowing.set()
                self._links.add(link)
                upstream.write(greeting)
                await asyncio.gather(
                    self._pump(link, reader, upstream), self._pump(link, upstream_reader, writer)
                )
                self._links.remove(link)
        for each in writers:
            each.transport.abort()
        self._tasks.remove(asyncio.current_task())

    async def _pump(self, link, reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                if writer is link.writers[1] and not link.is_listener:
                    self.round_trips += 1
                    self.sent = self.sent[-100_000:] + data
                await link.flowing.wait()
                writer.write(data)
                await writer.drain()
        await link.flowing.wait()
        writer.close()
