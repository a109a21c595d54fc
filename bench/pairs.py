"""Replays pairs of real features in two worktrees, through the real hooks, keepers and server.

The folder holds `conflicts.csv`, with the columns task, first, second and conflicts, and for each
task `base.tar.gz` and `N/feature.patch`.
"""

import asyncio
import csv
import sys
import tarfile
from collections import Counter
from pathlib import Path

from bench.edits import connected
from bench.rig import Rig
from tests.support.editors import Editor
from tests.support.hooks import FakeClaude
from tests.support.repositories import Tree


def base_of(task, root):
    with tarfile.open(task / "base.tar.gz") as archive:
        archive.extractall(root, filter="data")
    return Tree.new(root, files={}).commit()


async def replay(pair, data, shell, agent):
    """Whether git conflicts, whether each side was told, and whether anything was after a merge."""
    task, label = data / pair["task"], "{task}-{first}-{second}".format(**pair)
    main = base_of(task, shell.home / label / "main")
    trees = [main.worktree(f"{label}-{side}") for side in "ab"]
    with FakeClaude(shell, trees[0].root) as one, FakeClaude(shell, trees[1].root) as other:
        first, second = editors = [
            await Editor(client, agent, tree, tree.root.name).begin()
            for client, tree in zip((one, other), trees, strict=True)
        ]

        async def turn(editor, command):
            await editor.client.prompt()
            await editor.runs(command)
            return await editor.stops()

        commit, told = "git add --all && git commit -m Work", []
        for editor, feature in zip(editors, (pair["first"], pair["second"]), strict=True):
            patch = task / feature / "feature.patch"
            told.append(await turn(editor, f"git apply --ignore-whitespace '{patch}'"))
            told.append(await turn(editor, commit))
            assert editor.tree.changed(), f"{patch} does not apply"
        told.append(await turn(first, "true"))
        conflicts = first.tree.conflicts_with(second.tree)
        assert not any(told[i] for i in (0, 1, 3)), told
        later = [
            await turn(second, f"git merge {first.name}"),
            await turn(second, commit),
            await turn(first, "true"),
            (await agent.call("chat_overview"))["overlaps"],
        ]
    for editor in editors:
        await agent.until_closed(editor.name)
    return conflicts, bool(told[2]), bool(told[4]), any(later)


async def main(data):
    with (data / "conflicts.csv").open() as table:
        pairs = list(csv.DictReader(table))
    async with Rig() as rig:
        shell, agent = await connected(rig)
        counts = Counter()
        for pair in pairs:
            conflicts, *told, told_later = await replay(pair, data, shell, agent)
            assert conflicts == (pair["conflicts"] == "yes"), f"git disagrees with {pair}"
            counts.update(
                {conflicts: 1, ("told", conflicts): all(told) if conflicts else any(told)}
            )
            counts["later"] += told_later
            if told != [conflicts] * 2 or told_later:
                print(f"wrong: {pair}, told {told}, after the merge {told_later}")
    print(f"Both sides were told of {counts['told', True]} of {counts[True]} conflicts.")
    print(f"Either was told in {counts['told', False]} of {counts[False]} clean pairs.")
    print(f"After a merge, anything was told or listed in {counts['later']} of {len(pairs)}.")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: bench/run-pairs FOLDER")
    asyncio.run(main(Path(sys.argv[1]).resolve()))
