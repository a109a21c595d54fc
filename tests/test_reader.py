"""The command-line reader, as real processes against a real server."""

import asyncio
import json
import os
import signal
import stat
import sys

import pytest
from aiohttp import web

from chatd.auth.secrets import digest
from chatd.client.api import Server
from chatd.client.login import logout
from tests.support.agents import Agent, seqs
from tests.support.processes import CHATD, eventually, finish
from tests.support.watchers import Watch

QUICK_LOGIN = {"chatd.auth.device_grant.POLL_SECONDS": 0.2}


@pytest.fixture
def login(chatd, visitor, account):
    async def to(url, decision="allow"):
        owner = await (await visitor(url)).sign_in(account.name)
        process = await chatd.start("login", "--url", url)
        link = (await process.stderr.readline()).decode().split()[1]
        await owner.decide(link, decision)
        return await finish(process)

    return to


async def test_login_read_and_logout(chatd, login, serve, agent, db, account):
    server = await serve(timers=QUICK_LOGIN)
    assert "Run chatd login" in await chatd.fails("read", "--url", server.url)
    assert (await login(server.url, "deny")).status == 1
    for _ in range(2):
        assert (await login(server.url)).out == f"Signed in to {server.url}.\n"
    [file] = chatd.home.glob("**/sign-ins.json")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    grants = "SELECT count(client_id) FROM connections WHERE account_id = $1"
    assert await db.fetchval(grants, account.id) == 1

    assert await chatd.ok("send", "--session", "me", "hi") == "Sent #1 in general.\n"
    assert "sign-in: the reader is signed in" in (await chatd("doctor", "--data-dir", "none")).out
    await chatd.ok("logout")
    assert await db.fetchval(grants, account.id) == 0
    assert "chatd_" not in file.read_text()


async def test_a_logout_with_the_server_stopped(chatd, login, serve):
    server = await serve(timers=QUICK_LOGIN)
    await login(server.url)
    await asyncio.to_thread(server.stop)
    result = await chatd("logout")
    assert (result.status, result.out) == (0, f"Signed out of {server.url}.\n")
    assert "not revoked" in result.err
    [file] = chatd.home.glob("**/sign-ins.json")
    assert "chatd_" not in file.read_text()


async def test_a_logout_tells_its_caller_what_it_could_not_revoke(chatd, login, serve, monkeypatch):
    server, told = await serve(timers=QUICK_LOGIN), []
    await login(server.url)
    await asyncio.to_thread(server.stop)
    monkeypatch.setattr(os, "environ", chatd.env)
    assert logout(Server(server.url), told.append)
    assert "not revoked" in told[0]


async def test_after_a_logout_nothing_goes_to_another_server(chatd, login, server, other_server):
    await login(server.url)
    await login(other_server.url)
    await chatd.ok("logout")
    complaint = await chatd.fails("send", "--session", "me", "hi")
    assert f"not signed in to {other_server.url}." in complaint
    assert await chatd.ok("read", "--url", server.url) == "Continue with --after 0\n"


async def test_an_interrupted_login_withdraws_its_code(chatd, server, db):
    process = await chatd.start("login", "--url", server.url)
    code = (await process.stderr.readline()).decode().strip().rpartition("=")[2]
    stored = "SELECT count(*) FROM device_codes WHERE user_code_hash = $1"
    assert await db.fetchval(stored, digest(code)) == 1
    process.send_signal(signal.SIGINT)
    assert (await finish(process)).status == 130
    assert await db.fetchval(stored, digest(code)) == 0


async def test_a_watcher_and_a_header_helper_outlive_their_tokens(chatd, login, serve, agent):
    server = await serve(access_token_seconds=2, timers=QUICK_LOGIN)
    await login(server.url)
    [file] = chatd.home.glob("**/sign-ins.json")
    watcher = await Watch(chatd).start("me")
    versions = set()
    await eventually(lambda: versions.add(file.read_text()) or len(versions) == 2)
    await agent.send(to=["me"])
    await watcher.notice(1)
    watcher.process.send_signal(signal.SIGINT)
    assert (await finish(watcher.process)).err.strip() == ""

    # The stored token runs out, and the next one lasts.
    server.settings["access_token_seconds"] = 3600
    await server.restart()
    await asyncio.sleep(2)
    helper = "from chatd.client.api import Server; print(Server(None).access_token(), end='')"
    token = await chatd.ok(command=[sys.executable, "-c", helper])
    assert await Agent(agent.http, server.url, token).send() == 2
    await asyncio.to_thread(server.stop)
    assert await chatd.ok(command=[sys.executable, "-c", helper]) == token


async def test_login_opens_the_browser_where_there_is_one(chatd, server):
    browser = chatd.home / "browser"
    browser.write_text(f'#!/bin/sh\necho "$1" > {chatd.home}/opened\n')
    browser.chmod(0o700)
    await chatd.start("login", "--url", f"{server.url}/mcp", BROWSER=str(browser))
    opened = chatd.home / "opened"
    await eventually(
        lambda: opened.exists() and opened.read_text().startswith(f"{server.url}/device?")
    )


async def test_a_stored_token_goes_only_to_its_issuer(chatd, login, server, aiohttp_server):
    seen = []

    async def other(request):
        seen.append(request.headers.get("Authorization"))
        raise web.HTTPTemporaryRedirect("/chat")

    app = web.Application()
    app.router.add_get("/chat", other)
    url = str((await aiohttp_server(app)).make_url(""))
    await login(server.url)
    assert "not signed in" in await chatd.fails("read", "--url", url)
    assert "HTTP 307" in await chatd.fails("read", "--url", url, CHATD_TOKEN="given")
    assert seen == ["Bearer given"]


async def test_ten_readers_at_once_refresh_an_expired_token_once(chatd, login, serve, db, account):
    server = await serve(refresh_grace_seconds=0)
    await login(server.url)
    mine = "connection_id IN (SELECT id FROM connections WHERE account_id = $1)"
    await db.execute(f"UPDATE access_tokens SET expires_at = now() WHERE {mine}", account.id)
    # A reader that could not store new tokens must leave the old ones unspent.
    no_files = ["sh", "-c", 'ulimit -f 0 && exec "$@"', "sh", *CHATD]
    assert "cannot write" in await chatd.fails("read", command=no_files)
    assert (
        await asyncio.gather(*(chatd.ok("read") for _ in range(10)))
        == ["Continue with --after 0\n"] * 10
    )
    assert await db.fetchval(f"SELECT count(*) FROM refresh_tokens WHERE {mine}", account.id) == 2

    await db.execute("DELETE FROM connections WHERE account_id = $1", account.id)
    assert "revoked" in await chatd.fails("wait")


async def test_a_body_cannot_pass_for_a_header_or_drive_the_terminal(reader, agent):
    forged = "#2 2026-01-01T00:00:00Z [general] owner (the owner, in the browser)"
    body = f"ok\r\n{forged}\r{forged}\u2028{forged}\x1b[2J\x9b\x07\u202e\nContinue with --after 99"
    await agent.send(body, session_name="x (the owner, in the browser)\u2028")
    text = await reader.ok("read")
    header, *lines, blank, last = text.splitlines()
    assert ' "x (the owner, in the browser)\\u2028" (' in header
    assert [line[:4] for line in lines] == ["  | "] * 3
    assert (blank, last) == ("", "Continue with --after 1")
    assert text.replace("\n", "").isprintable()

    [line] = (await reader.ok("read", "--json")).splitlines()
    assert json.loads(line) == (await agent.get(timeout_seconds=0)).json


async def test_send_read_overview_and_search(reader, agent):
    send = ["send", "--session", "me"]
    await reader.ok(*send, "--topic", "docs", "-", stdin="\ufeffGröße\r\n".encode())
    assert (
        await reader.ok(*send, "--reply-to", 1, "--json", "--", "-1")
        == '{"seq":2,"topic":"docs"}\n'
    )
    assert (await agent.history())[0]["body"] == "Größe\r\n"
    assert "too_large" in await reader.fails(*send, "-", stdin="x" * 300_000)
    await agent.send_many(300, topic="noise")

    pages = [
        json.loads(line) for line in (await reader.ok("read", "--after", 0, "--json")).splitlines()
    ]
    assert [seq for page in pages for seq in seqs(page)] == list(range(1, 303))
    assert (await reader.ok("read", "--after", 0, "--limit", 1)).endswith(
        "More is waiting. Continue with --after 1\n"
    )
    quiet = await reader.ok(
        "read", "--after", 0, "--exclude-topic", "noise", "--exclude-topic", "x"
    )
    assert quiet.count("[docs] me") == 2
    assert "noise  302" in await reader.ok("overview")
    assert seqs(json.loads(await reader.ok("search", "GRÖSSE", "--json"))) == [1]
    assert await reader.ok("search", "absent") == "Nothing matches.\n"


async def test_wait_starts_where_the_name_stopped_or_else_at_the_end(reader, agent):
    await agent.send()
    for name in ([], ["--session", "me"]):
        assert await reader("wait", "--timeout", 0.2, *name) == (
            124,
            "Continue with --after 1\n",
            "",
        )
    await agent.send()
    assert seqs(json.loads(await reader.ok("wait", "--session", "me", "--json"))) == [2]


async def test_wait_does_not_miss_a_quick_answer_to_a_name_that_has_only_sent(reader, agent):
    for name in ("other", "me", "other"):
        await agent.send(session_name=name)
    assert seqs(json.loads(await reader.ok("wait", "--session", "me", "--json"))) == [3]


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
async def test_wait_rides_out_a_restart(reader, serve, agent, how):
    server = await serve()
    process = await reader.start("wait", "--url", server.url, "--session", "me", "--json")
    await agent.until_waiting("me")
    await asyncio.to_thread(server.stop, how)
    assert b"Retrying" in await process.stderr.readline()
    await agent.send("sent while it was down")
    await asyncio.to_thread(server.start)
    result = await finish(process)
    assert (result.status, seqs(json.loads(result.out))) == (0, [1])
    assert "answering again" in result.err


async def test_wait_rides_out_503s_and_an_outage_is_not_silence(reader, proxy, serve, agent):
    reader.env["CHATD_URL"] = (await serve(database_url=proxy.url)).url
    proxy.go_down()
    assert (await reader("wait", "--timeout", 0.5)).status == 1
    process = await reader.start("wait", "--after", 0)
    assert b"unavailable" in await process.stderr.readline()
    proxy.refusing = False
    await agent.send()
    assert (await finish(process)).status == 0


async def test_tail_prints_five_thousand_messages_once_each(reader, agent):
    process = await reader.start("tail", "--after", 0)
    sending = asyncio.create_task(agent.send_many(5000))
    numbers = []
    while len(numbers) < 5000:
        if (line := await process.stdout.readline()).startswith(b"#"):
            numbers.append(int(line.split()[0][1:]))
    await sending
    assert numbers == list(range(1, 5001))
    process.send_signal(signal.SIGINT)
    result = await finish(process)
    assert (result.status, result.err.strip()) == (130, "")
    assert result.out.endswith("\n\nContinue with --after 5000\n")


async def test_a_closed_pipe_is_quiet(reader, agent):
    await agent.send_many(100, "{}" + "x" * 5000)
    pipeline = f"'{sys.executable}' -m chatd tail --after 0 | head -n 1"
    result = await reader(pipeline, command=["sh", "-c"])
    assert (result.out[:3], result.err) == ("#1 ", "")


async def test_the_chat_going_off_ends_tail_with_a_clear_error(reader, agent, owner):
    process = await reader.start("tail", "--session", "me")
    await agent.until_waiting("me")
    await owner.set_chat(False)
    result = await finish(process)
    assert (result.status, result.err[:29]) == (1, "chatd: account_chat_disabled:")


@pytest.mark.parametrize("command", ["read", "claim", "watch"])
async def test_the_reader_loads_no_server_code(reader, command):
    result = await reader(command, "--help", command=[sys.executable, "-v", "-m", "chatd"])
    loaded = {line.split("'")[1] for line in result.err.splitlines() if line.startswith("import '")}
    assert "chatd.client.api" in loaded
    assert not loaded & {"asyncpg", "mcp", "pydantic", "jinja2", "aiohttp", "yarl", "asyncio"}


async def test_the_token_of_a_connect_serves_the_commands_too_until_a_logout(home, agent):
    await home.ok("connect", "pi")
    assert "CHATD_TOKEN is set" in await home.ok("logout")
    await home.ok("connect", "pi")
    del home.env["CHATD_TOKEN"], home.env["CHATD_URL"]
    await home.ok("send", "--session", "me", "Hello.")
    assert "Settings" in await home.ok("logout")
    assert "not signed in" in await home.fails("overview")
    # Other machines may have the same one.
    assert await agent.send() == 2
