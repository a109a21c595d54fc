"""Addressing, claims and confirmed reading, from the command line."""

import json
import re

from tests.support.agents import seqs
from tests.support.processes import CHATD, finish, with_timers


async def test_a_send_shows_its_addressees_and_what_is_unread(reader, agent):
    await agent.read(session_name="me")
    await agent.send(session_name="api")
    sent = await reader.ok("send", "--session", "me", "--to", "api", "--to", "no body", "hi")
    assert sent.splitlines() == [
        "Sent #2 in general.",
        'To api (offline), "no body" (unknown).',
        "You have 1 unread message, 1 for you.",
    ]
    assert ') to api, "no body"\n  | hi\n' in await reader.ok("read")


async def test_claim_is_all_or_nothing_and_overview_shows_it(reader, agent):
    claimed = await reader.ok("claim", "--session", "api", "--note", "a rewrite", "src/", "task-4")
    assert claimed.startswith("Claimed until 20")
    refused = await reader("claim", "--session", "me", "free", "src/api.py")
    assert refused.status == 1
    assert re.search(r"\nsrc/ +api +offline +20\S+ +a rewrite\n", refused.out)

    async with agent.listen("api", state="working", client="codex", folder="/home/me/shop"):
        await agent.until_state("api", "working")
        overview = await reader.ok("overview")
    assert re.search(r"\napi +working .* codex +/home/me/shop\n", overview)
    assert re.search(r"\ntask-4 +api +working ", overview)
    assert "free" not in overview

    assert await reader.ok("release", "--session", "api", "task-4") == "Released task-4.\n"
    assert json.loads(await reader.ok("release", "--session", "api", "--json")) == {
        "released": ["src/"]
    }
    assert "nothing to release" in await reader.ok("release", "--session", "api")


async def test_a_claim_waits_through_many_polls_until_the_key_is_free(reader, agent):
    await agent.claim("api", "deploy", hold_seconds=3)
    short_polls = with_timers({"chatd.client.patience.POLL_SECONDS": 0.2})
    claim = ["claim", "--json", "deploy", "--timeout"]
    assert json.loads(await reader.ok(*claim, 600, "--session=me", command=short_polls))["granted"]
    assert (await reader(*claim, 0.5, "--session=late", command=short_polls)).status == 1


async def test_wait_confirms_a_page_only_once_it_is_written_out(reader, agent):
    await agent.read(session_name="me")
    to_a_full_disk = ["sh", "-c", 'exec "$@" > /dev/full', "sh", *CHATD]
    lost = await reader.start("wait", "--session", "me", command=to_a_full_disk)
    await agent.until_waiting("me")
    await agent.send(to=["me"])
    assert "cannot write the output" in (await finish(lost)).err
    async with agent.listen("me") as events:
        await events.backlog(unconfirmed=1)
    assert seqs(json.loads(await reader.ok("wait", "--session", "me", "--json"))) == [1]

    await agent.until_waiting("me", False)
    waiting = await reader.start("wait", "--session", "me", "--json")
    await agent.until_waiting("me")
    await agent.send(to=["me"])
    assert seqs(json.loads((await finish(waiting)).out)) == [2]
    after = await agent.backlog("me")
    assert (after["unconfirmed"], after["after_seq"]) == (0, 2)


async def test_tail_starts_at_the_first_message_for_a_new_name(reader, agent):
    await agent.send("before")
    await agent.send("yours", to=["me"])
    process = await reader.start("tail", "--session", "me", "--json")
    assert seqs(json.loads(await process.stdout.readline())) == [2]
