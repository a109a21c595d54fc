"""An upgrade from 0.3.0, whose server fills the database and whose keeper goes on running."""

import asyncio

import pytest

from tests.support.agents import Agent, seqs
from tests.support.hooks import KEEPER, FakeClaude, hooks_of
from tests.support.keepers import Keepers
from tests.support.processes import Daemon
from tests.support.releases import install_release, upgrade_in_place
from tests.test_for_me import mine
from tests.test_promise_10 import answer, bodies, name_in


@pytest.fixture
async def old(folder, postgres, http, serve, home):
    """Its command, an agent of its server, and a call that upgrades both."""
    command, url = install_release("0.3.0", folder / "release"), postgres.new_database()
    as_admin = {"command": [command], "CHATD_DATABASE_URL": url}
    await home.ok("account", "add", "ana", "--password-stdin", stdin="long enough", **as_admin)
    token = await home.ok("token", "create", "--account", "ana", "--label", "a", **as_admin)
    server = Daemon(folder, [command], database_url=url)
    await asyncio.to_thread(server.start)

    async def upgrade():
        await asyncio.to_thread(server.stop)
        upgrade_in_place(command)
        await serve(**server.settings)

    yield command, Agent(http, server.url, token.strip()), upgrade
    await asyncio.to_thread(server.stop)


async def test_a_running_keeper_goes_on_and_tells_nothing_again(old, home):
    command, agent, upgrade = old
    await home.ok(
        "connect", "claude", "--url", agent.url, command=[command], CHATD_TOKEN=agent.token
    )
    with FakeClaude(home) as client:
        assert name_in(await client.start()) == "shop"
        await client.use(agent, "read_messages", session_name="shop")
        await client.stop()
        for body, to in (("For another.", "api"), ("Before.", [])):
            await agent.send(body, to=to)
        await answer(client, agent, "shop", await client.wake())
        [keeper] = hooks_of(home, KEEPER)

        await upgrade()
        for body, to in (("After.", "shop"), ("For everyone.", [])):
            await agent.send(body, to=to)
            wake = await client.wake()
            assert bodies(wake) == [body]
            await answer(client, agent, "shop", wake)
        await client.fire("UserPromptSubmit", prompt="Go on.", session_title="cart")
        await agent.until_state("cart", "working")
        assert hooks_of(home, KEEPER) == [keeper]


async def test_where_hooks_and_reads_disagree_the_lower_position_holds(old):
    _, agent, upgrade = old
    async with Keepers(agent) as keepers:
        api, web = await keepers.start("shop/api"), await keepers.start("shop/web")
        for session in (api, web):
            await agent.read(session_name=session.name)
            await session.report(active=True)
        await agent.send("For another.", to="docs")
        await agent.send("Only its hooks saw this arrive.")
        await agent.send("Only its read did.", to=["api", "web"])
        await agent.send("Its hooks did, and that is enough.", to=["api", "web"])
        await api.report(messages=[2, 4])
        await agent.read(session_name="api", after_seq=0, limit=1)
        await agent.read(session_name="web")
        await web.report(messages=[2, 4])
        await web.join(session_name="cart", source="passed")
        for session in (api, web):
            await session.close()

        await upgrade()
        assert [seqs(await mine(agent, "api", limit=1))] == [[2]]
        assert [await api.join(), await web.join()] == ["api", "cart"]
        assert [await api.told(), await web.told()] == [["Only its read did."]] * 2


async def test_a_message_that_is_held_back_makes_no_later_one_wake_again(old):
    _, agent, upgrade = old
    async with Keepers(agent) as keepers:
        api = await keepers.start("shop/api")
        await agent.read(session_name="api", exclude_topics="ci")
        await api.report(active=True, exclude_topics=["ci"])
        await agent.send("For another.", to="docs")
        await agent.send("Held back.", to="api", topic="ci")
        await api.report(messages=[await agent.send("Received.")])
        await agent.send("Its own.", "api", to="api")
        await api.close()
        await upgrade()
        await api.join()
        await api.report(exclude_topics=[])
        assert await api.told() == ["Held back."]
