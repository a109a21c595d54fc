"""Each client that can be woken is, before its first prompt, and no wake does more than that."""

import asyncio
import json

import pytest
from websockets.sync.client import unix_connect

from chatd.agents import codex_scout
from chatd.agents.clients.codex_daemon import Daemon
from chatd.client.waking import News, notice
from tests.clients.programs import (
    WAKEABLE,
    Claude,
    Codex,
    Copilot,
    OpenCode,
    OpenCode2,
    Qwen,
    each,
    write,
)
from tests.support.processes import eventually


async def wake(client, agent, name="shop"):
    await agent.until_state(name, "idle")
    await agent.send("Are you there?", to=name)
    request = await client.request()
    assert "1 unread message" in request.text or request.page()[0]["body"] == "Are you there?"
    await agent.until_state(name, "working")
    return await client.chat(request, "read_messages", session_name=name, for_me=True)


async def stays_asleep(client, agent):
    await agent.until_state("shop", "offline")
    await agent.send(to="shop")
    await asyncio.sleep(2)
    assert client.model.requests.empty()


@each(WAKEABLE)
async def test_it_is_woken_before_any_prompt_with_a_draft_and_after_resume(
    program, connect, machine, agent
):
    await connect(program)
    client = await machine.terminal(program)
    request = await wake(client, agent)
    assert "with other agents is shop." in request.whole_text
    request.say("The first answer.")
    await client.shows("The first answer.")

    await client.press("-l", "half a thought")
    await client.shows("half a thought")
    request = await wake(client, agent)
    request.say("The second answer.")
    await client.shows("(?s)The second answer.*half a thought")
    assert "half a thought" not in request.whole_text
    await agent.until_state("shop", "idle")
    await client.close()
    await agent.until_state("shop", "ended")

    client = await machine.terminal(program, *program.resume)
    assert "The second answer." in (await wake(client, agent)).whole_text


@each(WAKEABLE)
async def test_it_is_woken_after_escape(program, connect, machine, agent):
    await connect(program)
    client = await machine.terminal(program)
    await client.work(await client.prompt())
    await agent.until_state("shop", "working")
    await client.interrupt()
    await wake(client, agent)


@each(WAKEABLE)
async def test_wakes_alone_pause_it(program, connect, machine, agent):
    await connect(program, flags=("--max-wakes-per-hour", 2))
    client = await machine.terminal(program)
    for _ in range(2):
        (await wake(client, agent)).say()
    await agent.until_state("shop", "blocked")
    assert (await agent.session("shop"))["reason"] == "paused"


async def test_codex_is_woken_in_a_second_terminal_and_stays_in_plan_mode(connect, machine, agent):
    await connect(Codex)
    await machine.terminal(Codex)
    await agent.until_state("shop", "idle")
    second = await machine.terminal(Codex)
    await second.type("/plan")
    await second.shows("Plan mode")
    request = await wake(second, agent, "shop-2")
    assert "request_user_input" in str(request.body["tools"])
    request.say()

    await machine.run("codex", "app-server", "daemon", "stop")
    await eventually(lambda: not [p for p in machine.processes() if "python" in p.info["name"]])


@each([Codex, OpenCode, OpenCode2])
async def test_after_new_the_conversation_on_screen_is_woken_under_the_same_name(
    program, connect, machine, agent
):
    await connect(program)
    clients = {}
    for name in ("shop", "shop-2"):
        clients[name] = client = await machine.terminal(program)
        (await wake(client, agent, name)).say(f"I am {name}.")
        await client.shows(f"I am {name}.")
        await agent.until_state(name, "idle")

    client = clients["shop"]
    async with machine.switching():
        await client.type("/new")
    request = await wake(client, agent)
    assert "I am shop" not in request.whole_text
    assert "with other agents is shop." in request.whole_text
    request.say("On screen.")
    await client.shows("On screen.")
    assert "I am shop-2." in (await wake(clients["shop-2"], agent, "shop-2")).whole_text
    assert not await agent.session("shop-3")


@each([Codex, OpenCode2])
async def test_terminals_that_share_a_server_have_their_own_variables(
    program, connect, machine, agent
):
    await connect(program)
    first = await machine.terminal(program, CHATD_SESSION="first")
    (await wake(first, agent, "first")).say()
    second = await machine.terminal(program, CHATD_SESSION="second")
    (await wake(second, agent, "second")).say("The answer.")
    await second.shows("The answer.")
    await first.close()
    await agent.until_state("first", "ended")

    outside = await machine.terminal(program, CHATD_HOOK="off")
    assert "with other agents" not in (await outside.prompt()).whole_text
    run = await machine.headless(program, CHATD_SESSION="bot")
    assert "with other agents is bot." in (await run.request()).whole_text
    plain = await machine.terminal(program, folder="api")
    assert "with other agents is api." in (await wake(plain, agent, "api")).whole_text
    assert not await agent.session("shop")


@each([Codex, OpenCode2])
async def test_a_terminal_hears_although_the_one_that_started_its_server_stays_out(
    program, connect, machine, agent
):
    await connect(program)
    await (await machine.terminal(program, folder="api", CHATD_HOOK="off")).prompt()
    await wake(await machine.terminal(program), agent)
    assert not await agent.session("api")


@each([Codex, OpenCode2])
async def test_a_turn_that_outlasts_its_terminal_does_not_bring_the_session_back(
    program, connect, machine, agent
):
    await connect(program)
    client = await machine.terminal(program)
    request = await wake(client, agent)
    await client.close()
    await agent.until_state("shop", "ended")
    request.say()
    await asyncio.sleep(3)
    assert not machine.hooks()


async def test_runs_of_opencode_2_that_start_together_have_their_own_names(connect, machine):
    await connect(OpenCode2)
    names = ("first", "second")
    runs = [await machine.headless(OpenCode2, f'Be the "{n}".', CHATD_SESSION=n) for n in names]
    for run in runs:
        text = (await run.request()).whole_text
        [name] = [name for name in names if f'Be the \\"{name}' in text]
        assert f"with other agents is {name}." in text


async def test_a_new_thread_of_codex_gets_a_message_that_comes_before_it_is_announced(
    connect, machine, agent
):
    await connect(Codex)
    client = await machine.terminal(Codex)
    (await client.prompt()).say("The first answer.")
    await client.shows("The first answer.")
    await agent.until_state("shop", "idle")
    await eventually(lambda: len(machine.hooks(codex_scout.__name__)) == 1)
    [scout] = machine.hooks(codex_scout.__name__)
    scout.suspend()
    address = json.loads(await machine.run("codex", "app-server", "daemon", "version"))
    with unix_connect(address["socketPath"], compression=None) as connection:
        daemon = Daemon(connection)
        before = daemon.loaded()
        await client.clear("The first answer.")
        await eventually(lambda: any(map(daemon.users_thread, daemon.loaded() - before)))
    await agent.send(to=["shop"])
    await agent.until_state("shop", "offline")
    scout.resume()
    assert "The first answer." not in (await client.request()).whole_text


async def test_a_wake_that_lands_in_a_hidden_thread_of_codex_draws_no_more_there(
    connect, machine, agent
):
    await connect(Codex)
    client = await machine.terminal(Codex)
    (await client.prompt()).say("The first answer.")
    await client.shows("The first answer.")
    async with machine.switching():
        await client.clear("The first answer.")
    [first] = machine.home.glob(".codex/sessions/**/*.jsonl")
    await machine.run(
        "codex", "queue", "--thread", first.stem[-36:], "--message", notice(News(1, 0))
    )
    (await client.request()).say()
    await asyncio.sleep(1)
    assert "The first answer." not in (await wake(client, agent)).whole_text


@each([OpenCode, OpenCode2])
async def test_a_turn_that_goes_on_out_of_sight_is_told_nothing(program, connect, machine, agent):
    await connect(program)
    client = await machine.terminal(program)
    hidden = await client.work(await client.prompt("The first task."))
    async with machine.switching():
        await client.type("/new")
    await agent.until_state("shop", "idle")
    await client.press("-l", "half a thought")
    await stays_asleep(client, agent)
    hidden = await client.work(hidden)
    assert "chatd:" not in hidden.text
    await client.chat(hidden, "read_messages", session_name="shop", for_me=True)
    await client.press("C-u")
    request = await client.request()
    assert "1 unread message" in request.text
    assert "The first task." not in request.whole_text


async def test_opencode_2_is_woken_with_the_agent_that_its_user_chose(connect, machine, agent):
    await connect(OpenCode2)
    client = await machine.terminal(OpenCode2)
    await agent.until_state("shop", "idle")
    await client.press("BTab")
    await client.shows("Plan · ")
    await stays_asleep(client, agent)
    (await client.chat(await client.prompt(), "read_messages", session_name="shop")).say()
    await agent.until_state("shop", "idle")
    async with machine.switching():
        await client.type("/new")
    request = await wake(client, agent)
    assert "You are in Plan mode" in request.whole_text
    request.say()

    await agent.until_state("shop", "idle")
    await client.type("/agents")
    await client.shows("Select agent")
    await stays_asleep(client, agent)


async def test_opencode_2_is_woken_after_a_restart_of_its_server(connect, machine, agent):
    await connect(OpenCode2)
    client = await machine.terminal(OpenCode2)
    (await wake(client, agent)).say("The first answer.")
    await client.shows("The first answer.")
    await machine.run("opencode", "service", "restart")
    await asyncio.sleep(5)
    assert "The first answer." in (await wake(client, agent)).whole_text


async def test_codex_is_woken_in_the_thread_that_it_goes_back_to(connect, machine, agent):
    await connect(Codex)
    client = await machine.terminal(Codex)
    (await client.prompt()).say("The first answer.")
    await client.shows("The first answer.")
    async with machine.switching():
        await client.clear("The first answer.")
    [first] = machine.home.glob(".codex/sessions/**/*.jsonl")
    async with machine.switching():
        await client.type(f"/resume {first.stem[-36:]}")
    assert "The first answer." in (await wake(client, agent)).whole_text


async def test_codex_joins_no_sooner_than_its_hooks_are_trusted(connect, machine, agent):
    await connect(Codex)
    machine.asks_for_trust = False
    client = await machine.terminal(Codex)
    await client.shows("Trust all and continue")
    await asyncio.sleep(3)
    assert not await agent.session("shop")
    await client.trust_hooks()
    await wake(client, agent)


async def test_opencode_in_plan_mode_is_never_woken_as_build(connect, machine, agent):
    await connect(OpenCode)
    client = await machine.terminal(OpenCode, "--agent", "plan")
    request = await wake(client, agent)
    assert "Plan Mode" in request.whole_text
    request.say()
    await agent.until_state("shop", "idle")
    await client.close()
    await agent.until_state("shop", "ended")

    client = await machine.terminal(OpenCode)
    await agent.until_state("shop", "idle")
    await client.press("Tab")
    await stays_asleep(client, agent)
    (await client.chat(await client.prompt(), "read_messages", session_name="shop")).say()
    await agent.until_state("shop", "idle")
    await client.press("Tab")
    await stays_asleep(client, agent)

    (await client.chat(await client.prompt(), "read_messages", session_name="shop")).say()
    await agent.until_state("shop", "idle")
    await client.type("/agents")
    await client.shows("Select agent")
    await asyncio.sleep(1)
    await client.press("Down", "Enter")
    await stays_asleep(client, agent)


@each([OpenCode, OpenCode2])
async def test_opencode_keeps_the_server_off_where_the_user_has_disabled_it(
    program, connect, machine
):
    await connect(program)
    off = {"type": "local", "command": ["chatd"]} if program is OpenCode2 else {}
    write(machine.home / "shop/opencode.json", {"mcp": {"chatd": off | {"enabled": False}}})
    client = await machine.terminal(program)
    tools = str((await client.prompt()).body["tools"])
    assert "webfetch" in tools
    assert "chatd_" not in tools


@each([OpenCode, OpenCode2])
async def test_opencode_asks_where_its_user_has_a_rule_for_chatd(program, connect, machine, agent):
    await connect(program)
    write(machine.home / "shop/opencode.json", {"permission": {"chatd_*": "ask"}})
    client = await machine.terminal(program)
    (await client.prompt()).call("chatd_chat_overview")
    await client.shows("Allow once")


async def test_copilot_is_idle_only_while_its_extension_runs(connect, machine, agent):
    await connect(Copilot)
    client = await machine.terminal(Copilot)
    await agent.until_state("shop", "idle")
    [extension] = [p for p in machine.processes() if "extension" in str(p.info["cmdline"])]
    extension.kill()
    await agent.until_state("shop", "offline")
    await client.close()
    await agent.until_closed("shop")

    write(machine.home / ".copilot/settings.json", {})
    client = await machine.terminal(Copilot)
    (await client.prompt()).say()
    await stays_asleep(client, agent)
    assert (await client.work(await client.prompt("Go on."))).page()[0]["body"] == "hello"


@pytest.mark.parametrize(
    "settings", [{"agents": {"crossSessionInbound": "hold"}}, {"general": {"chatRecording": False}}]
)
async def test_qwen_is_not_woken_where_it_would_hold_or_hide_a_wake(
    settings, connect, machine, agent
):
    await connect(Qwen)
    write(machine.home / "shop/.qwen/settings.json", settings)
    await stays_asleep(await machine.terminal(Qwen), agent)


@pytest.mark.parametrize("entry_point", ["claude-vscode", "claude-desktop"])
async def test_claude_is_woken_under_its_editor_and_its_desktop_app(
    entry_point, connect, machine, agent
):
    await connect(Claude)
    streams = ("--input-format", "stream-json", "--output-format", "stream-json", "--verbose")
    client = await machine.piped(Claude, "claude", *streams, CLAUDE_CODE_ENTRYPOINT=entry_point)
    for _ in range(2):
        (await wake(client, agent)).say("The answer.")
        while json.loads(line := await client.process.stdout.readline())["type"] != "result":
            pass
        assert json.loads(line)["result"] == "The answer."
    client.process.stdin.close()
    await client.ends()
    await agent.until_state("shop", "ended")
