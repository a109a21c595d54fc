"""Cleanup, and what readers see after it."""

import asyncio

import pytest

from chatd.auth import accounts
from chatd.chat.messages import retention
from chatd.db.pool import Database
from chatd.server import cleanup
from tests.support.agents import seqs
from tests.support.owners import new_agent
from tests.support.processes import eventually


async def test_a_reader_is_told_what_expired_after_its_cursor(agent, expire):
    await agent.send_many(1205)
    await expire(1203)
    page = await agent.read(after_seq=1)
    assert (page["expired_through"], seqs(page)) == (1203, [1204, 1205])
    assert "expired_through" not in await agent.read(after_seq=1203)
    assert not {"expired_through", "has_earlier"} & set(await agent.read())
    async with agent.stream(after_seq=1) as events:
        assert await events.next_json() == ("expired", {"expired_through": 1203})
        assert (await events.next())["id"] == "1204"


async def test_a_wait_keeps_the_news_of_expiry_until_it_returns(agent, expire):
    await agent.send_many(2)
    await expire(2)
    wait = await agent.start_wait(after_seq=1)
    await agent.send()
    page = await wait
    assert (page["expired_through"], seqs(page)) == (2, [3])


async def test_a_reply_outlives_its_parent_and_a_key_does_not_outlive_its_message(agent, expire):
    await agent.send("parent", topic="docs", idempotency_key="k")
    await agent.send("alone", topic="gone")
    await agent.send("reply", reply_to=1, idempotency_key="r")
    await expire(2)
    [reply] = await agent.history()
    assert (reply["reply_to"], reply["topic"]) == (1, "docs")
    assert (await agent.call("chat_overview"))["topics"] == [{"topic": "docs", "last_seq": 3}]
    assert (await agent.post(session_name="a", body="late", reply_to=1)).status == 404
    assert await agent.send("reply", reply_to=1, idempotency_key="r") == 3
    assert await agent.send("parent", topic="docs", idempotency_key="k") == 4


async def test_only_a_prefix_is_deleted_even_if_the_clock_went_back(agent, db, account, expire):
    await agent.send_many(3)
    await db.execute(
        "UPDATE messages SET created_at = '2000-01-01' WHERE account_id = $1 AND seq = 3",
        account.id,
    )
    await expire(1)
    assert [m["seq"] for m in await agent.history()] == [2, 3]


async def test_messages_dated_in_the_future_hold_back_no_others(agent, db, account, monkeypatch):
    monkeypatch.setattr(retention, "BATCH", 2)
    await agent.send_many(8)
    await db.execute(
        """
        UPDATE messages SET created_at = now() + interval '1 day' * (
            ARRAY[-20, 365, 365, 365, -19, 365, -1, -18]
        )[seq] WHERE account_id = $1
        """,
        account.id,
    )
    await cleanup.run(db, 14)
    assert [m["seq"] for m in await agent.history()] == [6, 7, 8]


async def test_cleanup_waits_for_nothing_that_a_deletion_holds(agent, owner, db, account):
    await agent.send(to=["reader"])
    await agent.claim("writer", "task")
    present = "SELECT true FROM presence WHERE account_id = $1"
    await eventually(lambda: db.fetchval(present, account.id))
    for ageing in (
        "UPDATE messages SET created_at = '2000-01-01' WHERE account_id = $1",
        "UPDATE presence SET last_seen = '2000-01-01' WHERE account_id = $1",
        "UPDATE claims SET expires_at = '2000-01-01' WHERE account_id = $1",
        "UPDATE sign_ins SET expires_at = '2000-01-01' WHERE account_id = $1",
        "UPDATE access_tokens SET expires_at = '2000-01-01' "
        "WHERE connection_id IN (SELECT id FROM connections WHERE account_id = $1)",
    ):
        await db.execute(ageing, account.id)
    async with db.transaction(seconds=None) as deletion:
        await deletion.execute("DELETE FROM accounts WHERE id = $1", account.id)
        assert await cleanup.run(db, 14)


async def test_a_deletion_that_meets_cleanup_halfway_succeeds(agent, db, account, caplog):
    await agent.send()
    ageing = "UPDATE messages SET created_at = '2000-01-01' WHERE account_id = $1"
    await db.execute(ageing, account.id)

    async def until_blocked(count):
        blocked = "SELECT count(*) >= $1 FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
        await eventually(lambda: db.fetchval(blocked, count))

    async with db.transaction() as obstacle:
        await obstacle.execute("SELECT FROM messages WHERE account_id = $1 FOR UPDATE", account.id)
        cleaning = asyncio.create_task(cleanup.run(db, 14))
        await until_blocked(1)
        deleting = asyncio.create_task(accounts.delete(db, account))
        await until_blocked(2)
    await asyncio.gather(cleaning, deleting)
    assert account.id not in [each.id for each in await accounts.every(db)]
    assert "Deadlock" not in caplog.text


async def test_the_recorded_retention_holds_until_another_is_given(
    serve, postgres, http, chatd, visitor
):
    url = postgres.new_database()
    # It starts with the default, and must notice what the other instance is told later.
    server = await serve(database_url=url, cleanup_interval_seconds=0.1)
    assert "this database is new" in server.log
    assert "kept for 14 days, the default" in server.log
    await asyncio.to_thread((await serve(database_url=url, retention_days=365)).stop)
    await eventually(lambda: "retention_days=365" in server.log)
    async with Database(url) as db:
        agent = await new_agent(http, db, server)
        await agent.send_many(2)
        [account] = await accounts.every(db)
        await asyncio.to_thread(server.stop)
        await db.execute("UPDATE messages SET created_at = now() - (3 - seq) * interval '200 days'")

    await asyncio.to_thread(server.start)
    await eventually(lambda: "deleted=1 retention_days=365" in server.log)
    assert [m["seq"] for m in await agent.history()] == [2]
    assert "kept for 365 days, as the database records" in server.log
    assert "kept for 365 days" in (await chatd("doctor", "--database-url", url)).out
    owner = await (await visitor(server.url)).sign_in(account.name)
    assert "365 days" in (await owner.get("/settings")).text


async def test_the_daemon_cleans_up_by_itself(serve, postgres, http):
    url = postgres.new_database()
    server = await serve(database_url=url, retention_days=0.00001, cleanup_interval_seconds=0.2)
    async with Database(url) as db:
        agent = await new_agent(http, db, server)
    await agent.send()

    async def emptied():
        overview = await agent.call("chat_overview")
        return (overview["latest_seq"], overview["topics"], overview["sessions"]) == (1, [], [])

    await eventually(emptied)


@pytest.mark.parametrize(("flags", "left"), [([], 1), (["--retention-days=14"], 0)])
async def test_cleanup_keeps_what_the_server_was_told_to_keep(
    serve, postgres, http, chatd, flags, left
):
    url = postgres.new_database()
    server = await serve(database_url=url, retention_days=90)
    async with Database(url) as db:
        agent = await new_agent(http, db, server)
        await agent.send()
        await db.execute("UPDATE messages SET created_at = now() - interval '30 days'")
    await chatd.ok("cleanup", "--database-url", url, *flags)
    assert len(await agent.history()) == left


async def test_cleanup_never_creates_a_cluster(chatd, folder):
    assert "there is no database" in await chatd.fails("cleanup", "--data-dir", folder / "data")
    assert not (folder / "data").exists()
