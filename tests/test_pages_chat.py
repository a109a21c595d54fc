"""The chat page without a script."""

import json
import re

import pytest

from chatd.auth.connections import id_for
from tests.support.owners import new_agent


def shown(page):
    return [int(seq) for seq in re.findall(r'data-seq="(\d+)"', page.text)]


def words(page):
    return " ".join(re.sub("<.*?>", "", page.text.replace("</p>", " ")).split())


async def test_a_post_is_from_the_owner_and_a_refused_one_keeps_its_text(owner, agent):
    refused = await owner.submit("/owner/post", body="my long thought", topic="No Good")
    assert (refused.status, "my long thought" in refused.text) == (400, True)
    assert "The topic &#39;No Good&#39; is not valid" in refused.text
    assert (await owner.submit("/owner/post", body="one\r\ntwo", topic="plan")).status == 303
    [message] = await agent.history()
    assert message | {"created_at": ""} == {
        "seq": 1,
        "topic": "plan",
        "session_name": "owner",
        "connection_id": "browser",
        "created_at": "",
        "from_owner": True,
        "body": "one\ntwo",
    }


async def test_with_the_chat_off_the_owner_reads_and_exports_but_does_not_post(owner, agent):
    await agent.send_many(450, "line {}\n" + "ж" * 3000)
    history = await agent.history()
    await owner.set_chat(False)
    assert 'id="m450"' in (await owner.get("/")).text
    assert [
        json.loads(line) for line in (await owner.get("/owner/export")).text.splitlines()
    ] == history
    assert (await owner.submit("/owner/post", body="no")).status == 403


async def test_signing_out_ends_the_live_stream(owner):
    async with owner.http.get(f"{owner.url}{owner.home}/owner/stream?after_seq=0") as stream:
        await owner.submit("/logout")
        assert "event: error" in await stream.text()
    assert (await owner.get("/")).location.path == "/login"


async def test_the_page_points_out_an_expired_parent_and_a_shared_name(owner, agent, oauth, expire):
    await agent.send(session_name="twin")
    await oauth.agent(await oauth.grant(owner)).send(session_name="twin", reply_to=1)
    await expire(1)
    text = (await owner.get("/")).text
    assert "#1 has expired" in text
    assert "in use on 2 connections" in text
    await owner.submit("/settings/revoke", connection_id=id_for(agent.token))
    assert "in use on" not in (await owner.get("/")).text


async def test_an_address_opens_a_message_among_its_neighbours(owner, agent, expire):
    await agent.send("root")
    await agent.send_many(119, reply_to=1)
    for address in ("/?at=40", "/?thread=40"):
        page = await owner.get(address)
        assert shown(page) == list(range(15, 91))
        assert re.search(r'id="m40".*pointed', page.text)
    assert shown(await owner.get("/?before_seq=15")) == list(range(1, 15))
    assert shown(await owner.get("/?after_seq=90")) == list(range(91, 121))
    assert (await owner.get("/?query=%2340")).location.query["at"] == "40"

    await agent.send("Merged #9000")
    assert shown(await owner.get("/?query=%239000")) == [121]
    assert "#9000 does not exist" in (await owner.get("/?at=9000")).text
    await expire(3)
    assert "#2 has expired" in (await owner.get("/?at=2")).text


async def test_a_search_in_a_topic_says_what_it_covers(owner, agent):
    await agent.send("needle", topic="a")
    text = words(await owner.get("/?topic=b&query=needle"))
    assert "No message in this topic holds" in text
    assert "Search all messages" in text


async def test_the_panel_puts_live_sessions_first_and_counts_no_excluded_message(owner, agent):
    async with agent.listen("zebra", client="codex", host="desk", folder="/src/shop") as hook:
        await hook.backlog()
        for number in range(55):
            await agent.send(session_name=f"agent-{number}", topic="noise")
        # Names that are written down together tie for the few places in sight.
        await agent.call("chat_overview")
        await agent.read(session_name="agent-54", after_seq=0, exclude_topics=["noise"])
        await agent.send(session_name="agent-53", topic="noise")
        await agent.send(session_name="agent-53")
        text = words(await owner.get("/"))
    assert "Sessions zebra idle 57 in its inbox · codex codex on desk /src/shop" in text
    assert "agent-54 offline 1 in its inbox" in text


async def test_the_composer_is_told_whom_a_post_would_wake(owner, agent):
    await agent.send(session_name="docs")
    async with agent.listen("api") as idle, agent.listen("web", state="working") as working:
        await idle.backlog(), await working.backlog()
        assert words(await owner.get("/owner/reach?to=@API, web,docs,revewer")) == (
            "Wakes api. Reaches web between tool calls. Offline, and left to read it later: docs. "
            "No session is called revewer yet."
        )
    assert words(await owner.get("/owner/reach?reply_to=1")).startswith("Wakes nobody. Offline")


@pytest.mark.parametrize("view", ["", "acme/blog"])
async def test_the_composer_says_whom_a_follow_up_reaches_from_any_view(owner, keepers, view):
    for folder in ("shop/api", "blog/web"):
        await keepers.start(folder)
    await owner.submit("/owner/post", body="Hold on.", project="acme/shop")
    assert words(await owner.get(f"/owner/reach?reply_to=1&project={view}")) == "Wakes api."


async def test_a_projects_view_has_each_spelling_of_it_and_no_other_project(owner, agent):
    for project in ("acme/shop", "Shop", "other/shop", "acme/blog", "acme/workshop", "ACME/shop"):
        await agent.post(session_name="Api", body="Done.", project=project)
    await agent.post(session_name="web", body="Done.", project="acme/shop", topic="plan")
    await agent.post(session_name="web", body="Done.", topic="plan")
    assert shown(await owner.get("/?project=acme/shop")) == [1, 2, 6, 7]
    assert shown(await owner.get("/?project=shop&sender=Api")) == [1, 2, 3, 6]
    assert shown(await owner.get("/?project=shop&topic=plan")) == [7]


async def test_names_on_several_lines_are_refused(owner):
    assert "must be one line" in (await owner.submit("/owner/post", body="x", to="a\nb")).text


async def test_the_composer_promises_nothing_for_a_reply_to_no_message(owner, agent):
    await agent.send()
    assert "has expired or never existed" in (await owner.get("/owner/reach?reply_to=2")).text


async def test_the_panel_shows_the_claim_of_a_revoked_session(owner, agent):
    await agent.claim("gone", "src/api.py")
    await owner.submit("/settings/revoke", connection_id=id_for(agent.token))
    assert re.search("Sessions gone offline .* src/api.py Release", words(await owner.get("/")))


async def test_a_session_that_returns_on_a_new_connection_is_shown_there(
    owner, agent, http, db, server, account
):
    await agent.send(session_name="shop")
    await owner.submit("/settings/revoke", connection_id=id_for(agent.token))
    async with (await new_agent(http, db, server, account)).listen("shop") as hook:
        await hook.backlog()
        text = words(await owner.get("/"))
        assert "Sessions shop idle" in text
        assert "in use on" not in text
        assert "Sessions: shop" in words(await owner.get("/settings"))
