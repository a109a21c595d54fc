"""What a team of hooked sessions does all day, through each way in."""

from collections import defaultdict
from functools import partial
from statistics import median

from bench.asking import ROUNDS, accounts
from bench.rig import timed
from tests.support.keepers import Keepers
from tests.support.owners import Owner


async def team(rig):
    """20 live sessions in two projects, at 1,000 and at 200,000 messages"""
    times = defaultdict(list)
    async for _, agent, shell, account in accounts(rig):
        async with Keepers(agent) as keepers, Owner(agent.url) as owner:
            await owner.sign_in(account.name)
            for number in range(20):
                await keepers.start(f"{('shop', 'blog')[number % 2]}/s{number}")
            for label, action in _actions(agent, shell, owner).items():
                times[label].append(median([await timed(action()) for _ in range(ROUNDS)]))
    for label, (small, big) in times.items():
        print(f"  {label}: {small:.1f} ms, {big:.1f} ms")


def _actions(agent, shell, owner):
    to_folder = {"session_name": "s0", "body": "Port?", "to": "shop/s2"}
    to_everyone = {"session_name": "s0", "body": "Done."}
    claim = {"session_name": "s0", "keys": ["./src/*.py"], "project": "shop"}

    async def first_alerts():
        async with agent.stream("/chat/alerts") as events:
            await events.next_json()

    return {
        "A send to a folder, MCP": partial(agent.call, "send_message", **to_folder),
        "A send to a folder, HTTP": partial(agent.post, **to_folder),
        "A send to a folder, command": partial(
            shell.ok, "send", "--session=s0", "--to=shop/s2", "Port?"
        ),
        "A send to a folder, page": partial(owner.submit, "/owner/post", body="?", to="shop/s2"),
        "A send to everyone, MCP": partial(agent.call, "send_message", **to_everyone),
        "A send to everyone, HTTP": partial(agent.post, **to_everyone),
        "A send to everyone, command": partial(shell.ok, "send", "--session=s0", "Done."),
        "A send to everyone, page": partial(owner.submit, "/owner/post", body="Stop.", to="all"),
        "A claim in a project, MCP": partial(agent.call, "claim", **claim),
        "A claim in a project, HTTP": partial(agent.request, "POST", "/chat/claim", json=claim),
        "A claim in a project, command": partial(
            shell.ok, "claim", "--session=s0", "--project=shop", "./src/*.py"
        ),
        "States, MCP": partial(agent.call, "chat_overview"),
        "States, HTTP": partial(agent.get, "/chat/overview"),
        "States, command": partial(shell.ok, "overview"),
        "States, page": partial(owner.get, "/owner/panel"),
        "Alerts, HTTP": first_alerts,
    }
