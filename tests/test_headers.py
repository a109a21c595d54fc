"""The headers helper prints the stored token without waiting for whatever holds up a renewal.

Each obstacle stays until the helper has ended, and the renewal must still come about afterwards.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

import pytest
from aiohttp import web

from chatd.client import files
from chatd.client.api import Outage
from tests.support.processes import CHATD, eventually, finish

# As Codex starts it: in a process group of its own, which it ends afterwards.
IN_A_GROUP = (
    sys.executable,
    "-c",
    "import os, sys; os.setsid(); os.execv(sys.argv[1], sys.argv[1:])",
)
# Every Python that finds this file looks up no host until the file is gone.
STALLED_DNS = """
import os, sys, time

def stall(event, _):
    while event == "socket.getaddrinfo" and os.path.exists(__file__):
        time.sleep(0.05)

sys.addaudithook(stall)
"""


class Machine:
    """Codex is connected to a mock, by a sign-in that is due for renewal."""

    def __init__(self, shell):
        self.shell = shell
        self.asked = []
        self.stalled = None
        self.answers = {
            "/chat/overview": (200, "{}"),
            "/oauth/token": (200, '{"access_token":"a2","refresh_token":"r2","expires_in":3600}'),
        }

    async def connect(self, url):
        self.url = url
        self.file = Path(self.shell.home, ".config/chatd/sign-ins.json")
        self.sign_in()
        await self.shell.ok("connect", "codex")
        self.sign_in()
        self.asked.clear()

    def sign_in(self, fresh_until=0):
        sign_in = {"client_id": "c", "access_token": "a1", "refresh_token": "r1"}
        sign_in["fresh_until"] = fresh_until
        with files.editing(self.file) as stored:
            stored |= {"last": self.url, "servers": {self.url: sign_in}}

    async def answer(self, request):
        self.asked.append(request.path)
        status, body = self.answers[request.path]
        while self.stalled == request.path == "/chat/overview":
            await asyncio.sleep(0.1)
        response = web.StreamResponse(status=status)
        await response.prepare(request)
        # White space keeps the connection alive, so no limit on silence ends the stall.
        while self.stalled == request.path:
            await response.write(b" ")
            await asyncio.sleep(0.1)
        await response.write_eof(body.encode())
        return response

    async def token(self, **variables):
        command = [*IN_A_GROUP, *CHATD]
        arguments = ["hook", "codex", "headers", self.url]
        process = await self.shell.start(*arguments, command=command, **variables)
        result = await asyncio.wait_for(finish(process), 30)
        assert (result.status, result.err) == (0, "")
        with pytest.raises(ProcessLookupError):
            os.killpg(process.pid, 0)
        return json.loads(result.out)["Authorization"].removeprefix("Bearer ")

    async def renews_once(self):
        await eventually(lambda: '"r2"' in self.file.read_text())
        assert await self.token() == "a2"
        assert self.asked.count("/oauth/token") == 1


@pytest.fixture
async def machine(chatd, aiohttp_server):
    machine, app = Machine(chatd), web.Application()
    app.router.add_route("*", "/{path:.*}", machine.answer)
    await machine.connect(f"http://127.0.0.1:{(await aiohttp_server(app)).port}")
    yield machine
    machine.stalled = None


@pytest.fixture
def patient(machine):
    """For a test of what the check finds, which a busy machine must not cut short."""
    timers = json.dumps({"chatd.agents.headers.PATIENCE_SECONDS": 60})
    script = Path(__file__).with_name("support") / "timers.py"
    return {
        "command": [sys.executable, "-P", script, timers, "hook", "codex", "headers", machine.url]
    }


async def test_a_token_that_is_due_is_renewed_first(machine, patient):
    assert json.loads(await machine.shell.ok(**patient)) == {"Authorization": "Bearer a2"}


async def test_a_token_that_is_not_due_is_not_waited_for_as_long(machine, patient):
    machine.sign_in(fresh_until=2**40)
    machine.answers["/chat/overview"] = (401, '{"error":"invalid_token"}')
    with files.editing(machine.file):
        printed = await asyncio.wait_for(machine.shell.ok(**patient), 30)
    assert json.loads(printed) == {"Authorization": "Bearer a1"}
    await eventually(lambda: '"r2"' in machine.file.read_text())


async def test_any_call_renews_a_token_that_is_due_since_codexs_helper_has_no_proxy(machine):
    await machine.shell.ok("overview", "--json")
    assert '"r2"' in machine.file.read_text()


async def test_promise_11_a_stalled_server_gets_no_refresh_token_and_holds_up_nothing(machine):
    machine.stalled = "/chat/overview"
    assert await machine.token() == "a1"
    await eventually(lambda: machine.asked)
    assert machine.asked == ["/chat/overview"]
    machine.stalled = None
    await machine.renews_once()


async def test_promise_11_a_renewal_that_outlasts_the_helper_is_stored(machine):
    machine.stalled = "/oauth/token"
    assert await asyncio.gather(machine.token(), machine.token()) == ["a1", "a1"]
    machine.stalled = None
    await machine.renews_once()


async def test_promise_11_a_held_lock_holds_up_nothing(machine):
    with files.editing(machine.file):
        assert await machine.token() == "a1"
    await machine.renews_once()


async def test_promise_11_stalled_dns_holds_up_nothing(machine, tmp_path):
    (stall := tmp_path / "sitecustomize.py").write_text(STALLED_DNS)
    try:
        assert await machine.token(PYTHONPATH=str(tmp_path)) == "a1"
    finally:
        stall.unlink()
    await machine.renews_once()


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
async def test_promise_11_a_strange_answer_costs_no_token(machine, patient, path, status, body):
    before = machine.file.read_text()
    machine.answers[path] = (status, body)
    assert json.loads(await machine.shell.ok(**patient)) == {"Authorization": "Bearer a1"}
    assert (path in machine.asked, machine.file.read_text()) == (True, before)


async def test_a_sign_in_that_has_ended_is_named(machine, patient):
    machine.answers["/chat/overview"] = (401, '{"error":"invalid_token"}')
    machine.answers["/oauth/token"] = (400, '{"error":"invalid_grant"}')
    assert "was revoked or has lapsed" in await machine.shell.fails(**patient)


def test_a_lock_that_is_never_released_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LOCK_SECONDS", 0.1)
    file = tmp_path / "sign-ins.json"
    with files.editing(file), pytest.raises(Outage, match="another chatd"), files.editing(file):
        pytest.fail("it took a lock that was held")
