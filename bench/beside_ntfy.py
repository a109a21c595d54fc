"""The measures that compare chatd with ntfy. The contenders take turns, round after round."""

import asyncio
import time
from statistics import median

from bench.peers import LONG, SHORT, WAYS_IN
from bench.rig import peers, scaled, wake_times

ROUNDS = scaled(5)


async def sends(rig):
    """Sends a second, 16 senders, one account, each send with `to` and an unread count"""

    async def measure(make):
        async def hammer(sender):
            count = 0
            while time.perf_counter() < began + 2:
                await sender.send()
                count += 1
            return count

        async with peers(make, 16, to=["reviewer"]) as senders:
            # Two names, so that each has something unread.
            for sender in senders[::2]:
                sender.extras = {"session_name": "reviewer", "to": ["sender"]}
            began = time.perf_counter()
            total = sum(await asyncio.gather(*map(hammer, senders)))
            return [total / (time.perf_counter() - began)]

    await _compare(rig, measure, "{:,.0f} a second")


async def wake(rig):
    """From the start of a send to one waiter's answer"""
    await _compare(rig, lambda make: wake_times(make, 1, rounds=200, settle=0.005), "{:.2f} ms")


async def crowd(rig):
    """Waking 1,000 waiters"""
    await _compare(rig, lambda make: wake_times(make, 1000, rounds=3, settle=1.5), "{:.0f} ms")


async def _compare(rig, measure, form):
    for body in (SHORT, LONG):
        print(f" bodies of {len(body)} bytes")
        await _take_turns(await rig.contenders(WAYS_IN, body), measure, form)


async def _take_turns(contenders, measure, form):
    rounds = {label: [] for label in contenders}
    for _ in range(ROUNDS):
        for label, make in contenders.items():
            rounds[label].append(median(await measure(make)))
    for label, results in rounds.items():
        spread = f"{form.split()[0]} to {form.split()[0]}".format(min(results), max(results))
        ratio = median(results) / median(rounds["ntfy"])
        print(f"  {label}: {form.format(median(results))}, {ratio:.1f}× ntfy (rounds: {spread})")
