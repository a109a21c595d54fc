"""The measures that compare chatd with itself: idle, cleaning up and flooded."""

import asyncio
import time
from functools import partial
from statistics import median

import psutil

from bench.peers import Http, Streamable
from bench.rig import NO_LIMITS, p99_against, peers, scaled, timed, times_during, wake_times
from tests.support.processes import Shell
from tests.support.proxy import Proxy

MILLION = 1_000_000
IDLE_SECONDS = scaled(60)


async def idle(rig):
    """10,000 open waits"""
    site = await rig.chatd(**NO_LIMITS)
    make = partial(Streamable, site.daemon.port, await site.account())
    process = psutil.Process(site.daemon.process.pid)
    seq = len(await wake_times(make, 20, rounds=5, settle=0.1)) + 1
    before = process.memory_info().rss
    async with peers(make, 10_000) as waiters:
        answers = []
        for number, waiter in enumerate(waiters):
            answers.append(await waiter.arm(seq, f"waiter-{number}"))
            if number % 100 == 0:
                await asyncio.sleep(0.1)
        # Until every one has become a stream.
        await asyncio.sleep(15)
        start = process.cpu_times()
        await asyncio.sleep(IDLE_SECONDS)
        end, each = process.cpu_times(), (process.memory_info().rss - before) / len(waiters)
        async with peers(make, 1) as (sender,):
            await sender.send()
        await asyncio.gather(*answers)
    own, kernel = (end.user - start.user) / IDLE_SECONDS, (end.system - start.system) / IDLE_SECONDS
    print(f"  {each / 1000:.1f} KB each, {own + kernel:.1%} of a core ({kernel:.1%} in the kernel)")


async def hooked(rig):
    """1,000 idle sessions, each with its hook's stream open"""
    site = await rig.chatd(**NO_LIMITS)
    token = await site.account(1000)
    async with Proxy(site.db.url) as proxy:
        site.daemon.settings["database_url"] = proxy.url
        await site.daemon.restart()
        process = psutil.Process(site.daemon.process.pid)
        async with peers(partial(Http, site.daemon.port, token), 1000) as sessions:
            for number, session in enumerate(sessions):
                await session.listen(f"session-{number}")
            await asyncio.sleep(15)
            start, queries = sum(process.cpu_times()[:2]), proxy.round_trips
            await asyncio.sleep(IDLE_SECONDS)
            share = (sum(process.cpu_times()[:2]) - start) / IDLE_SECONDS
            rate = (proxy.round_trips - queries) * 60 / IDLE_SECONDS
            print(f"  {share:.1%} of a core, {rate:.0f} queries a minute")


async def cleanup(rig):
    """Sends, 200 a second, while cleanup deletes 1,000,000 of that account's messages"""
    site = await rig.chatd(**NO_LIMITS)
    make = partial(Streamable, site.daemon.port, await site.account(MILLION, age_days=30))

    async def send_times_during(event):
        async with peers(make, 1) as (sender,):
            return await times_during(event, sender.send)

    usual, _ = await send_times_during(asyncio.sleep(15))
    began = time.monotonic()
    during, report = await send_times_during(
        Shell(rig.folder).ok("cleanup", "--database-url", site.db.url)
    )
    assert f"deleted={MILLION} " in report
    print(f"  {p99_against(during, usual)}; cleanup took {time.monotonic() - began:.0f} s")


async def flood(rig):
    """A quiet account's wake while 16 senders flood another, at the default limits"""
    site = await rig.chatd()
    usual, during = [], []

    async def quiet_wakes():
        # A new account each time, to stay under the send limit.
        return await wake_times(
            partial(Streamable, site.daemon.port, await site.account()), 1, 500, 0.01
        )

    async def hammer(sender):
        while True:
            await sender.try_send()

    for _ in range(scaled(3)):
        usual += await quiet_wakes()
        async with peers(
            partial(Streamable, site.daemon.port, await site.account()), 16
        ) as senders:
            flooding = asyncio.gather(*map(hammer, senders), return_exceptions=True)
            during += await quiet_wakes()
            flooding.cancel()
            await asyncio.wait([flooding])
            flooding.exception()
    print(f"  {p99_against(during, usual)}")


async def search(rig):
    """A search that finds nothing in 100,000 messages"""
    site = await rig.chatd()
    scan = "SELECT count(*) FROM messages WHERE strpos(body, 'absent') > 0"
    searches, scans = [], []
    async with (
        peers(partial(Streamable, site.daemon.port, await site.account(100_000)), 1) as (peer,),
        site.db.connection(seconds=None) as connection,
    ):
        await connection.execute("SET max_parallel_workers_per_gather = 0")
        for _ in range(21):
            searches.append(await timed(peer.call("search_messages", query="absent")))
            scans.append(await timed(connection.fetch(scan)))
    print(f"  {median(searches):.0f} ms, against {median(scans):.0f} ms for a sequential scan")
