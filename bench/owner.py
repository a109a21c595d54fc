"""The measures of the owner's panel and of Web Push."""

import asyncio
import json
import time
from functools import partial
from statistics import median

import aiohttp
import psutil

from bench.peers import Streamable
from bench.rig import NO_LIMITS, p99_against, peers, timed
from tests.support.agents import Agent
from tests.support.keepers import Keepers
from tests.support.owners import Owner
from tests.support.push import TIMERS, push_service
from tests.support.rosters import add_names

ROUNDS = 100


async def panel(rig):
    """The open chat page's requests, with 20 live sessions, 5,000 old names and 2,000 claims"""
    site = await rig.chatd(**NO_LIMITS)
    http = await rig.enter_async_context(aiohttp.ClientSession())
    agent = Agent(http, site.daemon.url, await site.account(10_000))
    await add_names(site.db, site.last_account, names=5000, claims=2000)
    await site.db.execute("ANALYZE")
    server = psutil.Process(site.daemon.process.pid)
    async with Keepers(agent) as keepers, Owner(site.daemon.url) as owner:
        for number in range(20):
            await keepers.start(f"shop/{number}")
        await owner.sign_in(site.last_account.name)
        for name in ("Unchanged", "Changed", "With the gone unfolded", "Whom a post wakes"):
            version = json.loads((await owner.get("/owner/panel")).text).get("version")
            address = {
                "Unchanged": f"/owner/panel?version={version}",
                "With the gone unfolded": "/owner/panel?gone_page=50",
                "Whom a post wakes": "/owner/reach",
            }.get(name, "/owner/panel")
            size, before = len((await owner.get(address)).text), sum(server.cpu_times()[:2])
            times = [await timed(owner.get(address)) for _ in range(ROUNDS)]
            cpu = (sum(server.cpu_times()[:2]) - before) * 1000 / ROUNDS
            print(f"  {name}: {size:,} bytes, {median(times):.1f} ms, {cpu:.1f} ms of chatd's CPU")


async def push(rig):
    """From a send to its push, and sends to the owner while the push service hangs"""
    service = await rig.enter_async_context(push_service(rig.folder))
    site = await rig.chatd(
        timers={name: value for name, value in TIMERS.items() if name.endswith("SERVICES")},
        env={"SSL_CERT_FILE": str(service.certificate), "no_proxy": "*"},
        **NO_LIMITS,
    )
    make = partial(Streamable, site.daemon.port, await site.account())
    async with Owner(site.daemon.url) as owner, peers(make, 1, to=["owner"]) as (sender,):
        await owner.sign_in(site.last_account.name)
        usual = [await timed(sender.send()) for _ in range(1000)]
        device, delays = await service.device().subscribe(owner), []
        for count in range(1, 7):
            await asyncio.sleep(count / 2)
            began = time.perf_counter()
            await sender.send()
            await device.told(count)
            delays.append(time.perf_counter() - began)
        device.answering.clear()
        await sender.send()
        await device.told(len(delays) + 1)
        during = [await timed(sender.send()) for _ in range(1000)]
    print(f"  Until the push: {min(delays):.1f} to {max(delays):.1f} s")
    print(f"  A send while the service hangs: {p99_against(during, usual)}")
