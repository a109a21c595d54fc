"""The hooks and the keeper as processes. tests/clients runs them under the real clients."""

import asyncio
import json
import re
import sys
from contextlib import AsyncExitStack

import psutil
import pytest

from tests.support.hooks import FakeClaude
from tests.support.processes import CHATD, eventually, finish, free_port


def hooks_of(shell):
    return [
        process
        for process in psutil.process_iter(["environ", "cmdline"])
        if (process.info["environ"] or {}).get("HOME") == str(shell.home)
        and {"chatd.hooks.keeper", "chatd-sleeper"} & set(process.info["cmdline"] or ())
    ]


@pytest.fixture
async def home(reader):
    yield reader.without_clients()
    for process in hooks_of(reader):
        process.kill()
    assert not any(log.read_text() for log in reader.home.rglob("keepers.log"))


@pytest.fixture
async def claude(home):
    await home.ok("connect", "claude")
    home.env |= {"CHATD_URL": "http://127.0.0.1:1", "CHATD_TOKEN": "another-servers"}
    async with AsyncExitStack() as stack:

        def start(**options):
            client = FakeClaude(home, **options)
            stack.push_async_callback(client.hooks_end)
            return stack.enter_context(client)

        yield start


async def test_a_session_joins_is_woken_confirms_and_leaves(claude, home, agent):
    await agent.send("Older.", to=["shop"])
    client = claude(folder="/work/\x1b[2J\n/shop")
    assert await client.start() == (
        "chatd: your session_name in the chat with other agents is shop. "
        "It has 1 earlier message: call read_messages with after_seq=0."
    )
    await agent.until_state("shop", "idle")
    assert (await agent.session("shop"))["folder"] == "/work/ [2J /shop"
    await agent.send("For whoever has used the chat.")
    await agent.send("For you.", to=["shop"])
    await client.prompt(wake := await client.wake())
    assert '"next_after_seq":3' in wake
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


async def test_a_keeper_that_was_killed_is_replaced_by_the_next_hook(claude, home, agent):
    client = claude()
    await client.start()
    await agent.until_state("shop", "idle")
    [keeper] = [hook for hook in hooks_of(home) if "chatd.hooks.keeper" in hook.cmdline()]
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
    warning = await eventually(client.stop)
    assert warning["systemMessage"].endswith(f"Run chatd connect claude --url {agent.url}.")
    assert await client.stop() == {}


async def test_disconnect_ends_the_keepers_and_sleepers(claude, home, agent):
    await claude().start()
    await agent.until_state("shop", "idle")
    await home.ok("disconnect")
    await eventually(lambda: not hooks_of(home))


async def test_an_ordinary_tool_call_starts_no_python(claude, home):
    launcher = home.home / ".config/chatd/hook"
    launcher.write_text(re.sub("(?m)^chatd=.*", "chatd=/bin/echo", launcher.read_text()))

    async def reaches_chatd(**event):
        stdin = json.dumps(event)
        return bool(await home.ok("codex", "called", command=[launcher], stdin=stdin))

    assert not await reaches_chatd(tool_name="Read", tool_response="x" * 200_000)
    assert not await reaches_chatd(agent_id="sub", tool_input={"session_name": "helper"})
    assert await reaches_chatd(tool_input={"session_name": "shop"})


def event(name, session_id="abc123", **fields):
    return json.dumps({"session_id": session_id, "cwd": "/", "hook_event_name": name, **fields})


def tool_use(tool="mcp__chatd__send_message", name="me", **fields):
    return event("PostToolUse", tool_name=tool, tool_input={"session_name": name}, **fields)


async def sleeper(home, *flags):
    """The task of a Stop hook that was set up by hand, once it has taken its place."""
    process = await home.start("hook", *flags)
    task = asyncio.create_task(finish(process, event("Stop")))
    await eventually(lambda: task.done() or process.pid in [hook.pid for hook in hooks_of(home)])
    return task


async def test_by_hand_it_learns_the_name_wakes_once_and_restates(home, agent):
    assert await home("hook", stdin=tool_use()) == (0, "", "")
    await home.ok("hook", stdin=tool_use(name="helper", agent_id="sub1"))
    await agent.read(session_name="me")
    sleeping = await sleeper(home)
    await agent.send("a secret")
    woken = await sleeping
    assert (woken.status, woken.out) == (2, "")
    assert woken.err.startswith("chatd: you have 1 unread message.")

    # The agent ignored the notice and stopped again.
    sleeping = await sleeper(home)
    await agent.read(session_name="me")
    await agent.send()
    assert "after_seq=1" in (await sleeping).err
    restated = await home.ok("hook", stdin=event("SessionStart", source="compact"))
    assert "is me. Continue from after_seq=1." in restated


async def test_by_hand_it_is_silent_in_a_session_that_never_used_the_chat(home):
    for line in (tool_use("mcp__slack__send_message"), event("Stop"), event("SessionStart")):
        assert await home("hook", stdin=line) == (0, "", "")
    assert not hooks_of(home)


async def test_by_hand_one_sleeper_lives_and_none_in_a_headless_run(home):
    first = await sleeper(home, "--session", "me")
    second = await sleeper(home, "--session", "me")
    assert await first == (0, "", "")
    headless = await home("hook", stdin=event("Stop"), CLAUDE_CODE_ENTRYPOINT="sdk-cli")
    assert (headless, second.done()) == ((0, "", ""), False)
    await home.ok("hook", stdin=event("SessionEnd"))
    assert await second == (0, "", "")


async def test_by_hand_the_sleeper_ends_with_its_client(home):
    client = "import subprocess, sys; subprocess.run(sys.argv[1:])"
    process = await home.start(
        *CHATD, "hook", "--session=me", command=[sys.executable, "-c", client]
    )
    process.stdin.write(event("Stop").encode())
    process.stdin.close()
    await eventually(lambda: len(hooks_of(home)) == 2)
    process.kill()
    await eventually(lambda: not hooks_of(home))


@pytest.mark.parametrize(
    ("arguments", "stdin"),
    [
        (["hook", "--max-wakes-per-hour", "many"], event("Stop")),
        (["--no-such-flag", "hook"], event("Stop")),
        (["hook"], "[1]"),
        (["hook"], b"\xff"),
        (["hook", "--session", "owner"], event("Stop")),
        (["hook", "--session", "me", "--url", "nonsense"], event("Stop")),
        (["hook", "claude", "stop"], ""),
        (["hook", "claude", "dance"], event("Stop")),
        (["hook", "cursor", "stop"], event("Stop")),
    ],
)
async def test_a_hook_never_exits_2_on_a_mistake(home, arguments, stdin):
    result = await home(*arguments, stdin=stdin)
    assert result.status == 1
    assert "Traceback" not in result.err


async def test_by_hand_it_sleeps_through_an_outage(home, serve, agent):
    address = f"127.0.0.1:{free_port()}"
    sleeping = await sleeper(home, "--session", "me", "--url", f"http://{address}")
    await agent.send(to=["me"])
    await serve(listen=address)
    woken = await sleeping
    assert (woken.status, woken.err.count("\n")) == (2, 1)


async def test_the_printed_settings_work_as_they_are(home, agent):
    flags = ["--mcp-server", "team", "--url", home.env.pop("CHATD_URL")]
    hooks = json.loads(await home.ok("hook", "--print-settings", *flags))["hooks"]
    [[stop]] = [entry["hooks"] for entry in hooks["Stop"]]
    assert stop["asyncRewake"] is True
    assert re.fullmatch(hooks["PostToolUse"][0]["matcher"], "mcp__team__read_messages")
    assert agent.token not in stop["command"]

    await agent.send(to=["me"])
    shell = {"command": ["sh", "-c"]}
    await home.ok(stop["command"], **shell, stdin=tool_use("mcp__team__read_messages"))
    await agent.read(session_name="me")
    await agent.send(to=["me"])
    assert (await home(stop["command"], **shell, stdin=event("Stop"))).status == 2


async def test_a_message_that_comes_before_the_session_could_join_wakes_it(home, serve, agent):
    server = await serve()
    await home.ok("connect", "claude", "--url", server.url)
    await asyncio.to_thread(server.stop)
    await agent.send("Older.", to=["shop"])
    with FakeClaude(home) as client:
        await client.start()
        # The server can place the start only as exactly as a request is quick.
        await asyncio.sleep(1)
        await agent.send("Newer.", to=["shop"])
        await asyncio.to_thread(server.start)
        wake = await asyncio.wait_for(client.wake(), 20)
    assert re.findall('"body":"(.*?)"', wake) == ["Newer."]
