"""A socket that a stand-in leaves open fails whichever later test collects the garbage."""

import asyncio
import socket
from contextlib import suppress

import pytest
from yarl import URL

from tests.support.proxy import Proxy
from tests.support.push import push_service
from tests.support.relay import Relay
from tests.support.web_proxy import WebProxy


@pytest.mark.parametrize("kind", ["database", "push", "relay", "web"])
async def test_a_stand_in_closes_a_connection_that_comes_as_it_ends(
    kind, database_url, server, folder
):
    make = {
        "database": lambda: Proxy(database_url),
        "push": lambda: push_service(folder),
        "relay": Relay,
        "web": lambda: WebProxy(server.port),
    }[kind]
    for turns in range(8):
        async with make() as stand_in:
            stand_in.server_port = server.port
            port = stand_in.port if kind == "relay" else URL(stand_in.url).port
            peer = socket.create_connection(("127.0.0.1", port))
            peer.shutdown(socket.SHUT_WR)
            for _ in range(turns):
                await asyncio.sleep(0)
        with peer, suppress(ConnectionResetError):
            peer.setblocking(False)
            async with asyncio.timeout(30):
                assert await asyncio.get_running_loop().sock_recv(peer, 1) == b""
