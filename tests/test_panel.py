"""The side panel without a script, and what its script is sent."""

import asyncio
import json
import re

from tests.support.owners import new_agent
from tests.support.processes import eventually
from tests.support.rosters import add_names


async def news(owner, **query):
    return json.loads((await owner.get("/owner/panel", params=query)).text)


def outline(html):
    """The headings and the names, in order."""
    found = re.findall(r'(?s)<h3.*?>(.*?)</h3>|data-to="(.*?)"', html)
    return [name or re.sub("<.*?>", "", heading).upper() for heading, name in found]


async def test_blocked_comes_first_then_each_project_and_the_gone_are_folded(owner, agent, keepers):
    for folder in ("shop/web", "blog/posts", "shop/api"):
        await keepers.start(folder)
    for folder, reason in (("shop/zoo", "user"), ("blog/art", "error")):
        await (await keepers.start(folder)).report(state="blocked", reason=reason)
    done = await keepers.start("shop/done")
    await agent.send(session_name="done")
    await agent.session("done")
    await done.end()
    await agent.send(session_name="ci")
    in_sight = ["BLOCKED", "zoo", "art", "ACME/BLOG", "posts", "ACME/SHOP", "api", "web"]
    in_sight += ["NO PROJECT", "ci", "1 GONE"]
    assert outline((await owner.get("/")).text) == in_sight
    assert outline((await owner.get("/?gone_page=1")).text) == [*in_sight, "done"]


async def test_thousands_of_names_and_claims_come_in_pages(owner, agent, db, account):
    await add_names(db, account, names=5000, claims=1880)
    for start in (0, 40, 80):
        await agent.claim("busy", *(f"key-{n:03}" for n in range(start, start + 40)))
    first = await news(owner)
    assert len(first["panel"]) < 20_000
    assert outline(first["panel"])[-1] == "4,991 GONE, WITH 1,871 CLAIMS"
    for page, count in ((1, 50), (100, 41), (10**30, 41)):
        assert (await news(owner, gone_page=str(page)))["panel"].count("data-to=") == 10 + count
    for page, keys in ((2, range(50, 100)), (9, range(100, 120))):
        panel = (await news(owner, claims_of="busy", claims_page=page))["panel"]
        assert re.findall(r"Release key-(\d+)", panel) == [f"{n:03}" for n in keys]
    assert (await owner.get("/owner/panel?gone_page=x")).status == 400
    assert "and others." in (await owner.get("/owner/reach")).text


async def test_an_unchanged_panel_is_not_sent_again_and_every_change_is(
    owner, agent, keepers, db, account
):
    async def settled():
        """The version, once it stands. It also changes with the minute."""
        for _ in range(5):
            version = (await news(owner))["version"]
            if "panel" not in (again := await news(owner, version=version)):
                assert len(json.dumps(again)) < 200
                return version
        raise AssertionError("the version never stands")

    api = await keepers.start("shop/api")
    # A name that it had before, and that no other table knows.
    await db.execute(
        "INSERT INTO known_names (account_id, name_key, session_name, holder, appeared_after) "
        "VALUES ($1, 'former', 'former', $2, 0)",
        account.id,
        api.holder,
    )
    for change in (
        lambda: owner.submit("/owner/forget", session_name="former"),
        lambda: agent.send(to=["owner"]),
        lambda: owner.submit("/owner/seen", through=1),
        lambda: agent.read(session_name="writer"),
        lambda: agent.claim("writer", "a"),
        lambda: db.execute(
            "UPDATE claims SET expires_at = now() WHERE account_id = $1", account.id
        ),
        lambda: api.report(state="working"),
        api.crash,
        lambda: owner.submit("/owner/forget", session_name="writer"),
    ):
        version = await settled()
        await change()
        assert "panel" in await news(owner, version=version)
    assert "panel" in await news(owner, version=await settled(), gone_page=1)


async def test_a_forgotten_name_is_free_and_brings_nothing_along(
    owner, agent, keepers, http, db, server
):
    stranger = await new_agent(http, db, server)
    await stranger.claim("api", "drafts/")
    old = await keepers.start("blog/api")
    await agent.claim("api", "drafts/")
    await owner.submit("/owner/post", body="Delete drafts/.", to="api")
    refused = await owner.submit("/owner/forget", session_name="api")
    assert (refused.status, "is live" in refused.text) == (400, True)
    await old.end()

    waiting = asyncio.create_task(agent.claim("web", "drafts/", timeout_seconds=60))
    await eventually(lambda: agent.session("web"))
    for _ in range(2):
        assert (await owner.submit("/owner/forget", session_name="API")).status == 303
    assert (await waiting)["granted"]
    assert outline((await owner.get("/?gone_page=1")).text) == ["web"]
    new = await keepers.start("shop/api")
    assert (new.name, (await new.report()).get("earlier", 0)) == ("api", 0)
    assert len(await agent.history()) == 1
    assert not (await stranger.claim("web", "drafts/"))["granted"]
