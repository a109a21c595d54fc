"""What PostgreSQL alone can do with chatd's send, with no HTTP or MCP in front of it."""

import asyncio
import json
import time
from statistics import median

from bench.peers import SHORT
from bench.rig import timed
from chatd.auth.connections import id_for
from chatd.chat.messages.addressing import Audience
from chatd.chat.messages.appending import Send, as_record
from chatd.chat.model import Draft
from chatd.common.caller import Caller

SECONDS = 5


async def ceiling(rig):
    """The SQL function of a send, called directly"""
    site = await rig.chatd()

    async def sender(batch):
        who = id_for(await site.account())
        draft = Draft.parse({"session_name": "s", "body": SHORT})
        send = Send(Caller(0, "", who, who), draft, Audience([]))
        drafts = json.dumps([as_record(send)] * batch)
        return "SELECT * FROM append_messages($1, $2, $3)", site.last_account.id, drafts, [who]

    async def commits(statement):
        count, deadline = 0, time.perf_counter() + SECONDS
        async with site.db.connection(seconds=None) as connection:
            while time.perf_counter() < deadline:
                await connection.fetch(*statement)
                count += 1
        return count

    for accounts, batch in [(1, 1), (8, 1), (1, 100)]:
        statements = [await sender(batch) for _ in range(accounts)]
        rate = sum(await asyncio.gather(*map(commits, statements))) * batch / SECONDS
        print(f"  accounts {accounts}, messages a commit {batch}: {rate:,.0f} messages a second")

    least = ("UPDATE cleanup_state SET finished_at = now()",)
    times = {"one send": (await sender(1), []), "a one-row update": (least, [])}
    async with site.db.connection(seconds=None) as connection:
        for _ in range(500):
            for statement, samples in times.values():
                await asyncio.sleep(0.005)
                samples.append(await timed(connection.fetch(*statement)))
    for label, (_, samples) in times.items():
        print(f"  the commit of {label}, after 5 ms of quiet: {median(samples):.2f} ms")
