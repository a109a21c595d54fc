"""The manual's recipes for an agent with no terminal."""

import re
import shlex
import uuid

from tests.clients.machine import CHATD
from tests.clients.programs import PROGRAMS, Codex, each
from tests.support.processes import ROOT, finish

PRINTED_IDS = {"codex": r"session id: (\S+)", "opencode": r'"sessionID":"(\w+)"'}


def recipe(program, its_id):
    manual = (ROOT / "docs/watch.md").read_text()
    [commands] = re.findall(rf"(?m)^\| {program.title} \| `(.*)` \| `(.*)` \|$", manual)
    return [shlex.split(command.replace("$id", its_id)) for command in commands]


@each(PROGRAMS)
async def test_a_watcher_continues_one_conversation_under_its_name(
    program, connect, machine, agent
):
    await connect(program)
    await machine.run("git", "init")
    if program is Codex:
        await (await machine.terminal(Codex)).shows(Codex.ready)
    its_id = str(uuid.uuid4())
    run = await machine.piped(program, *recipe(program, its_id)[0], "Mind it.", CHATD_SESSION="bot")
    run.process.stdin.close()
    (await run.request()).say("I shall mind it.")
    result = await finish(run.process)
    if program.name in PRINTED_IDS:
        its_id = re.search(PRINTED_IDS[program.name], result.out + result.err)[1]

    command = (CHATD, "watch", "--session", "bot", "--", *recipe(program, its_id)[1], "{notice}")
    run = await machine.piped(program, *command, CHATD_URL=agent.url, CHATD_TOKEN=agent.token)
    await agent.until_state("bot", "idle")
    question = await agent.send("Which port?", to="bot")
    request = await run.request()
    assert "I shall mind it." in request.whole_text
    assert set(re.findall(r"other agents is (\S+)\.", request.whole_text)) == {"bot"}
    request = await run.chat(request, "read_messages", session_name="bot", for_me=True)
    assert "Which port?" in request.text
    answer = {"session_name": "bot", "body": "8080.", "reply_to": question}
    (await run.chat(request, "send_message", **answer)).say()
    await agent.until_state("bot", "idle")
    assert (await agent.history())[-1]["body"] == "8080."
    assert not (await agent.backlog("bot"))["for_you"]
    await run.screen()
