"""Claims: what conflicts, what waits, and what is refused."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest

from chatd.chat.claims.holding import MAX_CLAIMS
from tests.support.agents import use
from tests.support.processes import eventually


async def release(agent, name, *keys, **more):
    return (await agent.call("release", session_name=name, keys=keys, **more))["released"]


async def held(agent):
    return {c["key"]: c["session_name"] for c in (await agent.call("chat_overview"))["claims"]}


async def test_a_claim_is_granted_or_says_who_holds_it(agent, other_server):
    async with agent.official() as client:
        granted = await use(client, "claim", session_name="Api", keys=["src/"], note="refactor")
    left = datetime.fromisoformat(granted["expires_at"]) - datetime.now(UTC)
    assert timedelta(minutes=55) < left <= timedelta(hours=1)
    holding = {
        "key": "src/",
        "session_name": "Api",
        "state": "idle",
        "note": "refactor",
        "expires_at": granted["expires_at"],
    }
    async with agent.listen("api"):
        values = {"session_name": "web", "keys": ["free", "src/api.py"]}
        refused = await agent.at(other_server).request("POST", "/chat/claim", json=values)
        assert (refused.status, refused.json) == (200, {"granted": False, "held": [holding]})
        overview = await agent.call("chat_overview")
    assert (overview["claims"], overview["latest_seq"]) == ([holding], 0)


async def test_claiming_ones_own_key_renews_it_and_keeps_its_note(agent):
    first = await agent.claim("api", "task", note="mine", hold_seconds=60)
    again = await agent.claim(" API", "task", "task/", hold_seconds=10**9)
    assert again["expires_at"] > first["expires_at"]
    assert datetime.fromisoformat(again["expires_at"]) <= datetime.now(UTC) + timedelta(days=7)
    assert [c["note"] for c in (await agent.call("chat_overview"))["claims"]] == ["mine", None]


async def test_a_release_gives_up_only_ones_own(agent):
    await agent.claim("a", "one", "two", "three")
    await agent.claim("a", "four", project="shop")
    await agent.claim("b", "five")
    assert await release(agent, "A", "one", "five", "never") == ["one"]
    assert await release(agent, "a", project="shop") == ["four"]
    answer = await agent.request("POST", "/chat/release", json={"session_name": "a"})
    assert answer.json == {"released": ["three", "two"]}
    assert await held(agent) == {"five": "b"}


async def test_a_waiting_claim_ends_at_its_timeout_or_when_the_chat_goes_off(agent, owner):
    await agent.claim("a", "key")
    waiting = asyncio.create_task(agent.claim("c", "key", timeout_seconds=600))
    assert (await agent.claim("b", "key", timeout_seconds=0.3))["granted"] is False
    await owner.set_chat(False)
    assert (await waiting)["error"] == "account_chat_disabled"


async def test_a_cancelled_claim_takes_nothing(agent):
    await agent.claim("a", "key")
    waiting = asyncio.create_task(agent.claim("b", "key", timeout_seconds=600, request_id=5))
    notice = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 5}}

    async def cancelled():
        await agent.request("POST", "/mcp", json=notice)
        return waiting.done()

    await eventually(cancelled)
    await release(agent, "a")
    assert ((await waiting)["granted"], await held(agent)) == (False, {})


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"keys": []}, "keys is required"),
        ({"keys": [f"k{n}" for n in range(51)]}, "at most 50"),
        ({"keys": ["k" * 201]}, "at most 200"),
        ({"keys": [" "]}, "blank"),
        ({"note": "n" * 201}, "at most 200"),
        ({"hold_seconds": 0}, "release it"),
        ({"session_name": "owner"}, "reserved"),
    ],
)
async def test_a_bad_claim_is_refused(agent, change, named):
    refusal = await agent.call("claim", **{"session_name": "a", "keys": ["k"], **change})
    assert (refusal["error"], named in refusal["message"]) == ("invalid_argument", True)


async def test_too_many_claims_are_refused_and_every_result_stays_small(agent):
    for batch in range(MAX_CLAIMS // 50):
        keys = [f"src/{batch}/{n}/{'ж' * 100}" for n in range(50)]
        assert (await agent.claim("a", *keys, note="ж" * 200))["granted"]
    assert (await agent.claim("a", *keys))["granted"]
    refusal = await agent.claim("b", "one more", timeout_seconds=600)
    assert (refusal["error"], str(MAX_CLAIMS) in refusal["message"]) == ("too_large", True)

    over_http = {"session_name": "b", "keys": ["src/"]}
    assert (
        len((await agent.request("POST", "/chat/claim", json=over_http)).json["held"]) == MAX_CLAIMS
    )
    await agent.send()
    for listed, result in [
        ("held", await agent.claim("b", "src/")),
        ("claims", await agent.call("chat_overview")),
        ("released", await agent.call("release", session_name="a")),
    ]:
        assert len(json.dumps(result, ensure_ascii=False, separators=(",", ":")).encode()) <= 10_000
        assert len(result[listed]) + result["omitted"][listed] == MAX_CLAIMS
        assert list(result["omitted"]) == [listed]


async def test_claims_count_against_the_send_limit(serve, agent):
    agent = agent.at(await serve(send_rate_per_minute=2))
    await agent.send()
    assert (await agent.claim("a", "one"))["granted"]
    assert (await agent.claim("a", "two"))["error"] == "rate_limited"
    assert await release(agent, "a") == ["one"]


async def test_cleanup_deletes_only_the_claims_that_ran_out(agent, db, account, expire):
    await agent.claim("a", "lasting")
    await agent.claim("a", "brief", hold_seconds=0.001)
    await expire(0)
    rows = await db.fetch("SELECT key FROM claims WHERE account_id = $1", account.id)
    assert [row["key"] for row in rows] == ["lasting"]


async def test_a_claim_that_queued_behind_the_switch_is_refused(agent, db, account):
    await agent.read()
    async with db.transaction() as connection:
        await connection.execute(
            "UPDATE accounts SET chat_enabled = false WHERE id = $1", account.id
        )
        claiming = asyncio.create_task(agent.claim("a", "key"))
        await eventually(lambda: db.fetchval("SELECT count(*) FROM pg_locks WHERE NOT granted"))
    assert (await claiming).get("error") == "account_chat_disabled"


async def test_an_empty_key_does_not_release_everything(agent):
    await agent.claim("a", "key")
    assert "blank" in (await agent.call("release", session_name="a", keys=[""])).get("message", "")
    assert await held(agent) == {"key": "a"}


async def test_a_holder_is_not_unknown_before_its_call_has_been_written_down(serve, agent):
    agent = agent.at(await serve(timers={"chatd.chat.sessions.presence.GATHER_SECONDS": 60}))
    await agent.claim("api", "src/")
    assert [claim["state"] for claim in (await agent.claim("web", "src/"))["held"]] == ["offline"]
