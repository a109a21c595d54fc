"""Overlaps as claims, names and streams come and go. The keepers are played."""

import asyncio

from chatd.common.edits import File, Tree

CART = "src/cart.py"


async def changes(session, at, *, is_own=True):
    """Report that a scan found the file changed. Return whose work it is told that this meets."""
    file = File(CART, None, "v1", is_own, changed_at=at, written_at=at * is_own)
    await session.report(
        tree=Tree("here", "/home/shop", "acme/shop", "main", [], "", [], [], [file])
    )
    return await hears_of(session)


async def hears_of(session):
    found = (await session.report())["overlaps"]
    await session.report(overlaps=[number for each in found for number in each["ids"]])
    return [each["name"] for each in found]


async def overlaps(agent):
    return [each["sessions"] for each in (await agent.call("chat_overview"))["overlaps"]]


async def test_a_session_that_reconnects_leaves_nobody_alone_in_its_tree(keepers, agent):
    ana, bob = [await keepers.start("shop", session_name=name) for name in ("ana", "bob")]
    await agent.claim("bob", CART)
    assert await changes(bob, 1) == []
    await bob.close()
    await agent.until_closed("bob")
    assert await changes(ana, 1, is_own=False) == []


async def test_a_claimant_that_reconnects_is_not_told_to_merge_its_own_tree(keepers, agent):
    ana, bob = [await keepers.start("shop", session_name=name) for name in ("ana", "bob")]
    await changes(ana, 1)
    await changes(bob, 1, is_own=False)
    await bob.close()
    await agent.until_closed("bob")
    assert "changed_by" not in await agent.claim("bob", CART)


async def test_a_claim_that_has_expired_leaves_no_overlap_to_the_next(keepers, agent):
    bob = await keepers.start("shop", session_name="bob")
    await agent.claim("ana", CART)
    assert await changes(bob, 1) == ["ana"]
    for key in (CART, "src/"):
        await agent.claim("ana", key)
    assert await overlaps(agent) == [["ana", "bob"]]
    await agent.claim("ana", CART, "src/", hold_seconds=0.01)
    await asyncio.sleep(0.02)
    await agent.claim("ana", CART)
    assert await overlaps(agent) == []
    assert await changes(bob, 2) == ["ana"]


async def test_a_session_that_takes_the_claimants_name_does_not_meet_itself(keepers, agent):
    bob = await keepers.start("shop", session_name="bob")
    await agent.claim("ana", CART)
    assert await changes(bob, 1) == ["ana"]
    await bob.join(session_name="ana", source="chosen")
    assert await overlaps(agent) == []
