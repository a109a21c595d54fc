"""What a name's record costs where it could grow: beside many names, and behind many messages."""

import asyncio
import itertools
from statistics import median

import aiohttp

from bench.rig import NO_LIMITS, timed
from chatd.chat.names import folder_key
from tests.support.agents import Agent
from tests.support.keepers import Keepers
from tests.support.owners import Owner

ROUNDS = 21
OLD_NAMES, ENDED_RUNS = 50_000, 20_000
CROWD = """
    WITH runs AS (
        INSERT INTO hooked_sessions (
            account_id, holder, name_key, session_name, machine, home, home_key, folder_key, state,
            began_after, touched_at
        ) SELECT $1, 'run-' || n, name, name, 'laptop', $2, key, key, 'ended', 0, now()
        FROM generate_series(1, $4::int + $5::int) AS n, LATERAL (
            -- The later ones have lost their name to a successor.
            SELECT $3 || CASE WHEN n BETWEEN 2 AND $4 THEN '-' || n ELSE '' END,
                CASE WHEN n <= $4 THEN $6 END
        ) AS named (name, key) RETURNING holder, name_key, home_key
    )
    INSERT INTO known_names (account_id, name_key, session_name, holder, is_used, appeared_after)
    SELECT $1, name_key, name_key, holder, true, 0 FROM runs WHERE home_key IS NOT NULL
"""


async def _agent(rig, site, messages=0):
    http = await rig.enter_async_context(aiohttp.ClientSession())
    return Agent(http, site.daemon.url, await site.account(messages))


async def joins(rig):
    """A join from ~/shop, beside 50,000 old names and 20,000 ended runs"""
    site, holders = await rig.chatd(**NO_LIMITS), map(str, itertools.count())
    cases = {
        "an empty account": None,
        "names with another prefix": ("/home/blog", "blog"),
        "its own prefix, from another folder": ("/other/x", "shop"),
        "its own prefix and folder": ("/home/shop", "shop"),
        "both of its prefixes, from another folder": ("/other/x", "shop", "home-shop"),
    }
    for label, old in cases.items():
        agent = await _agent(rig, site)
        async with site.db.connection(seconds=None) as connection:
            for prefix in old[1:] if old else ():
                crowd = old[0], prefix, OLD_NAMES // len(old[1:]), ENDED_RUNS, folder_key(old[0])
                await connection.execute(
                    CROWD.replace("run-", prefix), site.last_account.id, *crowd
                )
            await connection.execute("VACUUM ANALYZE")
        times = []
        for holder in itertools.islice(holders, ROUNDS):
            values = {"holder": holder, "machine": "laptop", "folder": "/home/shop", "host": "h"}
            times.append(await timed(agent.request("POST", "/chat/join", json=values)))
            await agent.request("POST", "/chat/session", json={"holder": holder, "ended": True})
        print(f"  {label}: {median(times):.1f} ms")


async def inbox(rig):
    """A session's inbox, after messages for everyone that came while it was away"""
    site = await rig.chatd(**NO_LIMITS)
    for size, project in itertools.product((1000, 200_000), ("acme/shop", "acme/blog")):
        agent = await _agent(rig, site, size)
        async with site.db.connection(seconds=None) as connection:
            await connection.execute(
                """
                WITH sent AS (UPDATE messages SET project = $2 WHERE account_id = $1)
                INSERT INTO known_names
                    (account_id, name_key, session_name, project, appeared_after)
                VALUES ($1, 'api', 'api', 'acme/shop', 0)
                """,
                *(site.last_account.id, project),
            )
            await connection.execute("VACUUM ANALYZE")
        async with Keepers(agent) as keepers, Owner(agent.url) as owner:
            await owner.sign_in(site.last_account.name)
            await agent.claim("api", "src/")
            times = {"the panel, while it is away": await _median(owner.get, "/owner/panel")}
            joining = asyncio.create_task(keepers.start("shop/api"))
            times["its join"], api = await timed(joining), await joining
            times["a message and its receipt"] = await _median(_exchange, agent, api)
            times["a send"] = await _median(agent.send, "Hello.", "api")
        whose = "its own" if project == "acme/shop" else "another"
        results = ", ".join(f"{label} {ms:.1f} ms" for label, ms in times.items())
        print(f"  {size:,} from {whose} project: {results}")


async def _exchange(agent, session):
    await session.report(messages=[await agent.send(to=session.name)])


async def _median(action, *arguments):
    times = []
    for _ in range(ROUNDS):
        # A stream that has just had news waits a moment with the next.
        await asyncio.sleep(0.06)
        times.append(await timed(action(*arguments)))
    return median(times)
