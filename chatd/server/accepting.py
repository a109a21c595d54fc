"""Takes connections only while there are descriptors for them.

A burst would otherwise use up the last one: the event loop would drop clients, and the database
could not be reached. Here the rest wait in the kernel's queue for their turn. The kernel always
hands out the lowest free descriptor, so a descriptor's number tells how many are in use.
"""

import asyncio
import socket
from contextlib import suppress

from aiohttp import web
from aiohttp.typedefs import Handler

from chatd.common import descriptors
from chatd.server import sockets

PAUSE_SECONDS = 0.01


class Site(web.BaseSite):
    def __init__(self, runner: web.AppRunner, sock: socket.socket) -> None:
        super().__init__(runner)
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
        try:
            while self._has_room():
                task = self._loop.create_task(self._adopt(self._sock.accept()[0]))
                self._adopting.add(task)
                task.add_done_callback(self._adopting.discard)
        except (BlockingIOError, ConnectionError):
            return
        except OSError:
            # The whole machine is short of descriptors or memory.
            pass
        self._loop.remove_reader(self._sock.fileno())
        self._paused = self._loop.call_later(PAUSE_SECONDS, self._resume)

    def _has_room(self) -> bool:
        with self._sock.dup() as probe:
            return probe.fileno() < descriptors.for_connections()

    async def _adopt(self, client: socket.socket) -> None:
        assert self._runner.server
        # The client may have gone already.
        with suppress(OSError):
            await self._loop.connect_accepted_socket(self._runner.server, client)


@web.middleware
async def make_room(request: web.Request, handler: Handler) -> web.StreamResponse:
    """A connection that took one of the last descriptors gives it back with its answer."""
    sock = request.get_extra_info("socket")
    is_crowded = sock and sock.fileno() >= descriptors.for_waits()
    response = await handler(request)
    if is_crowded:
        response.force_close()
    return response
