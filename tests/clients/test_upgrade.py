"""The settings and hooks of earlier releases, against this server and this chatd."""

from tests.clients.programs import Claude, Pi
from tests.clients.test_claude import woken_by
from tests.support.hooks import KEEPER
from tests.support.releases import install_release, upgrade_in_place


async def test_the_user_of_0_2_0_is_told_to_connect_again(machine, agent):
    chatd = install_release("0.2.0", machine.home / "release")
    await machine.install(Claude)
    connect = chatd, "connect", "claude", "--url", agent.url
    await machine.run(*connect, CHATD_TOKEN=agent.token)
    for advice in ("too old for this server", "out of date"):
        client = await machine.terminal(Claude)
        await client.shows(advice)
        await client.close()
        upgrade_in_place(chatd)

    assert "another copy" not in await machine.run(*connect, CHATD_TOKEN=agent.token)
    assert "ok    Claude Code" in await machine.run(chatd, "doctor")
    client = await machine.terminal(Claude)
    request = await woken_by(client, agent, "With the new settings.")
    request = await client.chat(request, "send_message", session_name="shop", body="Here.")
    assert '"seq"' in request.text


async def test_a_session_of_0_3_0_hears_through_an_upgrade_and_passes_the_doctor(machine, agent):
    chatd = install_release("0.3.0", machine.home / "release")
    await machine.install(Claude)
    connect = chatd, "connect", "claude", "--url", agent.url
    await machine.run(*connect, CHATD_TOKEN=agent.token)
    client = await machine.terminal(Claude)
    await agent.until_state("shop", "idle")
    upgrade_in_place(chatd)
    await machine.run(*connect, CHATD_TOKEN=agent.token)
    assert "note  Claude Code in ~/shop" in await machine.run(chatd, "doctor")
    for body in ("The first.", "The second."):
        request = await woken_by(client, agent, body)
        await agent.until_state("shop", "working")
        request.say()


async def test_a_keeper_of_0_3_0_takes_the_events_of_pis_reloaded_extension(machine, agent):
    chatd = install_release("0.3.0", machine.home / "release")
    await machine.install(Pi)
    connect = chatd, "connect", "pi", "--url", agent.url
    await machine.run(*connect, CHATD_TOKEN=agent.token)
    client = await machine.terminal(Pi)
    await agent.until_state("shop", "idle")
    [keeper] = machine.hooks(KEEPER)
    upgrade_in_place(chatd)
    await machine.run(*connect, CHATD_TOKEN=agent.token)
    await client.type("/reload")
    await client.shows("Reloaded")
    request = await client.prompt()
    await agent.until_state("shop", "working")
    request.say()
    await agent.until_state("shop", "idle")
    assert machine.hooks(KEEPER) == [keeper]
