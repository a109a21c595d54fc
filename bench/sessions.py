"""What stored sessions cost: a message for all of them, joining at once, and a turn."""

import asyncio
import time
from statistics import median

import aiohttp

from bench.rig import NO_LIMITS, timed
from tests.support.agents import Agent
from tests.support.keepers import Keepers
from tests.support.proxy import Proxy

LISTENERS = 500
JOINERS = 300


async def sessions(rig):
    """500 idle sessions in one account, at 1,000 and at 200,000 messages"""
    site = await rig.chatd(**NO_LIMITS)
    proxy = await rig.enter_async_context(Proxy(site.db.url))
    http = await rig.enter_async_context(
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
    )
    site.daemon.settings["database_url"] = proxy.url
    await site.daemon.restart()
    for size in (1000, 200_000):
        agent = Agent(http, site.daemon.url, await site.account(size))
        async with Keepers(agent) as keepers:
            print(f"  At {size:,} messages")
            team = [await keepers.start(f"shop/{n}") for n in range(LISTENERS)]
            await _for_everyone(agent, proxy, team)
            await _for_one(agent, team[0])
            await _joining(agent, proxy)


async def _for_everyone(agent, proxy, team):
    queries, times, reads = [], [], []
    for _ in range(5):
        await asyncio.sleep(0.5)
        before, began = proxy.round_trips, time.perf_counter()
        seq = await agent.send(session_name=team[0].name)
        read = asyncio.create_task(timed(agent.get(after_seq=seq, timeout_seconds=0)))
        for session in team[1:]:
            await session.mail(last_for_you=seq)
        times.append((time.perf_counter() - began) * 1000)
        reads.append(await read)
        queries.append(proxy.round_trips - before)
    print(
        f"    A message for everyone: {median(queries)} queries with its send and a read, "
        f"{median(times):.0f} ms to the last session, and {median(reads):.0f} ms for that read"
    )


async def _for_one(agent, session):
    async def message(to):
        seq = await agent.send(to=to)
        await session.mail(last_for_you=seq)
        return seq

    by_name, by_folder, reports = [], [], []
    for _ in range(25):
        for times, to in ((by_name, session.name), (by_folder, f"shop/{session.name}")):
            await asyncio.sleep(0.06)
            began = time.perf_counter()
            seq = await message(to)
            times.append((time.perf_counter() - began) * 1000)
            await asyncio.sleep(0.06)
            reports.append(await timed(session.report(messages=[seq])))
    print(
        f"    A message for one: {median(by_name):.1f} ms by name, {median(by_folder):.1f} ms by "
        f"folder. A report, until the stream has answered: {median(reports):.1f} ms"
    )


async def _joining(agent, proxy):
    holders = [f"{number:016}" for number in range(JOINERS)]
    place = {"machine": "another", "folder": "/home/blog", "running": holders}
    before, began = proxy.round_trips, time.perf_counter()
    answers = await asyncio.gather(
        *(agent.request("POST", "/chat/join", json={"holder": h, **place}) for h in holders)
    )
    assert len({answer.json["session_name"] for answer in answers}) == JOINERS
    print(
        f"    {JOINERS} that join from one folder at once: {proxy.round_trips - before} queries, "
        f"{time.perf_counter() - began:.1f} s"
    )
