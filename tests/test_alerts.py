"""The rule of alerts, as `/chat/alerts` and an upgrade show it."""

import pytest

from chatd.db.migrate import migrate
from tests.support.databases import FIXTURES, load, sql


async def test_a_message_is_an_alert_until_it_is_answered_in_any_order(agent, owner, other_server):
    async with agent.at(other_server).stream("/chat/alerts") as stream:
        await stream.next_with("alerts", alerts=[])
        await agent.send("a secret", "@@@", to=["owner"])
        first = {"tag": "m1", "session_name": "agent", "reason": "message", "seq": 1}
        await stream.next_with("alerts", alerts=[first | {"text": "agent wrote to you"}])
    await agent.send(to=["owner"])
    await agent.send(to=["owner"])
    await owner.submit("/owner/post", body="Yes.", reply_to=3)
    await owner.submit("/owner/seen", messages="[1]")
    async with agent.stream("/chat/alerts") as stream:
        assert [alert["seq"] for alert in (await stream.next_with("alerts"))["alerts"]] == [2]
    assert (await agent.backlog("owner"))["after_seq"] == 1


@pytest.mark.parametrize(("seen_through", "unseen"), [(2, [3]), (3, None)])
async def test_an_upgrade_keeps_what_the_owner_has_seen(postgres, seen_through, unseen):
    url = postgres.new_database()
    load(next(dump for dump in FIXTURES if dump.stem == "0.2.0"), url)
    await sql(
        url,
        "INSERT INTO readers (account_id, name_key, session_name, touched_at, active, seen_through)"
        f" VALUES (1, 'owner', 'owner', now(), false, {seen_through})",
    )
    await migrate(url)
    assert await sql(url, "SELECT array_agg(seq) FROM alerts(1, 60, 100)") == unseen
