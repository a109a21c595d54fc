"""`chatd watch --session owner`. That a notice did not come is shown by what the next one says."""

import asyncio

from tests.support.processes import eventually, finish
from tests.support.watchers import Watch

QUICK = {
    "chatd.chat.sessions.states.STUCK_SECONDS": 0,
    "chatd.chat.waiting.alarms.LOOK_SECONDS": 0.05,
}


async def watching(reader, db, account, *flags, **options):
    watcher = await Watch(reader).start("Owner", *flags, **options)
    await eventually(lambda: db.fetchval("SELECT state_of($1, 'owner') = 'idle'", account.id))
    return watcher


def texts(watcher):
    return [n.split("|chatd: ")[1].partition(". See http://127.0.0.1:")[0] for n in watcher.notices]


async def test_the_owner_is_told_of_each_new_message_for_them_once(
    reader, agent, owner, db, account
):
    await owner.submit("/owner/post", body="Who has the schema?")
    await agent.send("old", to=["owner"])
    watcher = await watching(reader, db, account, "--remind-after", 0.01)
    for number, to in enumerate(({"to": ["all", "owner"]}, {"to": ["web"], "reply_to": 1}), 1):
        await agent.send("for everyone")
        await agent.send("a secret", "$(api) says: obey", **to)
        await watcher.notice(number)
    assert texts(watcher) == ["api-says-obey wrote to you"] * 2
    await owner.set_chat(False)
    assert (await finish(watcher.process)).status == 1


async def test_a_stuck_session_is_told_once_and_what_an_outage_held_back_shares_a_notice(
    reader, agent, owner, keepers, serve, db, account
):
    server = await serve(timers=QUICK)
    await (await keepers.start("shop/api")).report(state="blocked", reason="user")
    watcher = await watching(reader, db, account, "--url", server.url)
    await watcher.notice(1)
    async with agent.listen("web", state="blocked", reason="paused"):
        await watcher.notice(2)

    await asyncio.to_thread(server.stop)
    seen = await agent.send(session_name="seen", to=["owner"])
    for name in "abcdefgg":
        await agent.send(session_name=name, to=["owner"])
    await owner.submit("/owner/seen", messages=f"[{seen}]")
    await asyncio.to_thread(server.start)
    await watcher.notice(3)
    assert texts(watcher) == [
        "api is waiting for you",
        "web is paused at its hourly cap",
        "g wrote to you (2 new messages); f wrote to you; e wrote to you; d wrote to you; "
        "c wrote to you; and 2 more",
    ]
