"""The reader behind a proxy, in a sandbox, and given what people really type."""

import asyncio
import base64
import json
import re
import sys

import pytest
from aiohttp import web

from chatd.client.api import choose_url
from chatd.errors import CommandError
from tests.support.web_proxy import WebProxy

# The real command, in a process whose connections fail as a sandbox makes them.
SANDBOXED = """
import errno, os, sys
from chatd.cli.main import main

def forbid(event, _):
    if event == "socket.connect":
        raise OSError(errno.EPERM, os.strerror(errno.EPERM))

sys.addaudithook(forbid)
main()
"""


@pytest.fixture
async def web_proxy(server, reader):
    async with WebProxy(server.port) as proxy:
        url = proxy.url.replace("//", "//me:p%40ss@")
        reader.env |= {"http_proxy": url, "https_proxy": url, "no_proxy": ""}
        yield proxy


@pytest.fixture
async def scripted(reader, aiohttp_server):
    """Points the reader at a server that gives these answers in turn, and notes each query."""

    async def start(*answers):
        asked = []

        async def answer(request):
            asked.append(dict(request.query))
            status, content = answers[len(asked) - 1]
            return web.json_response(content, status=status)

        app = web.Application()
        app.router.add_route("*", "/{path:.*}", answer)
        reader.env["CHATD_URL"] = str((await aiohttp_server(app)).make_url(""))
        return asked

    return start


async def test_the_proxy_is_used_but_not_for_loopback_or_no_proxy(reader, web_proxy, server):
    await reader.ok("send", "--url", "http://chat.test", "--session", "me", "hi")
    [request] = web_proxy.requests
    assert request.startswith("POST http://chat.test/chat ")
    assert f"Basic {base64.b64encode(b'me:p@ss').decode()}" in request

    # To the reader this is a name like any other, and the system resolves it to loopback.
    elsewhere = ["--url", f"http://127.1:{server.port}"]
    await reader.ok("read")
    await reader.ok("read", *elsewhere, no_proxy="example.test, 127.1")
    assert len(web_proxy.requests) == 1
    await reader.ok("read", *elsewhere)
    assert len(web_proxy.requests) == 2


async def test_a_proxy_that_refuses_the_tunnel_ends_a_wait_and_sees_no_token(reader, web_proxy):
    complaint = await reader.fails("wait", "--url", "https://chat.test")
    assert "https_proxy" in complaint
    assert "403" in complaint
    [request] = web_proxy.requests
    assert request.startswith("CONNECT chat.test:443 ")
    assert "Bearer" not in request
    for unusable in ("socks5://me:pw@127.0.0.1:1", "http:/127.0.0.1:1", "127.0.0.1:port"):
        complaint = await reader.fails("read", "--url=https://chat.test", https_proxy=unusable)
        assert "not an http:// proxy" in complaint


@pytest.mark.parametrize("command", [["wait"], ["watch", "--session", "me", "--", "true"]])
async def test_a_forbidden_connection_fails_at_once_and_names_the_sandbox(reader, command):
    assert "A sandbox" in await reader.fails(*command, command=[sys.executable, "-c", SANDBOXED])


async def test_a_fault_in_the_server_is_not_retried_but_an_outage_is(reader, scripted):
    asked = await scripted(
        (503, {"error": "too_slow", "message": "Try again."}),
        (500, {"error": "internal_error", "message": "A bug."}),
    )
    result = await reader("wait", "--after", 0)
    assert (result.status, len(asked)) == (1, 2)
    assert result.err.endswith("chatd: internal_error: A bug.\n")


async def test_search_goes_on_through_partial_scans_until_its_limit(reader, scripted):
    def scan(seqs, stopped_at):
        found = [{"seq": seq} for seq in seqs]
        return 200, {"messages": found, "has_more": True, "next_before_seq": stopped_at}

    asked = await scripted(scan([], 900), scan([800], 500), scan([7, 6], 6))
    assert (
        json.loads(await reader.ok("search", "x", "--limit", 3, "--json"))
        == scan([800, 7, 6], 6)[1]
    )
    assert [(query.get("before_seq"), query["limit"]) for query in asked] == [
        (None, "3"),
        ("900", "3"),
        ("500", "2"),
    ]


async def test_a_stray_byte_in_a_piped_log_is_replaced(reader, agent):
    await reader.ok("send", "--session", "ci", "-", stdin=b"caf\xe9 ok")
    await reader.ok("send", "--session", "ci", "caf\udce9 ok")
    assert [message["body"] for message in await agent.history()] == ["caf\ufffd ok"] * 2


async def test_a_token_may_be_pasted_with_its_scheme(reader, agent):
    assert await reader.ok("read", CHATD_TOKEN=f" Bearer {agent.token}\r\n")
    assert "token alone" in await reader.fails("read", CHATD_TOKEN=f"Authorization: {agent.token}")


async def test_an_endless_number_of_seconds_is_refused(reader):
    results = await asyncio.gather(
        reader("wait", "--timeout", "nan"),
        reader("claim", "--session", "me", "key", "--timeout", "inf"),
        reader("watch", "--session", "me", "--remind-after", "nan", "true"),
    )
    for result in results:
        assert (result.status, "is not a number of seconds" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "typed"),
    [
        (["read", "--after", 9], "--after is above"),
        (["wait", "--after", -1], "--after must"),
        (["read", "--exclude-topic", "#x"], "--exclude-topic"),
        (["search", "--limit", 0], "--limit must"),
        (["send", "--session", " ", "hi"], "--session "),
        (["send", "--session", "me", "--reply-to", 9, "hi"], "--reply-to"),
        (["claim", "--session", "me", "--hold", 0, "key"], "--hold must"),
    ],
)
async def test_an_error_names_the_flag_as_it_was_typed(reader, arguments, typed):
    message = (await reader.fails(*arguments)).split(": ", 2)[2]
    assert typed in message
    assert not re.search("[a-z]_[a-z]", message)


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("HTTPS://Chat.Example:443/mcp/", "https://chat.example"),
        ("http://[0:0::1]:8737/sse", "http://[::1]:8737"),
        ("https://bücher.example", "https://xn--bcher-kva.example"),
    ],
)
def test_a_url_is_spelled_as_stored_sign_ins_have_it(typed, stored):
    assert choose_url(typed) == stored


@pytest.mark.parametrize(
    "typed", ["localhost:8737", "http://", "http://a b", "http://a:x", "http://a/b", "http://["]
)
def test_what_is_no_servers_url_is_refused(typed):
    with pytest.raises(CommandError, match="not a server's URL"):
        choose_url(typed)
