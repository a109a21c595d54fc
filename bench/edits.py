"""What it costs to follow edits, through the real hooks in repositories of two sizes."""

import asyncio
import shutil
import time
from itertools import count
from statistics import median

import aiohttp

from bench.rig import NO_LIMITS, Rig, scaled
from tests.support.agents import Agent
from tests.support.editors import Editor
from tests.support.hooks import KEEPER, FakeClaude, hooks_of
from tests.support.processes import Shell
from tests.support.repositories import Tree, numbered

ROUNDS = 10
# A quick model edits about so often.
PACE_SECONDS = 3
IDLE_SECONDS = scaled(30)
FORMATTED = 5000


async def connected(rig):
    """A home in which Claude Code's hooks are set up, and an agent of its account."""
    site = await rig.chatd(**NO_LIMITS)
    http = await rig.enter_async_context(aiohttp.ClientSession())
    agent = Agent(http, site.daemon.url, await site.account())
    (home := rig.folder / "home").mkdir()
    shell = Shell(home, CHATD_URL=agent.url, CHATD_TOKEN=agent.token).without_clients()
    (home / "bin/git").symlink_to(shutil.which("git"))
    await shell.ok("connect", "claude")
    return shell, agent


def name_of(number):
    return f"part{number // 100}/file{number}.py"


async def share_of_a_core(shell, client, action):
    """That of the client's keeper and its git, in percent."""
    [keeper] = [p for p in hooks_of(shell, KEEPER) if f" {client.pid}," in p.cmdline()[-2]]
    spent, began = sum(keeper.cpu_times()[:4]), time.monotonic()
    result = await action
    return 100 * (sum(keeper.cpu_times()[:4]) - spent) / (time.monotonic() - began), result


async def measure(files):
    async with Rig() as rig:
        shell, agent = await connected(rig)
        texts = {name_of(number): numbered(40, number) for number in range(files)}
        main = Tree.new(rig.folder / "shop", files=texts)
        trees = [main.worktree(name) for name in ("ana", "bob")]
        await asyncio.sleep(1)
        for tree in trees:
            # An agent's first `git status` does this too.
            tree.git("update-index", "--refresh")
        for number in range(2 * ROUNDS):
            trees[0].change(10, path=name_of(number))
        clients = [rig.enter_context(FakeClaude(shell, tree.root)) for tree in trees]
        _, bob = [
            await Editor(client, agent, tree, tree.root.name).begin()
            for client, tree in zip(clients, trees, strict=True)
        ]
        numbers = count()

        async def edits():
            """Seconds from each edit until a tool call would bring its line."""
            times = []
            for _ in range(ROUNDS):
                began, path = time.monotonic(), name_of(next(numbers))
                # Early in a turn, the line may come with the edit's own result.
                if not await bob.edits(10, path=path):
                    await bob.client.noted()
                times.append(time.monotonic() - began)
                assert path in await bob.next_line()
                await asyncio.sleep(max(0.2, PACE_SECONDS - times[-1]))
            return times

        async def report(title):
            share, times = await share_of_a_core(shell, bob.client, edits())
            print(f"  {title}: median {median(times):.2f} s to the line, most {max(times):.2f} s")
            print(f"    with an edit every {PACE_SECONDS} s, {share:.1f}% of a core")

        print(f"{files:,} tracked files")
        await report("edits")
        idle, _ = await share_of_a_core(shell, bob.client, asyncio.sleep(IDLE_SECONDS))
        print(f"  idle: {idle:.2f}% of a core, for the whole keeper")
        for number in range(2 * ROUNDS, min(files, FORMATTED)):
            bob.tree.change(1, path=name_of(number))
        await bob.runs("true")
        await asyncio.sleep(PACE_SECONDS)
        await report(f"after a formatter has touched {min(files, FORMATTED):,}")


async def main():
    for files in (500, 50_000):
        await measure(files)


if __name__ == "__main__":
    asyncio.run(main())
