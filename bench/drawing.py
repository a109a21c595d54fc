"""What it costs the server to draw long bodies."""

import json

import psutil

from bench.rig import NO_LIMITS
from chatd.web.pages.window import PAGE_BYTES
from tests.support.owners import Owner

MESSAGES = 25
ROUNDS = 5


def _record(number):
    spans = [{"id": n, "at": [[n, n + 3], [n + 4, n + 9]], "tags": ["db"]} for n in range(3)]
    return {"level": "info", "request_id": f"r-{number}", "spans": spans}


def _log(width=None):
    """As many lines as a page has room for, each cut at that width."""
    lines = (json.dumps(_record(number), separators=",:")[:width] for number in range(1000))
    return "\n".join(lines)[: PAGE_BYTES // MESSAGES * 3 // 4]


LOGS = {
    "JSON Lines": _log(),
    "Lines that are cut off, with brackets left open": _log(72),
    "Arrays of numbers, likewise": '{"level":[[[1,2],[3,4]],[[5,6],[7,\n' * 400,
}


async def logs(rig):
    """The server's CPU for a page of 25 JSON logs of 12 to 14 KB, which are not in code blocks"""
    site = await rig.chatd(**NO_LIMITS)
    server = psutil.Process(site.daemon.process.pid)
    for label, body in LOGS.items():
        await site.account(MESSAGES, body=body)
        async with Owner(site.daemon.url) as owner:
            await owner.sign_in(site.last_account.name)
            costs = [await _cost(server, owner, address) for address in ("/", "/?query=level")]
        print(f"  {label}: {costs[0]:.0f} ms, and {costs[1]:.0f} ms as the results of a search")


async def _cost(server, owner, address):
    assert (await owner.get(address)).text.count("data-seq") == MESSAGES
    before = sum(server.cpu_times()[:2])
    for _ in range(ROUNDS):
        await owner.get(address)
    return (sum(server.cpu_times()[:2]) - before) / ROUNDS * 1000
