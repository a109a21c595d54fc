"""Renewing a stored sign-in, against a server that answers strangely."""

import sys
from pathlib import Path

import pytest
from aiohttp import web

from chatd.client import files
from chatd.client.api import Outage

PRINT_TOKEN = "from chatd.client.api import Server; print(Server(None).access_token(), end='')"


class Machine:
    """It is signed in to a mock, and the sign-in is due for renewal."""

    def __init__(self, shell):
        self.shell = shell
        self.file = Path(shell.home, ".config/chatd/sign-ins.json")
        self.asked = []
        self.answers = {
            "/chat/overview": (200, "{}"),
            "/oauth/token": (200, '{"access_token":"a2","refresh_token":"r2","expires_in":3600}'),
        }

    def sign_in(self, url):
        sign_in = {"client_id": "c", "access_token": "a1", "refresh_token": "r1", "fresh_until": 0}
        with files.editing(self.file) as stored:
            stored |= {"last": url, "servers": {url: sign_in}}

    async def answer(self, request):
        self.asked.append(request.path)
        status, body = self.answers[request.path]
        return web.Response(status=status, text=body)

    async def token(self):
        return await self.shell.ok(command=[sys.executable, "-c", PRINT_TOKEN])


@pytest.fixture
async def machine(chatd, aiohttp_server):
    machine, app = Machine(chatd), web.Application()
    app.router.add_route("*", "/{path:.*}", machine.answer)
    machine.sign_in(f"http://127.0.0.1:{(await aiohttp_server(app)).port}")
    return machine


async def test_a_token_that_is_due_is_renewed_once(machine):
    assert [await machine.token() for _ in range(2)] == ["a2", "a2"]
    assert machine.asked.count("/oauth/token") == 1


async def test_a_server_that_does_not_answer_gets_no_refresh_token(machine):
    machine.answers["/chat/overview"] = (503, '{"error":"unavailable"}')
    assert (await machine.token(), machine.asked) == ("a1", ["/chat/overview"])


@pytest.mark.parametrize(
    ("path", "status", "body"),
    [
        ("/chat/overview", 407, "<html>The proxy wants a password.</html>"),
        ("/chat/overview", 403, '{"error":"blocked"}'),
        ("/oauth/token", 200, "[" * 100_000),
        ("/oauth/token", 200, "{}"),
        ("/oauth/token", 200, '{"access_token":null,"refresh_token":null,"expires_in":1}'),
        ("/oauth/token", 500, '{"error":"internal_error"}'),
    ],
    ids=["a proxy's page", "a proxy's JSON", "nesting", "no tokens", "null tokens", "a bug"],
)
async def test_promise_11_a_strange_answer_costs_no_token(machine, path, status, body):
    before = machine.file.read_text()
    machine.answers[path] = (status, body)
    assert "Traceback" not in (await machine.shell("overview", "--json")).err
    assert (path in machine.asked, machine.file.read_text()) == (True, before)


async def test_a_sign_in_that_has_ended_is_named(machine):
    machine.answers["/chat/overview"] = (401, '{"error":"invalid_token"}')
    machine.answers["/oauth/token"] = (400, '{"error":"invalid_grant"}')
    assert "was revoked or has lapsed" in await machine.shell.fails("overview")


def test_a_lock_that_is_never_released_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LOCK_SECONDS", 0.1)
    file = tmp_path / "sign-ins.json"
    with files.editing(file), pytest.raises(Outage, match="another chatd"), files.editing(file):
        pytest.fail("it took a lock that was held")
