"""A client that stops reading costs a bounded amount, and holds nobody else up."""

import asyncio
import socket
from contextlib import asynccontextmanager

from tests.support.agents import seqs
from tests.support.processes import eventually


@asynccontextmanager
async def deaf_stream(agent, server, path):
    """Open a stream, and yield its first bytes. Nothing after them is read."""
    loop = asyncio.get_running_loop()
    with socket.socket() as sock:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        sock.setblocking(False)
        await loop.sock_connect(sock, ("127.0.0.1", server.port))
        headers = f"Host: 127.0.0.1\r\nAuthorization: Bearer {agent.token}"
        await loop.sock_sendall(sock, f"GET {path} HTTP/1.1\r\n{headers}\r\n\r\n".encode())
        opening = b""
        while b"\n\n\r\n" not in opening:
            opening += await loop.sock_recv(sock, 4096)
        yield opening.decode()


async def test_a_stalled_stream_is_left_behind_and_then_dropped(agent, serve):
    server = await serve(timers={"chatd.common.responses.STALLED_SECONDS": 3})
    agent = agent.at(server)
    async with deaf_stream(agent, server, "/chat/stream?session_name=deaf"):
        await agent.send_many(800, "{}" + "x" * 16_000)
        wait = await agent.start_wait(800)
        await agent.send()
        assert seqs(await wait) == [801]
        assert (await agent.session("deaf"))["read_through"] < 800

        async def dropped():
            return not (await agent.session("deaf"))["waiting"]

        await eventually(dropped, 90)


async def test_answers_do_not_pile_up_on_an_sse_stream_that_is_not_read(agent, server):
    await agent.send("x" * 16_000)
    async with deaf_stream(agent, server, "/sse") as opening:
        endpoint = opening.partition("data: ")[2].split()[0]
        for _ in range(2000):
            answer = await agent.rpc("tools/call", {"name": "read_messages"}, endpoint)
            if answer.status != 202:
                break
        assert answer.error == (429, "rate_limited")
