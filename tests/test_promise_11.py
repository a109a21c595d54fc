"""chatd does no harm to the tools around it, whether it is running, broken or gone."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chatd.agents.clients.client import NAMES, client_named
from chatd.agents.events import Kind, Reply
from tests.support.hooks import (
    KEEPER,
    SLEEPER,
    Borrower,
    FakeClaude,
    FakeClient,
    hooks_of,
    set_hook_timers,
    start_hooks_with,
)
from tests.support.processes import Shell, eventually

SILENCE = (0, "", "")
HOOK_FILES = {
    "claude": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
    "copilot": ".copilot/hooks/chatd.json",
}


def commands(home, name):
    """Every hook's command, by the job that it names."""
    events = json.loads((home.home / HOOK_FILES[name]).read_text())["hooks"]
    hooks = [h for groups in events.values() for g in groups for h in g.get("hooks", [g])]
    lines = [hook.get("command") or hook["bash"] for hook in hooks]
    return {re.search(rf" {name} (\w+)", line)[1]: line for line in lines}


@pytest.mark.parametrize("started_by_claude", [False, True])
async def test_promise_11_an_agent_that_borrows_claudes_settings_is_not_held_up(
    claude, home, agent, started_by_claude
):
    inherited = {"CLAUDE_PID": "1", "CLAUDE_CODE_SESSION_ID": "1", "CLAUDE_CODE_ENTRYPOINT": "cli"}
    with Borrower(home, session_id="1", **inherited if started_by_claude else {}) as other:
        assert await other.start() is None
        assert await other.prompt() is None
        assert await other.called("read_messages", {"session_name": "shop"}, {}) is None
        assert await other.stop() == {}
        assert not hooks_of(home)
    assert not await agent.session("shop")


@pytest.mark.parametrize("name", ["codex", "gemini", "copilot"])
async def test_promise_11_no_hook_acts_for_another_host(home, agent, name):
    """VS Code sends such events to Copilot CLI's hooks, and drops their answers."""
    await home.ok("connect", name)
    await agent.send(to=["shop"])
    event = {"session_id": "1", "cwd": "/shop", "hook_event_name": "x", "transcript_path": None}
    event |= {"toolName": "chatd/claim", "tool_input": {"session_name": "shop"}}
    with FakeClient(home, COPILOT_CLI="1", GEMINI_SESSION_ID="2") as other:
        for command in commands(home, name).values():
            assert await other.run(command, event) == SILENCE
        assert not hooks_of(home)
    assert (await agent.backlog("shop"))["for_you"] == 1


async def connect_through_a_script(home, *names):
    script = home.home / "release/chatd"
    script.parent.mkdir()
    shutil.copy(Path(sys.executable).with_name("chatd"), script)
    await home.ok("connect", *names, command=[script])
    return script


MISHAPS = {
    "moved": lambda script: script.unlink(),
    "without its Python": lambda script: script.write_text("#!/gone/python\n"),
    "half installed": lambda script: script.write_text(f"#!{sys.executable}\nimport chatd.gone\n"),
    "failing as a wake would": lambda script: script.write_text("#!/bin/sh\necho no >&2; exit 2"),
    "never installed": lambda script: shutil.rmtree(script.parents[1] / ".config"),
}


@pytest.mark.parametrize("mishap", MISHAPS)
async def test_promise_11_hooks_are_silent_while_chatd_is_broken_or_gone(home, mishap):
    MISHAPS[mishap](await connect_through_a_script(home, *HOOK_FILES))
    event = {"session_id": "1", "tool_input": {"session_name": "shop"}, "prompt": "x" * 200_000}
    with FakeClient(home) as client:
        for name in HOOK_FILES:
            for command in commands(home, name).values():
                assert await client.run(command, event) == SILENCE


async def test_promise_11_waking_resumes_at_the_next_event_after_a_reinstall(home, agent):
    script = await connect_through_a_script(home, "claude")
    with FakeClaude(home) as client:
        await client.start()
        await agent.until_state("shop", "idle")
        await agent.send("The first.", to=["shop"])
        wake = await client.wake()
        whole = script.read_text()
        script.write_text(f"#!/bin/sh\n: >{home.home}/failed; exit 1")
        await client.prompt(wake)
        await eventually((home.home / "failed").exists)
        script.write_text(whole)
        await client.stop()
        await agent.send("The second.", to=["shop"])
        assert "The second." in await client.wake()


async def test_promise_11_settings_work_in_a_home_with_another_path(home, agent):
    await home.ok("connect", *NAMES)
    other = Shell(home.home / "other home")
    other.env = home.env | {"HOME": str(other.home)}
    for folder in (".claude", ".codex", ".gemini", ".copilot", ".config/opencode"):
        shutil.copytree(home.home / folder, other.home / folder)
    shutil.copy(home.home / ".claude.json", other.home)
    travelled = {file: file.read_text() for file in other.home.rglob("*") if file.is_file()}
    assert not [file for file, text in travelled.items() if str(home.home) in text]

    # Another client's launcher is no reason for Claude Code's hooks to act.
    await other.ok("connect", "gemini")
    with FakeClaude(other) as client:
        assert await client.start() is None
    await other.ok("connect", *NAMES)
    assert {file: file.read_text() for file in travelled} == travelled
    set_hook_timers(other)
    with FakeClaude(other) as client:
        assert "is shop." in await client.start()
    await eventually(lambda: not hooks_of(other))
    assert not [log for log in other.home.rglob("keepers.log") if log.read_text()]


@pytest.mark.parametrize("named", [{}, {"CHATD_SESSION": "reviewer"}], ids=["unnamed", "inherited"])
async def test_promise_11_a_childs_answer_is_its_own(claude, agent, named):
    parent = claude(**named)
    name = re.search(r"is (\S+)\.", await parent.start())[1]
    await parent.prompt()
    child = claude(attended=False, **named)
    childs_name = re.search(r"is (\S+)\.", await child.start())[1]
    assert childs_name == f"{name}-2"
    await child.prompt()
    await agent.send(to=[name])
    assert "1 unread" in await parent.wake()
    assert await child.works() is None

    await agent.send(to=[childs_name])
    await child.noted()
    assert await child.stop() == {}


async def test_a_watchers_run_leaves_the_next_message_to_its_watcher(claude, agent):
    run = claude(attended=False, CHATD_SESSION="bot", CHATD_WATCHED="1")
    await run.start()
    await run.prompt()
    await agent.send(to="bot")
    await run.noted()
    assert await run.stop() == {}


async def test_a_headless_run_that_its_user_named_hears_at_its_end(claude, agent):
    for number in range(2):
        with claude(attended=False, CHATD_SESSION="bot") as run:
            assert "is bot." in await run.start()
            await run.prompt()
            await agent.send(to=["bot"])
            await run.noted()
            assert "unread" in (await run.stop())["reason"], number


@pytest.mark.parametrize(
    "text", ["", "[1]", "[" * 100_000, '{"session_id": "1", "tool_response": ' + "[" * 2000]
)
async def test_promise_11_a_hook_shrugs_off_what_is_no_event(claude, home, text):
    client = claude()
    for command in commands(home, "claude").values():
        assert await client.run(command, text) == SILENCE
    assert "is shop." in await client.start()


FIELDS = [
    *("session_id", "sessionId", "cwd", "prompt", "source", "tool_name", "toolName", "tool_input"),
    *("toolArgs", "tool_response", "toolResult", "takes_reply", "hook_event_name", "session_name"),
]
DEEP = json.loads("[" * 600 + "]" * 600)
anything = st.recursive(
    st.none() | st.integers() | st.sampled_from(["", "x", "mcp__chatd__claim", "[" * 2000, DEEP]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(FIELDS), inner),
    max_leaves=4,
)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.dictionaries(st.sampled_from(FIELDS), anything))
def test_promise_11_no_shape_of_event_makes_a_hook_fail(raw):
    for client in map(client_named, NAMES):
        for tool in ({}, dict.fromkeys(["tool_name", "toolName"], f"{client.tool_prefix}claim")):
            for job in Kind:
                if event := client.event(job, raw | tool):
                    json.dumps([event, client.output(raw, event, Reply("text"))])


@pytest.mark.parametrize(
    "arguments", [[], ["--session", "me"], ["--url=http://x", "--no-such-flag"], ["--help"]]
)
async def test_promise_11_a_hook_that_was_set_up_by_hand_says_what_replaces_it(home, arguments):
    line = await home.fails("hook", *arguments, stdin='{"session_id":"1","hook_event_name":"Stop"}')
    assert "chatd connect" in line


async def test_a_new_host_name_starts_no_second_keeper(claude, home, agent):
    """Python's own start-up file gives the hooks that follow another host name."""
    client = claude()
    await client.start()
    await agent.until_state("shop", "idle")
    start_hooks_with(
        home,
        "import os, socket\n"
        "real = os.uname()\n"
        "os.uname = lambda: os.uname_result((real[0], 'cafe.local', *real[2:]))\n"
        "socket.gethostname = lambda: 'cafe.local'\n",
    )
    assert "is shop." in await client.start("compact")
    assert len(hooks_of(home, KEEPER)) == 1
    await agent.send("Still there?", to=["shop"])
    assert "Still there?" in await client.wake()


async def test_a_warning_on_stderr_does_not_stop_a_wake(claude, home, agent):
    start_hooks_with(
        home, "import sys\nif 'hook' in sys.orig_argv: print('A warning.', file=sys.stderr)"
    )
    client = claude()
    await client.start()
    await agent.until_state("shop", "idle")
    await agent.send("Wake up.", to=["shop"])
    assert "Wake up." in await client.wake()


async def test_a_session_whose_sleeping_hook_was_ended_is_not_idle(claude, home, agent):
    client = claude()
    await client.start()
    await agent.until_state("shop", "idle")
    [sleeper] = hooks_of(home, SLEEPER)
    sleeper.parent().terminate()
    await agent.until_state("shop", "offline")
    with pytest.raises(AssertionError, match="-15"):
        await client.wake()


@pytest.mark.parametrize(
    ("name", "arguments", "is_headless"),
    [
        ("codex", "--yolo exec Go.", True),
        ("codex", "--no-daemon --profile review", False),
        ("opencode", "--agent plan run Go.", True),
        ("opencode", "--agent run", False),
    ],
)
async def test_a_headless_run_is_known_by_its_command(home, name, arguments, is_headless):
    with FakeClient(home, *arguments.split()) as client:
        await client.run("true", {})
        assert client_named(name).is_headless({}, client.pid) == is_headless
