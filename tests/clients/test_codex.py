"""What is particular to Codex, whose terminals share a daemon and are woken through its queue."""

import asyncio
import json

import pytest

from tests.clients.machine import CHATD
from tests.clients.programs import Codex
from tests.support.hooks import KEEPER
from tests.support.processes import eventually, finish
from tests.support.web_proxy import WebProxy


async def test_without_its_daemon_it_is_offline_after_escape_until_its_next_prompt(
    connect, machine, agent
):
    await connect(Codex)
    client = await machine.terminal(Codex, "--no-daemon")
    await client.prompt()
    await client.interrupt()
    await agent.until_state("shop", "offline")
    await agent.send(to=["shop"])
    request = await client.work(await client.prompt("Go on."))
    assert "chatd: you have 1 unread message." in request.text


async def test_two_terminals_in_a_folder_are_two_sessions(connect, machine, agent):
    await connect(Codex)
    first = await machine.terminal(Codex)
    (await first.prompt("I am the first.")).say()
    second = await machine.terminal(Codex)
    (await second.prompt("I am the second.")).say()
    await agent.until_state("shop-2", "idle")
    await agent.send(to=["shop-2"])
    request = await second.request()
    assert "I am the second." in request.whole_text
    assert "unread message" in request.text
    request.say()

    await machine.run("codex", "app-server", "daemon", "stop")
    await eventually(lambda: not machine.hooks())


@pytest.mark.parametrize("was_prompted", [True, False])
async def test_a_restarted_daemon_gives_no_name_to_a_closed_terminals_thread(
    connect, machine, agent, was_prompted
):
    await connect(Codex)
    client = await machine.terminal(Codex)
    if was_prompted:
        (await client.prompt("I am closed.")).say("Farewell.")
        await client.shows("Farewell.")
    await agent.until_state("shop", "idle")
    await client.close()
    await agent.until_closed("shop")
    await machine.run("codex", "app-server", "daemon", "restart")
    await asyncio.sleep(5)

    client = await machine.terminal(Codex)
    request = await client.prompt("I am open.")
    assert "other agents is shop." in request.whole_text
    request.say("Hello.")
    await client.shows("Hello.")

    # The thread of a terminal that is open comes back.
    [keeper] = machine.hooks(KEEPER)
    await machine.run("codex", "app-server", "daemon", "restart")
    await eventually(lambda: machine.hooks(KEEPER) not in ([], [keeper]))
    await agent.until_state("shop", "idle")
    await agent.send(to=["shop"])
    assert "I am open." in (await client.request()).whole_text


async def test_without_its_daemon_a_terminal_has_its_own_variables(connect, machine, agent):
    await connect(Codex)
    (await (await machine.terminal(Codex, CHATD_SESSION="first")).prompt()).say()
    second = await machine.terminal(Codex, "--no-daemon", CHATD_SESSION="second")
    (await second.prompt()).say()
    await agent.until_state("second", "idle")
    await agent.send(to=["second"])
    assert "unread message" in (await second.request()).text


async def test_doctor_knows_whether_the_hooks_are_trusted(connect, machine):
    await connect(Codex)
    result = await finish(await machine.start(CHATD, "doctor"))
    assert result.status == 1
    assert "FAIL  Codex: it has not been told to trust" in result.out
    await (await machine.terminal(Codex)).prompt()
    assert "ok    Codex: its tools and hooks are connected" in await machine.run(CHATD, "doctor")


async def test_promise_11_the_users_own_hook_runs_on_after_a_disconnect(connect, machine):
    await connect(Codex)
    file, log = machine.home / ".codex/hooks.json", machine.home / "guard.log"
    content = json.loads(file.read_text())
    guard = {"type": "command", "command": f"cat >>{log}"}
    content["hooks"]["UserPromptSubmit"].append({"hooks": [guard]})
    file.write_text(json.dumps(content))
    await (await machine.terminal(Codex)).prompt("Before.")
    await machine.run(CHATD, "disconnect")
    run = await machine.headless(Codex, "After.")
    await run.request()
    assert "Before." in log.read_text()
    assert "After." in log.read_text()


async def test_it_reaches_the_server_through_a_proxy(connect, machine, agent, server):
    async with WebProxy(server.port) as proxy:
        machine.env |= {"http_proxy": proxy.url, "no_proxy": "127.0.0.1"}
        await connect(Codex, url="http://chat.test")
        client = await machine.headless(Codex)
        request = await client.chat(await client.request(), "chat_overview")
        assert "latest_seq" in request.text
