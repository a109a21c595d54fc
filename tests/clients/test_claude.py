"""What is particular to Claude Code, whose sleeping hook wakes it."""

import re

from tests.clients.machine import CHATD
from tests.clients.programs import Claude
from tests.support.processes import eventually, finish


async def woken_by(client, agent, body, name="shop"):
    await agent.until_state(name, "idle")
    await agent.send(body, to=[name])
    request = await client.request()
    assert [message["body"] for message in request.page()] == [body]
    return request


async def test_it_is_woken_before_any_prompt_after_clear_and_after_resume(connect, machine, agent):
    await connect(Claude)
    client = await machine.terminal(Claude)
    request = await woken_by(client, agent, "Before any prompt.")
    await client.shows("1 new message from writer")
    assert "from writer" not in request.whole_text
    request.say("The first answer.")
    await client.shows("The first answer.")
    await client.clear("The first answer.")
    (await woken_by(client, agent, "After clear.")).say("The second answer.")
    await client.shows("The second answer.")
    await agent.until_state("shop", "idle")
    await client.type("/exit")
    await eventually(lambda: not machine.hooks())

    await agent.send("While it was away.", to=["shop"])
    client = await machine.terminal(Claude, *Claude.resume)
    request = await client.request()
    assert [message["body"] for message in request.page()] == ["While it was away."]


async def test_its_name_is_told_again_after_a_compaction(connect, machine, agent):
    await connect(Claude)
    client = await machine.terminal(Claude)
    (await client.prompt()).say("The first answer.")
    await client.shows("The first answer.")
    (await client.prompt("/compact")).say("<summary>Nothing happened.</summary>")
    await client.shows("(?i)compacted")
    request = await woken_by(client, agent, "After a compaction.")
    assert "Nothing happened." in request.whole_text
    assert "with other agents is shop." in request.whole_text


async def test_a_wake_that_a_frozen_client_never_took_does_not_count(connect, machine, agent):
    await connect(Claude)
    client = await machine.shell(Claude, " ".join(Claude.terminal))
    (await client.prompt()).say("The first answer.")
    await client.shows("The first answer.")
    await agent.until_state("shop", "idle")
    process = await client.freeze()
    await agent.send("Are you there?", to=["shop"])
    await agent.until_state("shop", "blocked")
    assert "it is suspended" in (await finish(await machine.start(CHATD, "doctor"))).out
    process.kill()
    await eventually(lambda: not machine.hooks())

    client = await machine.terminal(Claude, *Claude.resume)
    assert (await client.request()).page()[0]["body"] == "Are you there?"


async def test_what_a_wait_brought_is_not_told_again(connect, machine, agent):
    await connect(Claude)
    client = await machine.terminal(Claude, CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS="3000")
    request = await client.prompt()
    wait = {"session_name": "shop", "after_seq": 0, "timeout_seconds": 120}
    request.call(Claude.tool.format("wait_for_messages"), **wait)
    await agent.until_waiting("shop")
    await agent.send("In the foreground.")
    request = await client.request()
    assert request.roles_with("In the foreground.") == {"tool"}

    request = await client.chat(request, "wait_for_messages", **wait | {"after_seq": 1})
    assert "background" in request.text
    request.say("I shall wait.")
    await client.shows("I shall wait.")
    await agent.send("In the background.")
    request = await client.request()
    assert "In the background." in request.text
    await agent.until_state("shop", "working")
    request.say()

    request = await woken_by(client, agent, "The only wake.")
    assert len(re.findall("chatd: (new|you have)", request.whole_text)) == 1


async def test_two_sessions_share_a_folder_and_a_third_stays_out(connect, machine, agent):
    await connect(Claude)
    first = await machine.terminal(Claude)
    await agent.until_state("shop", "idle")
    outside = await machine.terminal(Claude, model=await machine.new_model(), CHATD_HOOK="off")
    assert "with other agents" not in (await outside.prompt()).whole_text
    second = await machine.terminal(Claude, model=await machine.new_model())
    request = await woken_by(second, agent, "For the second.", "shop-2")
    assert "with other agents is shop-2." in request.whole_text

    await agent.send("For the first.", to=["shop"])
    request = await first.request()
    assert request.page()[-1]["body"] == "For the first."
    sessions = (await agent.call("chat_overview"))["sessions"]
    assert {session["session_name"] for session in sessions} == {"shop", "shop-2", "writer"}


async def test_it_is_woken_after_a_restart_of_the_server(connect, machine, agent, serve):
    server = await serve()
    await connect(Claude, url=server.url)
    client = await machine.terminal(Claude, CHATD_SESSION="reviewer")
    request = await client.chat(await client.prompt(), "chat_overview")
    assert '"reviewer"' in request.text
    request.say()
    await agent.until_state("reviewer", "idle")
    server.stop()
    await agent.send("Sent through another instance.", to=["reviewer"])
    server.start()
    request = await client.request()
    assert request.page()[0]["body"] == "Sent through another instance."
    request = await client.chat(request, "send_message", session_name="reviewer", body="Back.")
    assert (await agent.history())[-1]["body"] == "Back.", request.text


async def test_wakes_that_follow_each_other_stay_under_its_own_limit(connect, machine, agent):
    await connect(Claude)
    client = await machine.terminal(Claude)
    for number in range(13):
        request = await woken_by(client, agent, f"Number {number}.")
        await agent.until_state("shop", "working")
        request.say()


async def test_promise_10_its_own_name_for_a_session_and_resume_in_the_same_terminal(
    connect, machine, agent
):
    await connect(Claude)
    first = await machine.terminal(Claude, "--name", "cart")
    (await woken_by(first, agent, "By its title.", "cart")).say("The first answer.")
    await first.shows("The first answer.")
    await first.type("/exit")
    await eventually(lambda: not machine.hooks())

    client = await machine.terminal(Claude)
    request = await client.chat(await client.prompt(), "read_messages", session_name="Tester")
    request.say("The second answer.")
    await agent.until_state("Tester", "idle")
    await client.type("/resume cart")
    await client.shows("The first answer.")
    (await woken_by(client, agent, "After resume.", "cart")).say()
    assert (await agent.session("Tester"))["state"] == "ended"
