"""Reading only one's own mail, and asking in one call."""

import asyncio
from functools import partial
from statistics import median

import aiohttp

from bench.rig import NO_LIMITS, timed
from tests.support.agents import Agent
from tests.support.processes import Shell

SIZES = (1000, 200_000)
ROUNDS = 21


async def accounts(rig, sizes=SIZES):
    """At each size, an agent and a shell in an account whose messages are all for others."""
    site = await rig.chatd(**NO_LIMITS)
    http = await rig.enter_async_context(
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
    )
    for size in sizes:
        token = await site.account(size)
        async with site.db.connection(seconds=None) as connection:
            await connection.execute(
                """
                WITH sent AS (
                    UPDATE messages SET audience = '{web}', recipients = '{web}'
                    WHERE account_id = $1 RETURNING seq
                ), answered AS (
                    INSERT INTO questions
                    SELECT $1, seq, 'web', 'ci', 'web', 'ci', seq, false FROM sent
                )
                INSERT INTO addressed SELECT $1, seq, 'web' FROM sent
                """,
                site.last_account.id,
            )
            await connection.execute("VACUUM ANALYZE")
        shell = Shell(rig.folder, CHATD_URL=site.daemon.url, CHATD_TOKEN=token)
        yield size, Agent(http, site.daemon.url, token), shell, site.last_account


async def for_me(rig):
    """One message for a name behind all the others, against an ordinary read of one message"""
    async for size, agent, shell, _ in accounts(rig):
        await _time_reads(size, agent, shell)


async def _time_reads(size, agent, shell):
    await agent.send(to="api")

    def command(after_seq, for_me=False):
        flags = ["--for-me"] if for_me else []
        return shell.ok("read", "--session", "api", "--after", after_seq, *flags)

    ways = {
        "MCP": partial(agent.read, session_name="api"),
        "/chat": partial(agent.get, session_name="api", timeout_seconds=0),
        "chatd read": command,
    }
    for label, read in ways.items():
        mine, plain = [], []
        for _ in range(ROUNDS):
            mine.append(await timed(read(after_seq=0, for_me="true")))
            plain.append(await timed(read(after_seq=size)))
        ratio = median(mine) / median(plain)
        print(f"  At {size:,}, {label}: {median(mine):.1f} ms, {ratio:.1f}×")


async def asks(rig):
    """From the start of a reply until the asker has it"""
    async for size, agent, shell, _ in accounts(rig):
        await _time_asks(size, agent, shell)


async def _time_asks(size, agent, shell):
    question = {"session_name": "ci", "body": "Port?", "to": "api", "timeout_seconds": 50}
    ways = {
        "MCP": partial(agent.call, "send_message", **question),
        "/chat": partial(agent.post, **question),
        "chatd ask": partial(shell.ok, "ask", "--session", "ci", "--to", "api", "Port?"),
    }
    seq = size
    for label, ask in ways.items():
        times = []
        for _ in range(ROUNDS):
            asking = asyncio.create_task(ask())
            await agent.get(after_seq=seq)
            await asyncio.sleep(0.05)
            replying = asyncio.create_task(agent.send("8080.", "api", reply_to=seq + 1))
            times.append(await timed(asking))
            seq = await replying
        print(f"  At {size:,}, {label}: {median(times):.1f} ms")


async def questions(rig):
    """Twenty open questions behind all the other messages, each of which was one and is answered"""
    async for size, agent, shell, _ in accounts(rig):
        await _time_questions(size, agent, shell)


async def _time_questions(size, agent, shell):
    for _ in range(20):
        await agent.post(session_name="ci", body="Port?", to="web", timeout_seconds=0.01)
    await agent.read(session_name="web", after_seq=size)
    ways = {
        "the overview over MCP": partial(agent.call, "chat_overview"),
        "the overview over /chat": partial(agent.request, "GET", "/chat/overview"),
        "chatd overview": partial(shell.ok, "overview"),
        "a send of the addressee's": partial(agent.send, "Hello.", "web", to="docs"),
    }
    for label, call in ways.items():
        times = [await timed(call()) for _ in range(ROUNDS)]
        print(f"  At {size:,}, {label}: {median(times):.1f} ms")
