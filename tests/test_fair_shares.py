"""Long scans give true answers in bounded steps, and leave the database to other accounts."""

import asyncio

import pytest

from chatd.chat.fair_share import FairShare
from tests.support.agents import seqs
from tests.support.processes import eventually

SMALL_STEPS = {
    "chatd.chat.snapshot.STEP_MESSAGES": 3,
    "chatd.chat.messages.search.STEP_MESSAGES": 3,
}


@pytest.fixture
async def needles(agent, db, account):
    """Three needles among sixty messages, with a gap in the numbers as after a restore."""
    found = []
    for count in (20, 0, 37):
        await agent.send_many(count, "hay", topic="noise")
        found.append(await agent.send("needle"))
        await db.execute(
            "UPDATE accounts SET latest_seq = latest_seq + 1000000 WHERE id = $1", account.id
        )
    return found


async def test_reads_and_searches_are_exact_across_steps(serve, agent, needles):
    agent = agent.at(await serve(timers=SMALL_STEPS))
    page = await agent.read(after_seq=0, exclude_topics="noise", limit=2)
    assert (seqs(page), page["has_more"]) == (needles[:2], True)
    page = await agent.read(after_seq=page["next_after_seq"], exclude_topics="noise", limit=1)
    assert (seqs(page), page["has_more"]) == (needles[2:], False)
    found = await agent.call("search_messages", query="needle")
    assert (seqs(found), found["has_more"]) == (needles[::-1], False)
    assert len(await agent.history()) == 60


async def test_a_search_that_runs_out_of_time_says_where_to_go_on(serve, agent, needles):
    agent = agent.at(
        await serve(timers={**SMALL_STEPS, "chatd.chat.messages.search.LONGEST_SECONDS": 0})
    )
    results = [await agent.call("search_messages", query="needle")]
    while results[-1]["has_more"]:
        before_seq = results[-1]["next_before_seq"]
        results.append(await agent.call("search_messages", query="needle", before_seq=before_seq))
    assert [seq for result in results for seq in seqs(result)] == needles[::-1]
    assert len(results) > 10


async def test_an_account_holds_two_connections_and_accounts_take_turns_at_scans(db):
    shares, order = FairShare(db), []

    async def blocked(count):
        return await db.fetchval("SELECT count(*) FROM pg_locks WHERE NOT granted") == count

    async def run(account_id, scan):
        await shares.fetch(account_id, "SELECT pg_advisory_xact_lock_shared(13)", scan=scan)
        order.append(account_id)

    for scan, at_once in [(False, 2), (True, 1)]:
        async with db.transaction() as connection:
            await connection.execute("SELECT pg_advisory_xact_lock(13)")
            greedy = asyncio.gather(*(run(1, scan) for _ in range(50)))
            await eventually(lambda at_once=at_once: blocked(at_once))
            assert await shares.fetch(2, "SELECT 1")
            order.clear()
            modest = asyncio.create_task(run(2, scan))
            await asyncio.sleep(0)
        await asyncio.gather(greedy, modest)
    assert order.index(2) == 1
