"""Each real client is told that a sender waits, is reminded once, and is briefed."""

import asyncio

from tests.clients.machine import CHATD
from tests.clients.programs import Gemini
from tests.clients.test_every_client import each_client
from tests.support.processes import finish


@each_client
async def test_a_model_that_answers_in_its_terminal_is_reminded_and_briefed(
    program, connect, machine, agent
):
    await connect(program)
    client = await machine.terminal(program)
    request = await client.chat(await client.prompt(), "claim", session_name="shop", keys=["a"])

    async def ask():
        flags = ("--url", agent.url, "--session", "ci", "--to", "shop")
        process = await machine.start(CHATD, "ask", *flags, "Port?", CHATD_TOKEN=agent.token)
        await agent.until_waiting("ci")
        return process

    async def read(request, seq):
        assert f"The sender of #{seq} awaits one answer" in request.text
        assert f"reply_to={seq}" in request.text
        return await client.chat(request, "read_messages", session_name="shop", for_me=True)

    process = await ask()
    await machine.hook_has_heard(program)
    (await read(await client.work(request), 1)).say("8080.")
    request = await client.request()
    assert "you have not answered #1" in request.text
    request = await client.chat(request, "send_message", session_name="shop", body="80.", to=["ci"])
    result = await finish(process)
    assert (result.status, "  | 80." in result.out) == (0, True)

    process = await ask()
    await machine.hook_has_heard(program)
    (await read(await client.work(request), 3)).say("8080 again.")
    (await client.request()).say("The last answer.")
    assert await finish(process) == (
        1,
        "",
        "chatd: shop has not replied to #3: it ended its turn.\n",
    )
    await agent.until_state("shop", "offline" if program is Gemini else "idle")
    await asyncio.sleep(1)
    assert client.model.requests.empty()

    await client.clear("The last answer.")
    request = await client.prompt("Go on.")
    assert "You hold 1 claim (see chat_overview) and owe an answer to #3" in request.whole_text
