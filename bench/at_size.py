"""The measures that must not grow with the chat, or with the number of claims."""

import asyncio
from collections import defaultdict
from functools import partial
from statistics import median

from bench.peers import LONG, SHORT, Http, Streamable
from bench.rig import NO_LIMITS, peers, timed, wake_times
from tests.support.owners import Owner

NAMES = TOPICS = 500


async def large(rig):
    """At 200,000 messages against 1,000, both with 500 topics and 500 names"""
    for body in (SHORT, LONG):
        print(f" bodies of {len(body)} bytes")
        times = defaultdict(lambda: defaultdict(list))
        chats = {size: await _chat_of(rig, size, body) for size in (1000, 200_000)}
        for _ in range(5):
            for size, (site, token) in chats.items():
                async for name, samples in _time_everything(site, token, size, body):
                    times[name][size] += samples
        for name, by_size in times.items():
            small, big = map(median, by_size.values())
            print(f"  {name}: {big:.2f} ms against {small:.2f} ms, {big / small:.2f}×")


async def _chat_of(rig, size, body):
    """Each name has read, and they have stopped at places all over the chat."""
    site = await rig.chatd(**NO_LIMITS)
    token = await site.account(size, body=body, topics=TOPICS, names=NAMES)
    async with peers(partial(Streamable, site.daemon.port, token), 1) as (peer,):
        for n in range(NAMES):
            place = {"after_seq": n * size // NAMES, "limit": 1}
            await peer.call("read_messages", session_name=f"agent-{n}", **place)
    await site.db.execute("ANALYZE")
    return site, token


async def _time_everything(site, token, size, body):
    make = partial(Streamable, site.daemon.port, token, body)
    async with (
        peers(make, 1, session_name="agent-1", to=["agent-2"]) as (peer,),
        peers(partial(Http, site.daemon.port, token), 1) as (script,),
        Owner(site.daemon.url) as owner,
    ):
        await owner.sign_in(site.last_account.name)
        for name, action in {
            "send": peer.send,
            "read": partial(peer.call, "read_messages", after_seq=size // 2, session_name="reader"),
            "unread": partial(script.get, "/chat/unread?session_name=agent-3", b"}"),
            "overview": partial(peer.call, "chat_overview"),
            "the chat page": partial(owner.get, "/"),
        }.items():
            yield name, [await timed(action()) for _ in range(20)]
    yield "wake", await wake_times(make, 1, 20, 0.005)


async def claims(rig):
    """A claim while 1,000 others are held, against a send"""
    site = await rig.chatd(**NO_LIMITS)
    make = partial(Streamable, site.daemon.port, await site.account())
    claim_times, send_times = [], []
    async with peers(make, 1) as (peer,):
        for n in range(100):
            keys = [f"src/module-{n}/file-{k}.py" for k in range(10)]
            await peer.call("claim", session_name=f"agent-{n}", keys=keys)
        for n in range(500):
            claim = peer.call("claim", session_name="me", keys=[f"src/new-{n}/file.py"])
            claim_times.append(await timed(claim))
            await peer.call("release", session_name="me")
            send_times.append(await timed(peer.send()))
            await asyncio.sleep(0.002)
    claim, send = median(claim_times), median(send_times)
    print(f"  {claim:.2f} ms against {send:.2f} ms, {claim / send:.2f}×")
