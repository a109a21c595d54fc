"""A keeper and a bridge go on working through what happens to a machine. The hooks are real."""

import asyncio
import fcntl
import json
import os
import shutil
import signal
import sysconfig
import time

import pytest

from chatd.agents.clients.client import client_named
from chatd.auth.connections import id_for
from chatd.client.waking import Clock
from tests.support.hooks import KEEPER, PATIENT, hooks_of, set_hook_timers, start_hooks_with
from tests.support.owners import new_agent
from tests.support.processes import eventually, finish, free_port
from tests.test_bridge import OVERVIEW, Bridge, request
from tests.test_promise_10 import bodies, name_in, started


async def is_woken(client, agent, name="shop"):
    await agent.send("Still there?", to=name)
    return bodies(await client.wake()) == ["Still there?"]


def state_of(home):
    return home.home / ".local/state/chatd"


@pytest.fixture
def project(home):
    """Its modules have the names of Python's own."""
    (source := home.home / "src").mkdir()
    for name in ("secrets", "json", "socket"):
        (source / f"{name}.py").write_text("raise SystemExit('the project was imported')\n")
    return str(source)


@pytest.mark.parametrize("variable", ["PYTHONPATH", "PYTHONHOME"])
async def test_no_python_variable_of_a_project_reaches_a_hook(
    plain_claude, home, agent, project, variable
):
    odd = {"PYTHONWARNINGS": "error", "NOTE": "a PYTHON-x=1 * \n PYTHON"}
    client = plain_claude(**{variable: project}, **odd)
    await client.start()
    await agent.until_state("shop", "idle")
    assert await is_woken(client, agent)
    [keeper] = hooks_of(home, KEEPER)
    assert not [name for name in keeper.environ() if name.startswith("PYTHON")]


async def test_a_command_imports_nothing_from_a_projects_pythonpath(home, project):
    assert "Sent #1" in await home.ok("send", "--session", "ci", "Hello.", PYTHONPATH=project)


@pytest.mark.parametrize("key", ["stdlib", "purelib"])
async def test_pythonpath_may_name_pythons_own_folders(home, key):
    assert "chatd" in await home.ok("--version", PYTHONPATH=sysconfig.get_path(key))


@pytest.mark.parametrize("suffix", [".caption", ".note"])
async def test_a_full_disk_stops_no_wake(claude, home, agent, suffix):
    client = await started(claude, agent, "shop")
    await client.prompt()
    await agent.until_state("shop", "working")
    [inbox] = home.home.rglob("*.inbox")
    inbox.with_suffix(suffix).unlink(missing_ok=True)
    inbox.with_suffix(suffix).symlink_to(home.home / "nowhere/to/write")
    await agent.send(to="shop")
    assert "1 unread" in await client.wake()


async def test_a_tool_call_replaces_a_keeper_that_was_killed(claude, home, agent):
    client = await started(claude, agent, "shop")
    await client.prompt()
    await agent.until_state("shop", "working")
    [keeper] = hooks_of(home, KEEPER)
    keeper.kill()
    await agent.until_closed("shop")
    # It may stay a zombie for a while, so its inbox gets an id that is surely gone.
    await finish(gone := await home.start("--version"))
    [inbox] = home.home.rglob("*.inbox")
    inbox.rename(inbox.with_name(f"{client.pid}.{gone.pid}.inbox"))
    await started(claude, agent, "api", "/work/api")
    await agent.send(to="shop")
    assert "1 unread" in await eventually(client.works)


@pytest.mark.parametrize("content", ["", "{", "[1]"])
async def test_a_damaged_machine_file_stops_no_join(claude, home, agent, content):
    state_of(home).mkdir(parents=True, exist_ok=True)
    (state_of(home) / "machine.json").write_text(content)
    assert await is_woken(await started(claude, agent, "shop"), agent)


@pytest.mark.parametrize("at_once", [False, True])
async def test_a_wiped_state_folder_renames_no_running_session(claude, home, agent, at_once):
    client = await started(claude, agent, "shop")
    machine = (state_of(home) / "machine.json").read_text()
    shutil.rmtree(state_of(home).rename(home.home / "trash"))
    await eventually(lambda: at_once or list(home.home.rglob("*.socket")))
    assert name_in(await client.start("compact")) == "shop"
    assert (state_of(home) / "machine.json").read_text() == machine
    assert (len(hooks_of(home, KEEPER)), await is_woken(client, agent)) == (1, True)
    assert name_in(await claude().start()) == "shop-2"


async def test_stopped_keepers_hold_up_no_new_session(claude, home, agent):
    """Here a wait for any of them would never end."""
    set_hook_timers(home, dict.fromkeys(PATIENT, 3600))
    for number in range(2):
        await started(claude, agent, f"s{number}", f"/work/s{number}")
    for keeper in hooks_of(home, KEEPER):
        keeper.send_signal(signal.SIGSTOP)
    assert name_in(await claude().start()) == "shop"


async def test_a_hook_that_is_suspended_with_the_lock_blocks_no_other(claude, home, agent):
    set_hook_timers(home, PATIENT | {"chatd.agents.processes.PATIENCE_SECONDS": 2})
    await started(claude, agent, "api", "/work/api")
    [socket] = home.home.rglob("*.socket")
    lock = os.open(socket.parent, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert await is_woken(await started(claude, agent, "shop"), agent)
    finally:
        os.close(lock)


def test_a_clock_that_is_set_back_delays_nothing(monkeypatch):
    times, clock = iter([100, 130, 10, 15, 5000]), Clock()
    monkeypatch.setattr(time, "time", lambda: next(times))
    assert [clock.now() for _ in range(5)] == [100, 130, 130, 135, 5120]


async def test_a_tools_own_agent_id_makes_no_call_a_subagents(claude, agent):
    client = await started(claude, agent, "shop")
    await client.prompt()
    await agent.send(to="shop")
    await client.prompt(await client.wake())
    arguments = {"session_name": "shop", "agent_id": "x"}
    await client.called("read_messages", arguments, await agent.read(after_seq=0))

    async def is_received():
        return not (await agent.backlog("shop"))["for_you"]

    await eventually(is_received)


@pytest.mark.parametrize(
    ("prompt", "is_automatic"),
    [("<div> is not closed", False), ("<my-cart> is empty", False), ("<task-notification>", True)],
)
def test_a_typed_prompt_may_start_with_a_tag(prompt, is_automatic):
    assert client_named("claude").event("prompt", {"prompt": prompt}).is_automatic == is_automatic


@pytest.mark.parametrize(
    ("result", "name"),
    [('{"seq":1,"topic":"a","to":{"error":"idle"}}', "web"), ('Error: {"error":"too_large"}', "")],
)
def test_only_a_result_that_is_an_error_shows_a_failure(result, name):
    call = {"tool_name": "mcp__chatd__send_message", "tool_input": {"session_name": "web"}}
    assert client_named("claude").event("called", call | {"tool_response": result}).name == name


async def test_a_running_session_follows_a_new_token(reader, http, db, server, account, owner):
    bridge = await Bridge().start(reader)
    await bridge.goes_on()
    newer = await new_agent(http, db, server, account)
    await reader.ok("connect", "gemini", CHATD_TOKEN=newer.token)
    await owner.submit("/settings/revoke", connection_id=id_for(reader.env["CHATD_TOKEN"]))
    assert not (await bridge.ask(request(OVERVIEW))).get("error")


async def test_a_bridge_stays_with_the_server_whose_stream_its_keeper_has(reader, serve):
    bridge = await Bridge().start(reader)
    await bridge.goes_on()
    other = await serve()
    await reader.ok("connect", "gemini", CHATD_URL=other.url)
    await asyncio.to_thread(other.stop, signal.SIGKILL)
    assert not (await bridge.ask(request(OVERVIEW))).get("error")


async def test_a_send_that_gets_no_answer_may_be_stored(reader, serve, agent):
    server = await serve()
    reader.env["CHATD_URL"] = server.url
    bridge = await Bridge().start(reader)
    ask = {"session_name": "web", "body": "Well?", "to": ["api"], "timeout_seconds": 50}
    bridge.write(request(json.dumps({"name": "send_message", "arguments": ask})))
    await agent.until_waiting("web")
    await asyncio.to_thread(server.stop, signal.SIGKILL)
    assert "may be stored" in (await bridge.read())["error"]["message"]


async def test_a_sandbox_that_refuses_loopback_is_named_at_once(reader):
    url = f"http://127.0.0.1:{free_port()}"
    line = await reader.fails("send", "--session=ci", "Hi.", "--url", url, SANDBOX_RUNTIME="1")
    assert "sandbox" in line


async def test_a_sleeper_that_is_killed_as_it_starts_does_not_count(claude, home, agent):
    client = await started(claude, agent, "shop")
    start_hooks_with(home, "import os, sys\n'sleep' in sys.orig_argv and os.kill(os.getppid(), 9)")
    event = {"session_id": client.session_id, "cwd": client.folder}
    client.run('exec "$HOME/.config/chatd/hook" claude sleep', event, **client.variables())
    await agent.until_state("shop", "offline")


async def test_a_prompt_greets_a_session_that_has_no_keeper_yet(claude):
    assert name_in(await claude().prompt()) == "shop"
