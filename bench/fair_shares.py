"""What one account's heavy reading costs another account."""

import asyncio
import time
from functools import partial

import aiohttp

from bench.peers import LONG, Streamable, body_of
from bench.rig import NO_LIMITS, p99_against, peers, times_during
from tests.support.agents import Agent
from tests.support.owners import Owner


async def shares(rig):
    """Beside an account of 200,000 messages of 2 KB"""
    site = await rig.chatd(**NO_LIMITS)
    heavy = partial(Streamable, site.daemon.port, await site.account(200_000, body=LONG))
    quiet = partial(Streamable, site.daemon.port, await site.account(100, body=LONG), LONG)
    nothing = {"after_seq": 0, "exclude_topics": [f"topic-{n}" for n in range(20)]}

    async def compare(label, action, count, tool, **arguments):
        usual, _ = await times_during(asyncio.sleep(10), action)
        async with peers(heavy, count) as greedy:
            load = asyncio.gather(*(each.call(tool, **arguments) for each in greedy))
            during, _ = await times_during(load, action)
        print(f"  {label}: {p99_against(during, usual)}")

    async with peers(quiet, 1) as (sender,), Owner(site.daemon.url) as owner:
        await owner.sign_in(site.last_account.name)
        label = "a send, during 50 reads that exclude everything"
        await compare(label, sender.send, 50, "read_messages", **nothing)
        label = "the chat page, during 60 searches"
        await compare(label, partial(owner.get, "/"), 60, "search_messages", query="absent")


async def long_search(rig):
    """A search that finds nothing in 90,000 messages of 16 KB"""
    site = await rig.chatd()
    token = await site.account(90_000, body=body_of(16_000))
    async with aiohttp.ClientSession() as http:
        agent, began, calls = Agent(http, site.daemon.url, token), time.monotonic(), 0
        found = {"has_more": True, "next_before_seq": None}
        while found["has_more"]:
            calls += 1
            found = await agent.call(
                "search_messages", query="absent", before_seq=found["next_before_seq"]
            )
    print(f"  {time.monotonic() - began:.1f} s, in {calls} calls")
