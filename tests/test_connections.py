"""What one connection can make the server hold, and what happens when there are too many."""

import asyncio
import gzip
import json
import re
import socket
import sys
from contextlib import asynccontextmanager, suppress

import psutil
import pytest

from tests.conftest import SHARED
from tests.support.agents import seqs
from tests.support.processes import CHATD, Daemon, eventually, free_port, open_folder

SHORT = {
    "chatd.server.serving.HEADERS_SECONDS": 1,
    "chatd.server.serving.UNTAKEN_SECONDS": 1,
    "chatd.web.guards.BODY_SECONDS": 1,
    # Longer than any test, so that it cannot be what ends a connection.
    "chatd.server.serving.LINGER_SECONDS": 600,
}
HEALTHZ = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n"
POST = b"POST /oauth/token HTTP/1.1\r\nHost: localhost\r\n"
# The real command, with a bug in the middle of two handlers.
WITH_A_BUG = """
from chatd.cli.main import main
from chatd.web import chat_api, oauth

def broken(*_):
    return {}["a bug"]

oauth.check_resource = chat_api._send_page = broken
main()
"""


@pytest.fixture(scope="module")
def impatient(database_url):
    settings = {"database_url": database_url, "metrics_listen": f"127.0.0.1:{free_port()}"}
    with open_folder() as folder, Daemon(folder, timers=SHORT, **settings, **SHARED) as daemon:
        daemon.metrics_port = int(settings["metrics_listen"].split(":")[1])
        yield daemon


@asynccontextmanager
async def connection(port, first_bytes):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    try:
        writer.write(first_bytes)
        async with asyncio.timeout(30):
            yield reader, writer
    finally:
        writer.close()
        with suppress(ConnectionError):
            await writer.wait_closed()


@pytest.mark.parametrize(
    ("sent", "answer"),
    [
        (b"", b""),
        (HEALTHZ, b""),
        (HEALTHZ + b"\r\n", b"200 OK"),
        (HEALTHZ + b"\r\n" + HEALTHZ, b"200 OK"),
        (POST + b"Content-Length: 9\r\n\r\nhalf", b"did not arrive"),
        (POST + b"Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n", b"did not arrive"),
    ],
    ids=["silent", "headers", "idle", "second request", "body", "chunks"],
)
async def test_a_silent_or_half_sent_request_is_ended(impatient, sent, answer):
    async with connection(impatient.port, sent) as (reader, _):
        assert answer in await reader.read()


async def test_a_silent_connection_to_the_metrics_port_is_ended(impatient):
    async with connection(impatient.metrics_port, b"GET /metr") as (reader, _):
        assert await reader.read() == b""


@pytest.mark.parametrize("start", [HEALTHZ + b"X-Slow: ", POST + b"Content-Length: 9999\r\n\r\n"])
async def test_a_trickle_does_not_keep_a_request_alive(impatient, start):
    async with connection(impatient.port, start) as (reader, writer):
        with suppress(ConnectionError):
            ended = asyncio.create_task(reader.read())
            while not (await asyncio.wait([ended], timeout=0.1))[0]:
                writer.write(b"x")
            assert b"200 OK" not in ended.result()


@pytest.mark.skipif(sys.platform != "linux", reason="needs TCP_USER_TIMEOUT")
async def test_a_client_that_asks_and_never_reads_is_dropped(serve):
    server = await serve(timers=SHORT | {"chatd.server.serving.HEADERS_SECONDS": 600})

    def is_held():
        held = psutil.Process(server.process.pid).net_connections()
        return deaf.getsockname() in [sock.raddr for sock in held]

    with socket.socket() as deaf:
        deaf.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        deaf.connect(("127.0.0.1", server.port))
        await eventually(is_held)
        deaf.sendall(b"GET /static/base.css HTTP/1.1\r\nHost: localhost\r\n\r\n" * 1500)
        await eventually(lambda: not is_held())


async def test_waits_and_streams_outlast_those_limits(impatient, agent):
    # All else goes to another instance, since this one may close a connection as it is reused.
    near, waits = agent.at(impatient), {"after_seq": 0, "timeout_seconds": 55}
    poll = asyncio.create_task(near.get(session_name="poll", **waits))
    wait = asyncio.create_task(near.call("wait_for_messages", session_name="wait", **waits))
    for name in ("poll", "wait"):
        await agent.until_waiting(name)
    async with near.stream() as events:
        for _ in range(2):
            async with connection(impatient.port, b"") as (reader, _):
                await reader.read()
        await agent.send()
        assert (await events.next())["id"] == "1"
    assert seqs((await poll).json) == seqs(await wait) == [1]


@pytest.mark.parametrize(
    ("headers", "status"),
    [(b"X: y\r\n" * 60, 200), (b"X: y\r\n" * 65, 400), (b"X: " + b"y" * 8200 + b"\r\n", 400)],
    ids=["60", "65", "long"],
)
async def test_headers_have_a_cap(server, headers, status):
    async with connection(server.port, HEALTHZ + headers + b"\r\n") as (reader, _):
        assert int((await reader.readline()).split()[1]) == status


@pytest.mark.parametrize("path", ["/chat", "/mcp", "/oauth/register", "/healthz", "/nowhere"])
async def test_a_compressed_body_is_refused(agent, path):
    body = gzip.compress(json.dumps({"session_name": "a", "body": "b"}).encode())
    answer = await agent.request("POST", path, {"Content-Encoding": "gzip"}, data=body)
    assert answer.error == (400, "invalid_argument")
    assert "Content-Encoding" in answer.json["message"]


@pytest.mark.parametrize("port", ["port", "metrics_port"])
async def test_a_body_is_never_inflated_even_to_be_thrown_away(impatient, port):
    """Inflating these bytes would fail, and the connection would not serve a second request."""
    damaged = POST + b"Content-Encoding: gzip\r\nContent-Length: 8\r\n\r\nnot gzip"
    async with connection(getattr(impatient, port), damaged + HEALTHZ + b"\r\n") as (reader, _):
        assert (await reader.read()).count(b"HTTP/1.1 ") == 2


async def test_a_bug_is_logged_with_its_place_and_called_a_bug(serve, agent, oauth, reader):
    server = await serve(command=[sys.executable, "-c", WITH_A_BUG])
    server.errors_expected, oauth.url = True, server.url
    assert (await oauth.redeem("secret-code")).error == (500, "internal_error")
    assert re.search("error .* KeyError at .* oauth.py:", server.log)
    assert "secret-code" not in server.log

    request = f"GET /chat/stream HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {agent.token}"
    async with connection(server.port, f"{request}\r\n\r\n".encode()) as (stream, _):
        assert (await stream.read()).count(b"HTTP/1.1 ") == 1
    assert "chat_api.py" in server.log


async def test_more_waits_than_descriptors_get_a_warning_and_429s(serve, agent):
    server = await serve(command=["sh", "-c", 'ulimit -n 256 && exec "$@"', "sh", *CHATD])
    assert "256 open files leaves room for 168 waits" in server.log
    agent = agent.at(server)
    polls = [asyncio.create_task(agent.get(after_seq=0, timeout_seconds=55)) for _ in range(500)]
    await eventually(lambda: sum(poll.done() for poll in polls) >= 500 - 168)
    await agent.send()
    statuses = [answer.status for answer in await asyncio.gather(*polls)]
    assert (statuses.count(200), statuses.count(429)) == (168, 332)
    assert "database" not in server.log.partition("agents connect")[2]
