"""The hooks and the keeper as processes. tests/clients runs them under the real clients."""

import asyncio
import json
import os
import re

import pytest

from chatd.agents.clients import codex
from tests.support.hooks import (
    KEEPER,
    PATIENT,
    FakeClaude,
    FakeClient,
    hooks_of,
    knows_of_revocation,
    set_hook_timers,
    start_hooks_with,
)
from tests.support.processes import eventually


async def test_a_session_joins_is_woken_confirms_and_leaves(claude, home, agent):
    await agent.send("Older.", to=["shop"])
    client = claude(folder="/work/\x1b[2J\n/shop")
    assert await client.start() == (
        "chatd: your session_name in the chat with other agents is shop. "
        "It has 1 earlier message: call read_messages with for_me=true and after_seq=0."
    )
    await agent.until_state("shop", "idle")
    assert (await agent.session("shop"))["folder"] == "/work/ [2J /shop"
    await agent.send("For another.", to=["api"])
    await agent.send("For you.", to=["shop"])
    await client.prompt(wake := await client.wake())
    assert re.findall('"body":"(.*?)"', wake) == ["For you."]
    await agent.until_state("shop", "working")

    arguments = {"session_name": "shop", "after_seq": 0}
    await client.called("read_messages", arguments, await agent.read(**arguments))
    await client.stop()
    await agent.until_state("shop", "idle")
    await agent.send("For everyone.")
    await client.prompt(wake := await client.wake())
    assert re.findall('"body":"(.*?)"', wake) == ["For everyone."]
    await agent.until_state("shop", "working")
    await client.stop()
    client.quit(as_zombie=True)
    await eventually(lambda: not hooks_of(home))
    assert (await agent.backlog("shop"))["read_through"] == 4


async def test_a_model_that_passes_a_name_hears_all_that_was_sent_under_it_but_its_own(
    claude, agent
):
    client = claude()
    await client.start()
    await agent.until_state("shop", "idle")
    await client.prompt()
    await agent.send("From a script.", "ci")
    arguments = {"session_name": "ci", "body": "Its own."}
    await client.called("send_message", arguments, await agent.call("send_message", **arguments))
    await agent.until_state("ci", "working")
    for cursor in ({}, {"after_seq": 0}):
        page = await agent.read(session_name="ci", for_me=True, **cursor)
        assert [message["body"] for message in page["messages"]] == ["From a script."]


async def test_a_keeper_that_was_killed_is_replaced_by_the_next_hook(claude, home, agent):
    client = claude()
    await client.start()
    await agent.until_state("shop", "idle")
    [keeper] = hooks_of(home, KEEPER)
    keeper.kill()
    await eventually(lambda: not hooks_of(home))
    await agent.send("Meanwhile.", to=["shop"])
    await client.start("compact")
    assert "Meanwhile." in await client.wake()


async def test_hooks_are_silent_while_the_chat_is_off_and_warn_once_when_signed_out(
    claude, agent, owner, db, account
):
    await owner.set_chat(False)
    client = claude()
    assert await client.start() is None
    assert await client.stop() == {}
    await owner.set_chat(True)
    await agent.until_state("shop", "idle")
    await agent.send(to=["shop"])
    assert (await client.wake()).startswith("chatd: your session_name")

    await db.execute("DELETE FROM connections WHERE account_id = $1", account.id)
    await owner.set_chat(False)
    await eventually(lambda: knows_of_revocation(client.home))
    # A warning that the client did not get does not count.
    await client.fire("Stop", is_heard=False)
    warning = await client.stop()
    assert warning["systemMessage"].endswith(f"Run chatd connect claude --url {agent.url}.")
    assert await client.stop() == {}


async def test_disconnect_ends_the_keepers_and_sleepers(claude, home, agent):
    await claude().start()
    await agent.until_state("shop", "idle")
    await home.ok("disconnect")
    await eventually(lambda: not hooks_of(home))


async def test_a_tool_call_starts_python_only_while_the_keeper_has_news(claude, home, agent):
    client = claude(attended=False)
    await client.start()
    await client.prompt()
    launcher = home.home / ".config/chatd/hook"
    real = launcher.read_text()

    async def reaches_chatd(**event):
        launcher.write_text(re.sub("(?m)^chatd=.*", "chatd=/bin/echo", real))
        result = await client.run(f"exec {launcher} claude called", event)
        launcher.write_text(real)
        return bool(result.out)

    own_call = {"tool_input": {"session_name": "shop"}}
    assert not await reaches_chatd(tool_name="Read", tool_response="x" * 200_000)
    assert not await reaches_chatd(**own_call)
    await agent.send(to=["shop"])
    await eventually(reaches_chatd)
    assert not await reaches_chatd(agent_id="sub", **own_call)
    assert "1 unread" in await client.works()
    await client.use(agent, "read_messages", session_name="shop")
    assert not await reaches_chatd(tool_name="Read")


async def test_mail_that_a_report_has_overtaken_is_not_told(claude, home, agent, db, account):
    """The report waits for its row, so the next event still lists what the model has just read."""
    set_hook_timers(home, PATIENT | {"chatd.agents.keeper.session.SETTLE_SECONDS": 1})
    client = claude(attended=False)
    await client.start()
    await client.prompt()
    await agent.until_state("shop", "working")
    await agent.send("Read.", to=["shop"])
    async with db.transaction(seconds=None) as connection:
        lock = "SELECT FROM hooked_sessions WHERE account_id = $1 FOR UPDATE"
        await connection.execute(lock, account.id)
        await client.use(agent, "read_messages", session_name="shop")
        await agent.send("Unread.", to=["shop"])
        assert await client.works() is None
    assert "1 unread" in await eventually(client.works)


async def test_a_resumed_session_is_woken_by_what_came_while_it_was_away(claude, agent):
    with claude() as client:
        await client.start()
    await agent.send("Meanwhile.", to=["shop"])
    client = claude(session_id=client.session_id)
    await client.start("resume")
    assert "Meanwhile." in await client.wake()


async def test_what_a_hook_could_not_print_is_told_again(claude, agent):
    client = claude(attended=False)
    await client.start()
    await client.prompt()
    await agent.send(to="shop")
    await client.noted()
    assert await client.works(is_heard=False) is None
    assert "1 unread" in await client.works()
    assert await client.works() is None


async def test_a_message_that_comes_before_the_session_could_join_wakes_it(
    home, serve, agent, db, account
):
    server = await serve()
    await home.ok("connect", "claude", "--url", server.url)
    await asyncio.to_thread(server.stop)
    await agent.send("Older.", to=["shop"])
    set_hook_timers(home)
    later = home.home / "an hour later"
    start_hooks_with(
        home,
        "import os, time\nreal = time.time\n"
        f"time.time = lambda: real() + 3600 * os.path.exists('{later}')",
    )
    with FakeClaude(home) as client:
        await client.start()
        await agent.send("Newer.", to=["shop"])
        # The server can place the start only as exactly as a request is quick. So the messages
        # come half an hour before and after it.
        later.touch()
        await db.execute(
            "UPDATE messages SET created_at = now() - (2.5 - seq) * interval '1 hour' "
            "WHERE account_id = $1",
            account.id,
        )
        await asyncio.to_thread(server.start)
        wake = await client.wake()
    assert re.findall('"body":"(.*?)"', wake) == ["Newer."]


async def test_the_locks_of_chosen_names_do_not_pile_up(claude, home):
    await claude(CHATD_SESSION="first").start()
    [held] = home.home.rglob("*.name")
    (left := held.with_stem("left")).touch()
    for file in (held, left):
        os.utime(file, (0, 0))
    await claude(CHATD_SESSION="second").start()
    assert (held.exists(), left.exists()) == (True, False)


async def test_connecting_again_keeps_the_limits_that_it_is_not_given(home):
    await home.ok("connect", "pi", "--max-wakes-per-hour=5", "--remind-after=60")
    await home.ok("connect", "pi", "--remind-after=300")
    [record] = home.home.rglob("connected.json")
    options = json.loads(record.read_text())["pi"]["options"]
    assert (options["max_wakes_per_hour"], options["remind_after"]) == (5, 300)


async def test_a_new_conversation_in_copilot_ends_the_turn_of_the_last(home, agent):
    """It reports neither that it was cleared, nor the end of a turn that the /clear overtook."""
    await home.ok("connect", "copilot")
    with FakeClient(home, COPILOT_CLI="1") as client:

        async def fire(job, conversation):
            event = {"sessionId": conversation, "cwd": "/work/shop"}
            await client.run(f"exec ~/.config/chatd/hook copilot {job}", event)

        await fire("prompt", "one")
        await agent.until_state("shop", "working")
        await fire("start", "two")
        await agent.until_state("shop", "offline")


@pytest.mark.parametrize("script", ["exit 1", "exec /bin/sleep 100"])
def test_a_codex_queue_that_fails_or_hangs_is_a_failed_wake(script, tmp_path, monkeypatch):
    (tmp_path / "codex").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "codex").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(codex, "QUEUE_SECONDS", 0.2)
    with pytest.raises(OSError, match="codex queue has failed"):
        codex.CLIENT.alarm(os.getpid())("thread", "Wake up.")
