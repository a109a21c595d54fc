"""Takes connections only while there are descriptors for them.

A burst would otherwise use up the last one: the event loop would drop clients, and the database
could not be reached. Here the rest wait in the kernel's queue for their turn.
"""

import asyncio
import socket
from contextlib import suppress

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from chatd.common import descriptors
from chatd.server import sockets

PAUSE_SECONDS = 0.01


class Site(web.BaseSite):
    def __init__(self, runner: web.AppRunner, sock: socket.socket, crowded: asyncio.Event) -> None:
        super().__init__(runner)
        assert runner.server
        self._http = runner.server
        self._crowded = crowded
        self._sock = sock
        self._loop = asyncio.get_running_loop()
        self._paused: asyncio.TimerHandle | None = None
        self._adopting: set[asyncio.Task[None]] = set()

    @property
    def name(self) -> str:
        return str(sockets.address_of(self._sock))

    async def start(self) -> None:
        await super().start()
        self._sock.setblocking(False)
        self._sock.listen(sockets.BACKLOG)
        self._resume()

    async def stop(self) -> None:
        await super().stop()
        if self._paused:
            self._paused.cancel()
        self._loop.remove_reader(self._sock.fileno())
        self._sock.close()

    def _resume(self) -> None:
        self._loop.add_reader(self._sock.fileno(), self._accept)

    def _accept(self) -> None:
        is_full = True
        try:
            while self._has_room():
                task = self._loop.create_task(self._adopt(self._sock.accept()[0]))
                self._adopting.add(task)
                task.add_done_callback(self._adopting.discard)
        except OSError as error:
            # Any other error means that the whole machine is short of descriptors or memory.
            is_full = not isinstance(error, BlockingIOError | ConnectionError)
        if is_full:
            self._loop.remove_reader(self._sock.fileno())
            self._paused = self._loop.call_later(PAUSE_SECONDS, self._resume)
        if is_full or len(self._http.connections) + len(self._adopting) > descriptors.for_waits():
            self._crowded.set()
        else:
            self._crowded.clear()

    def _has_room(self) -> bool:
        # The kernel hands out the lowest free descriptor, so this one's number counts those in use.
        with self._sock.dup() as probe:
            return probe.fileno() < descriptors.for_connections()

    async def _adopt(self, client: socket.socket) -> None:
        # The client may have gone already.
        with suppress(OSError):
            await self._loop.connect_accepted_socket(self._http, client)


def making_room(crowded: asyncio.Event) -> Middleware:
    """While descriptors are few, each connection gives its own back with its answer."""

    @web.middleware
    async def make_room(request: web.Request, handler: Handler) -> web.StreamResponse:
        response = await handler(request)
        if crowded.is_set():
            response.force_close()
        return response

    return make_room
