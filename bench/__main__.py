import asyncio
import gc
import sys
import time

import uvloop

from bench.asking import asks, for_me, questions
from bench.at_size import claims, large
from bench.beside_ntfy import crowd, sends, wake
from bench.ceiling import ceiling
from bench.drawing import logs
from bench.fair_shares import long_search, shares
from bench.front_ends import page, reader
from bench.inboxes import inbox, joins
from bench.owner import panel, push
from bench.rig import Rig
from bench.sessions import sessions
from bench.team import team
from bench.under_load import cleanup, flood, hooked, idle, search
from bench.working_day import day, editors
from chatd.server.sockets import raise_descriptor_limit

MEASURES = {
    m.__name__: m
    for m in (
        *(sends, wake, crowd),
        *(large, claims, idle, hooked, sessions, cleanup, flood, shares, search, long_search),
        *(joins, inbox, for_me, asks, questions, team, day, editors),
        *(reader, page, logs, panel, push, ceiling),
    )
}
# An answer that never comes ends the run.
LONGEST_SECONDS = 900


async def run(measure):
    print(measure.__doc__, flush=True)
    began = time.monotonic()
    async with asyncio.timeout(LONGEST_SECONDS), Rig() as rig:
        await measure(rig)
    print(f"  ({measure.__name__} took {time.monotonic() - began:.0f} s)", flush=True)


if unknown := set(sys.argv[1:]) - set(MEASURES):
    sys.exit(f"No measure is called {unknown.pop()}. Choose from: {' '.join(MEASURES)}")
raise_descriptor_limit()
# The client's own pauses would be charged to whichever server it was measuring.
gc.freeze()
for name in sys.argv[1:] or MEASURES:
    uvloop.run(run(MEASURES[name]))
