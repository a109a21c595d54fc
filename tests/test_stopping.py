"""The last moments of the server's sockets."""

import asyncio
import socket
import time

from aiohttp import web

from chatd.server import serving


async def test_an_answer_just_as_the_grace_runs_out_logs_no_error(http, caplog):
    loop, arrived = asyncio.get_running_loop(), asyncio.Event()

    async def slow(request):
        arrived.set()
        # The stall makes this sleep and the grace end in one turn of the event loop.
        loop.call_later(0.1, time.sleep, serving.HANDLER_GRACE_SECONDS + 0.5)
        await asyncio.sleep(0.2)
        return web.Response(text="done")

    async def fetch(port):
        async with http.get(f"http://127.0.0.1:{port}/") as response:
            return await response.text()

    application = web.Application()
    application.router.add_get("/", slow)
    with socket.create_server(("127.0.0.1", 0)) as sock:
        async with serving.serving(application, [sock]):
            answer = asyncio.create_task(fetch(sock.getsockname()[1]))
            await arrived.wait()
    assert await answer == "done"
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []
