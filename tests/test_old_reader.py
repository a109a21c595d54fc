"""The reader and the watcher of 0.1.0, from the project's history, against this server."""

import json

import pytest

from tests.support.agents import seqs
from tests.support.processes import finish
from tests.support.releases import install_release
from tests.support.watchers import Watch


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return {"command": [install_release("0.1.0", tmp_path_factory.mktemp("0.1.0"))]}


async def test_the_old_reader_sends_waits_and_looks_around(reader, agent, old):
    assert await reader.ok("send", "--session", "me", "hi", **old) == "Sent #1 in general.\n"
    waiting = await reader.start("wait", "--session", "me", "--json", **old)
    await agent.until_waiting("me")
    await agent.send("an answer", to=["me"])
    assert seqs(json.loads((await finish(waiting)).out)) == [2]
    await agent.call("claim", session_name="writer", keys=["task"])
    assert "  | an answer\n" in await reader.ok("read", **old)
    assert "  | an answer\n" in await reader.ok("search", "answer", **old)
    assert "\nwriter " in await reader.ok("overview", **old)


async def test_the_old_watcher_wakes_again_after_a_read(reader, agent, old):
    await agent.read(session_name="me")
    watcher = await Watch(reader).start("me", **old)
    for number in (1, 2):
        await agent.send()
        assert f"after_seq={number - 1}," in await watcher.notice(number)
        await agent.read(session_name="me")


async def test_a_sign_in_is_shared_between_the_old_reader_and_the_new(
    chatd, server, owner, db, account, old
):
    login = await chatd.start("login", "--url", server.url, **old)
    await owner.decide((await login.stderr.readline()).decode().split()[1])
    assert (await finish(login)).status == 0
    for reader in ({}, old):
        await db.execute(
            "UPDATE access_tokens SET expires_at = now() FROM connections "
            "WHERE connection_id = id AND account_id = $1",
            account.id,
        )
        assert await chatd.ok("read", **reader) == "Continue with --after 0\n"
