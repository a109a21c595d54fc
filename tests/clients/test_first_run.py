"""What the README promises a new user."""

import json

import pytest

from chatd.agents.clients.client import NAMES
from chatd.auth import connections
from tests.clients.machine import CHATD
from tests.clients.programs import PROGRAMS, Claude, Codex, OpenCode2, each
from tests.support.hooks import knows_of_revocation
from tests.support.processes import eventually

ONE_OF_EACH = [program for program in PROGRAMS if program is not OpenCode2]


def settings_in(home):
    """Claude Code keeps its own state beside its servers, and backs that up.

    A client that is asked for its version may fill its cache.
    """
    files = (path for path in home.rglob("*") if path.is_file() and ".cache" not in path.parts)
    return {
        path: path.read_bytes()
        for path in files
        if path.name != "sign-ins.json" and ".claude.json" not in path.name
    }


async def test_one_allow_connects_every_client_and_disconnect_leaves_nothing(
    machine, server, owner
):
    for program in ONE_OF_EACH:
        await machine.install(program)
    before = settings_in(machine.home)
    said = await machine.connect_with_allow(server.url, owner)
    assert said.count("Connected ") == len(NAMES)
    connected = settings_in(machine.home)
    assert not [path for path, content in connected.items() if b"chatd_at_" in content]

    assert (await machine.run(CHATD, "connect")).count("already connected") == len(NAMES)
    assert settings_in(machine.home) == connected
    await machine.run(CHATD, "disconnect")
    assert settings_in(machine.home) == before
    assert not json.loads((machine.home / ".claude.json").read_text())["mcpServers"]


@pytest.mark.parametrize(
    ("asking", "answering"), [(Claude, Codex), (Codex, Claude)], ids=lambda program: program.name
)
async def test_one_agent_asks_and_another_wakes_and_answers(
    asking, answering, machine, server, owner, agent
):
    await machine.install(Claude)
    await machine.install(Codex)
    await machine.connect_with_allow(server.url, owner, "claude", "codex")
    api = await machine.terminal(answering, folder="api")
    await agent.until_state("api", "idle")

    shop = await machine.terminal(asking)
    request = await shop.prompt("Ask the agent in the api folder which port it uses.")
    request = await shop.chat(request, "chat_overview")
    assert str(api.folder) in request.text
    question = {"session_name": "shop", "to": ["api"], "body": "Which port?"}
    request = await shop.chat(request, "send_message", **question)
    assert '"api":"idle"' in request.text
    request.say()
    await agent.until_state("shop", "idle")

    request = await api.request()
    if answering is Codex:
        request = await api.chat(request, "read_messages", session_name="api", after_seq=0)
    assert "Which port?" in request.text
    request = await api.chat(request, "send_message", session_name="api", reply_to=1, body="8080")
    assert '"unread"' not in request.text

    request = await shop.request()
    if asking is Codex:
        request = await shop.chat(request, "read_messages", session_name="shop", after_seq=1)
    assert '"body":"8080"' in request.text


@each(PROGRAMS)
@pytest.mark.parametrize("mid_turn", [False, True], ids=["before", "mid-turn"])
async def test_a_sign_in_that_has_ended_is_told_to_the_user_within_the_turn(
    program, mid_turn, connect, machine, agent, db
):
    warning = "messages do not reach this session"

    async def revoke():
        await connections.revoke(db, connections.id_for(agent.token), "by a test")

    await connect(program)
    if not mid_turn:
        await revoke()
    client = await machine.terminal(program)
    request = await client.prompt()
    if mid_turn:
        await revoke()
    await eventually(lambda: knows_of_revocation(machine.home))
    request.say()
    await client.shows(warning)
    assert warning not in (await client.prompt("Go on.")).whole_text
