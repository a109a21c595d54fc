"""Two agents in worktrees take turns on one file after another."""

import asyncio
import itertools
import random
import time

from tests.faults.history import Meeting

# More than a run uses, so that a line is never about an earlier meeting.
PATHS = [f"src/f{number}.py" for number in range(1500)]
# An edit must show, and an overlap be told, within this time without a fault.
CALM_SECONDS = 40
# Longer than the checker lets news of an end take.
THINKING_SECONDS = 4


class Edits:
    def __init__(self, crew, trees):
        """`trees` has each of the two agents' own."""
        self.is_busy = False
        self._crew, self._record, self._trees = crew, crew.history.crew, trees
        self._choices = random.Random(f"{crew.seed} edits")

    async def run(self):
        scenes = [self._lasting, self._apart, self._same, self._taken_back, self._ended_unheard]
        for path, scene in zip(PATHS, itertools.cycle(scenes), strict=False):
            await self._crew.working.wait()
            self.is_busy = True
            self._meeting = Meeting(path, scene.__name__.strip("_"), time.monotonic())
            self._record.meetings.append(self._meeting)
            await scene(*self._choices.sample(list(self._trees), 2))
            for agent in self._trees:
                async with agent.turn():
                    await self._take_back(agent)
            self._meeting.ended = min(self._meeting.ended, time.monotonic())
            self.is_busy = False

    async def _lasting(self, first, second):
        self._meeting.may_hear = frozenset({first.role, second.role})
        await self._edit(first, 5)
        await self._edit(second, self._choices.choice([5, 6]))
        began = time.monotonic()
        while not self._is_overdue(began) and (
            untold := [each for each in (first, second) if not self._has_heard(each)]
        ):
            for agent in untold:
                async with agent.turn():
                    agent.hear(await agent.client.works())
            await asyncio.sleep(0.3)
        self._meeting.must_hear = self._meeting.may_hear

    async def _apart(self, first, second):
        await self._edit(first, 5)
        await self._edit(second, 7)

    async def _same(self, first, second):
        await self._edit(first, 5, "the same")
        await self._edit(second, 5, "the same")

    async def _taken_back(self, first, second):
        await self._edit(first, 5)
        async with first.turn():
            await self._take_back(first)
        await self._edit(second, 5)

    async def _ended_unheard(self, first, second):
        """It begins and ends while the first one's model thinks, and calls no tool."""
        self._meeting.may_hear = frozenset({first.role, second.role})
        await self._edit(first, 5)
        async with first.turn():
            await self._edit(second, 5)
            async with second.turn():
                await self._take_back(second)
            self._meeting.ended = time.monotonic()
            await asyncio.sleep(THINKING_SECONDS)
            first.hear(await first.client.works())

    async def _edit(self, agent, number, text=None):
        tree, path = self._trees[agent], self._meeting.path
        async with agent.turn():
            tree.change(number, text, path)
            await self._called(agent, "Edit", file_path=str(tree.root / path))
            if self._choices.random() < 0.5:
                await self._run(agent, "commit", "-am", "Work")
        await self._until_shown(agent, True)

    async def _take_back(self, agent):
        await self._run(agent, "reset", "--hard", "main")
        await self._until_shown(agent, False)

    async def _run(self, agent, *arguments):
        await asyncio.to_thread(self._trees[agent].git, *arguments)
        await self._called(agent, "Bash", command=" ".join(["git", *arguments]))

    async def _called(self, agent, tool, **arguments):
        agent.hear(await agent.client.works(tool_name=tool, tool_input=arguments))

    async def _until_shown(self, agent, is_edited):
        began, path = time.monotonic(), self._meeting.path
        while not self._is_overdue(began):
            at, paths = self._crew.editing.get(agent.role, (0, ()))
            if at > began and (path in paths) == is_edited:
                return
            await asyncio.sleep(0.1)
        self._crew.history.hangs.append(f"{agent.role}'s change of {path} never showed")

    def _is_overdue(self, began):
        """One fault after another may keep a keeper from its server for any time."""
        ends = (strike.ended for strike in self._crew.history.strikes[-1:])
        is_calm = not self._crew.working.is_set()
        return is_calm and time.monotonic() > max([began, *ends]) + CALM_SECONDS

    def _has_heard(self, agent):
        return any(line[:2] == (agent.role, self._meeting.path) for line in self._record.lines)
