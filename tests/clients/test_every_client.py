"""The table in docs/clients.md, proved by what each client sends to its model."""

import asyncio
import re

import pytest

from chatd.agents.keeper.turns import BESIDE_SECONDS
from chatd.client import files
from tests.clients import hostile
from tests.clients.machine import CHATD
from tests.clients.programs import (
    DELEGATING,
    PROGRAMS,
    Claude,
    Codex,
    Copilot,
    Gemini,
    OpenCode,
    OpenCode2,
    Pi,
    Qwen,
    each,
    write,
)
from tests.support.processes import eventually

NOTICE = "chatd: you have 1 unread message."
each_client = each(PROGRAMS)


def greeting(name):
    return f"your session_name in the chat with other agents is {name}."


async def is_confirmed(agent, name="shop"):
    backlog = await agent.backlog(name)
    return not backlog["for_you"] and not backlog["unconfirmed"]


@each_client
async def test_a_session_gets_its_name_uses_the_tools_and_hears_while_it_works(
    program, connect, machine, agent
):
    await connect(program)
    client = await machine.terminal(program)
    request = await client.prompt()
    assert greeting("shop") in request.whole_text
    await agent.until_state("shop", "working")
    session = await agent.session("shop")
    assert (session["client"], session["folder"]) == (program.title, str(client.folder))

    request = await client.chat(request, "send_message", session_name="shop", body="Hello.")
    assert [message["body"] for message in await agent.history()] == ["Hello."]

    # Between two tool calls.
    await agent.send(hostile.BODY, to=["shop"])
    await machine.hook_has_heard(program)
    request = await client.work(request)
    if program in (Claude, Codex):
        assert NOTICE in request.text
        assert hostile.MARK not in request.whole_text
        request = await client.chat(request, "read_messages", session_name="shop", after_seq=1)
    else:
        assert [message["body"] for message in request.page()] == [hostile.BODY]
        assert "</system-reminder>" not in request.text
    assert request.roles_with(hostile.MARK) == {"tool"}
    # A call that came any sooner might have run beside the last, and would prove nothing.
    await asyncio.sleep(BESIDE_SECONDS)
    request = await client.work(request)
    assert "chatd:" not in request.text
    await eventually(lambda: is_confirmed(agent))

    # At the end of the turn.
    await agent.send("A last word.", to=["shop"])
    await machine.hook_has_heard(program)
    request.say()
    request = await client.request()
    if program is not Qwen:
        assert NOTICE in request.text
        assert "A last word." not in request.whole_text
        request = await client.chat(request, "read_messages", session_name="shop", after_seq=2)
    assert "A last word." in request.text
    request.say()

    # When it is idle. The hook that has reported that could still bring a notice.
    await agent.until_state("shop", "offline" if program is Gemini else "idle")
    await eventually(lambda: not machine.hooks("stop"))
    if program is Gemini:
        await agent.send("While you were away.", to=["shop"])
        await machine.hook_has_heard(program)
        request = await client.work(await client.prompt("Go on."))
        assert request.page()[0]["body"] == "While you were away."
    else:
        await agent.send(hostile.BODY, to=["shop"])
        request = await client.request()
        if program is Claude:
            assert [message["body"] for message in request.page()] == [hostile.BODY]
            [wake] = [part.text for part in request.news if hostile.MARK in part.text]
            assert "NOT USER INPUT" in wake.partition("chatd: new chat messages")[0]
        elif program is Qwen:
            assert [message["body"] for message in request.page()] == [hostile.BODY]
            assert "not from your user" in request.text.rpartition("</cross_session_message>")[2]
            # Its transcript has that text unchanged, or chatd would not see that it was taken.
            await agent.until_state("shop", "working")
        else:
            assert NOTICE in request.text
            assert hostile.MARK not in request.text
    assert not (client.folder / "made").exists()

    await client.close()
    await eventually(lambda: not machine.hooks())
    await agent.until_state("shop", "ended")


@each_client
async def test_a_headless_run_uses_the_chat_hears_and_ends(program, connect, machine, agent):
    await connect(program)
    if program is Codex:
        # Only a terminal can trust the hooks. Its keeper stays.
        await machine.terminal(Codex, folder="api")
        await agent.until_state("api", "idle")
    run = await machine.headless(program)
    request = await run.request()
    assert greeting("shop") in request.whole_text
    # One for everyone would wake that terminal, whose requests come to the same model.
    question = {"session_name": "shop", "to": ["owner"], "body": "Anyone?"}
    request = await run.chat(request, "send_message", **question)
    await agent.send("Yes.", reply_to=1)
    await machine.hook_has_heard()
    request = await run.work(request)
    assert NOTICE in request.text or request.page()[0]["body"] == "Yes."
    request = await run.chat(request, "read_messages", session_name="shop", after_seq=1)
    request.say()
    await run.ends()
    await eventually(lambda: len(machine.hooks()) == (program is Codex))
    await agent.until_state("shop", "ended")


@each_client
async def test_a_run_has_the_tools_at_once_though_the_bridge_is_slow_to_start(
    program, connect, machine, agent
):
    await connect(program)
    launcher = machine.home / ".config/chatd/hook"
    launcher.write_text(launcher.read_text().replace("\n", '\n[ "$2" != bridge ] || sleep 2\n', 1))
    run = await machine.headless(program)
    request = await run.chat(await run.request(), "send_message", session_name="shop", body="Hi.")
    assert [message["body"] for message in await agent.history()] == ["Hi."], request.text


@each_client
async def test_the_name_survives_clear_and_resume(program, connect, machine, agent):
    await connect(program)
    client = await machine.terminal(program)
    request = await client.chat(await client.prompt(), "read_messages", session_name="Tester")
    request.say("The first answer.")
    await client.shows("The first answer.")
    await eventually(lambda: agent.session("Tester"))

    await client.clear("The first answer.")
    request = await client.prompt("Begin again.")
    assert "The first answer." not in request.whole_text
    assert greeting("Tester") in request.whole_text
    request.say("The second answer.")
    await client.shows("The second answer.")
    await client.close()

    client = await machine.terminal(program, *program.resume)
    await client.shows("The second answer.")
    request = await client.prompt("Go on.")
    assert set(re.findall(r"other agents is (\S+)\.", request.whole_text)) == {"Tester"}
    await agent.until_state("Tester", "working")


@each(DELEGATING)
async def test_a_subagent_neither_renames_its_parent_nor_takes_its_message(
    program, connect, machine, agent
):
    await connect(program)
    client = await machine.terminal(program)
    parent, child = await client.delegate(await client.prompt())
    await agent.send("For the parent.", to=["shop"])
    await machine.hook_has_heard(program)
    child = await client.chat(child, "send_message", session_name="helper", body="From below.")
    child = await client.work(child)
    assert not re.search("unread message|For the parent", child.whole_text)
    assert (await agent.history())[-1]["body"] == "From below."

    if parent:
        request = await client.work(parent)
    else:
        program.finish_subagent(child)
        request = await client.request()
    assert re.search("unread message|For the parent", request.text)
    assert (await agent.session("shop"))["state"] == "working"
    assert (await agent.session("helper"))["state"] == "offline"


@each_client
async def test_a_running_client_outlasts_its_access_token(
    program, machine, serve, db, account, visitor, agent
):
    server = await serve()
    await machine.install(program)
    await machine.connect_with_allow(
        server.url, await (await visitor(server.url)).sign_in(account.name), program.name
    )
    client = await machine.terminal(program)
    request = await client.chat(
        await client.prompt(), "send_message", session_name="shop", body="1"
    )
    await db.execute(
        "UPDATE access_tokens SET expires_at = now() WHERE expires_at IS NOT NULL "
        "AND connection_id IN (SELECT id FROM connections WHERE account_id = $1)",
        account.id,
    )
    with files.editing(machine.home / ".config/chatd/sign-ins.json") as stored:
        stored["servers"][server.url]["fresh_until"] = 0
    await server.restart()
    request = await client.chat(request, "send_message", session_name="shop", body="2")
    assert [message["body"] for message in await agent.history()] == ["1", "2"], request.text
    await agent.until_state("shop", "working")


@each_client
async def test_a_client_that_starts_before_the_server_can_answer(
    program, connect, machine, agent, serve
):
    server = await serve()
    await connect(program, url=server.url)
    await asyncio.to_thread(server.stop)
    client = await machine.terminal(program)
    request = await client.chat(await client.prompt(), "read_messages")
    assert "Check that chatd is running" in request.text
    request.say("The first answer.")
    await client.shows("The first answer.")
    await asyncio.to_thread(server.start)
    await agent.until_state("shop", "offline" if program is Gemini else "idle")
    await agent.send("Good morning.", to="shop")
    request = await (client.prompt("Go on.") if program is Gemini else client.request())
    await client.chat(request, "send_message", session_name="shop", body="Morning.", reply_to=1)
    assert (await agent.history())[-1]["body"] == "Morning."


@each([Gemini])
async def test_what_an_interrupted_wait_took_is_told_in_the_next_turn(
    program, connect, machine, agent
):
    await connect(program)
    client = await machine.terminal(program)
    request = await client.prompt()
    wait = {"session_name": "shop", "after_seq": 0, "timeout_seconds": 120}
    request.call(program.tool.format("wait_for_messages"), **wait)
    await agent.until_waiting("shop")
    await client.interrupt()
    await agent.send("Into the void?", to=["shop"])
    await machine.hook_has_heard()
    request = await client.work(await client.prompt("Go on."))
    assert request.page()[0]["body"] == "Into the void?"


@each([Claude, OpenCode, OpenCode2, Pi])
@pytest.mark.parametrize("mishap", ["escape", "error"])
async def test_a_wake_comes_after_a_woken_turn_was_cut_short(
    program, mishap, connect, machine, agent
):
    await connect(program)
    client = await machine.terminal(program)
    (await client.prompt()).say()
    await agent.until_state("shop", "idle")
    await agent.send("The first.", to=["shop"])
    request = await client.request()
    await agent.until_state("shop", "working")
    if mishap == "escape":
        await client.interrupt()
        await agent.until_state("shop", "idle")
    else:
        with client.model.refusing(request):
            await agent.until_state("shop", "blocked")
    assert (await agent.backlog("shop"))["for_you"] == 1

    await agent.send("The second.", to=["shop"])
    request = await client.request()
    assert re.search("2 unread messages|The second", request.text)


@each_client
async def test_it_hears_its_own_projects_message_for_everyone_and_not_anothers(
    program, connect, machine, agent
):
    await connect(program)
    await machine.run("git", "init")
    client = await machine.terminal(program)
    request = await client.prompt()
    assert "pass project=home/shop." in request.whole_text
    await agent.until_state("shop", "working")
    for project in ("blog", "shop"):
        sent = await agent.post(session_name="ci", body=f"Rebase {project}.", project=project)
    assert sent.json["to"] == {"shop": "working"}
    await machine.hook_has_heard(program)
    request = await client.work(request)
    assert NOTICE in request.text or [m["body"] for m in request.page()] == ["Rebase shop."]


@each_client
async def test_what_the_command_line_prints_in_its_shell_is_received(
    program, connect, machine, agent
):
    await connect(program)
    await agent.send("Older than\n\nthe session.", to="shop")
    client = await machine.terminal(program)
    request = await client.prompt()
    signed_in = f'CHATD_TOKEN={agent.token} CHATD_URL={agent.url} exec {CHATD} "$@"'
    write(script := client.folder / "chatd", f"#!/bin/sh\n{signed_in}\n")
    script.chmod(0o755)
    line = "./chatd read --session shop"
    tool, arguments = program.needs_permission
    request.call(tool, **arguments | {"cmd" if program is Codex else "command": line})
    await client.shows(r"Yes, |Allow once|\bBlue\b")
    await asyncio.sleep(1)
    assert not await is_confirmed(agent)
    await client.press("Enter")
    assert "| the session." in (await client.request()).text
    await eventually(lambda: is_confirmed(agent))


async def test_clients_in_one_folder_get_their_own_names_back_in_any_order(connect, machine, agent):
    names = {Claude: "shop", OpenCode: "shop-opencode", Copilot: "shop-copilot"}
    await connect(*names)
    for order in (list(names), list(names)[::-1]):
        clients = []
        for program in order:
            clients.append(client := await machine.terminal(program))
            name, request = names[program], await client.prompt()
            assert greeting(name) in request.whole_text
            request = await client.chat(request, "claim", session_name=name, keys=[name])
            assert '"granted":true' in request.text
            request.say()
        for client in clients:
            await client.close()
            await agent.until_state(names[client.program], "ended")
