"""Inboxes, questions and edits through each way in, as the chat and the team grow."""

import asyncio
from collections import defaultdict
from functools import partial
from itertools import count
from statistics import median

from bench.asking import accounts
from bench.rig import timed
from chatd.common.edits import File, Hunk, Tree, Version
from tests.support.keepers import Keepers
from tests.support.owners import Owner

ROUNDS = 11
# A command's time is nearly all Python's start.
COMMAND_ROUNDS = 3
FILES, QUESTIONS = 20, 20


def _file(path, line, number):
    """Session `number` has changed one line, since two versions that all have."""
    hunks = [Hunk(line, line + 1, f"{number:06}")]
    older = [Version(version, hunks, ["abcdef"] * 3) for version in ("base", "older")]
    return File(path, [Version(f"{number}-{line}", [], []), *older], "base", True, 1, 1)


def apart(number):
    """Each has a worktree and files of its own, and meets one other session in one."""
    own = [_file(f"src/part{number}/{n}.py", 1, number) for n in range(FILES - 1)]
    return f"s{number}", [_file(f"src/pair{number // 2}.py", 1, number), *own]


def same_files(number):
    """All have changed the same files in their worktrees, and each meets 19 others in one."""
    shared = [_file(f"src/{n}.py", 2 * number, number) for n in range(FILES - 1)]
    return f"s{number}", [_file("CHANGELOG.md", number // 20 * 2, number), *shared]


def one_tree(number):
    """All but the first share a tree. Each reports its 100 changed files, and wrote one."""
    files = [_file(f"src/{n}.py", 1, 0) for n in range(100)]
    own = files.pop(number // 2)
    others = [file._replace(is_own_edit=False, written_at=0) for file in files]
    return ("main", [own, *others]) if number else apart(0)


class Team:
    """Sessions of one project. `layout` gives the tree and the changed files of each."""

    def __init__(self, agent, shell, owner, layout):
        self.agent, self.shell, self.owner, self._layout = agent, shell, owner, layout
        self.sessions, self._open, self._edits = [], [], count()

    async def gather(self, keepers, size):
        for number in range(size):
            self.sessions.append(await keepers.start(f"shop/s{number}", state="working"))
            await self._report(number)
        await self.agent.post(session_name="blog", body="Done.", to="s2", project="acme/blog")
        for _ in range(QUESTIONS):
            await self.agent.send("May I deploy?", "s2", to="owner")
            await self._ask()

    async def _report(self, number, *more):
        name, files = self._layout(number)
        about = name, f"/home/shop/{name}", "acme/shop", name, [f"{number:010}"], "", [], []
        return await self.sessions[number].report(tree=Tree(*about, [*more, *files]))

    async def _ask(self):
        asked = await self.agent.post(session_name="s2", body="?", to="s3", timeout_seconds=0.001)
        self._open.append(asked.json["seq"])

    async def meet(self):
        """From a report of an edit until the other side's keeper has its line."""
        path = f"src/new{next(self._edits)}.py"
        mail = await self._report(0, _file(path, 1, 0))
        # Those that it has not been told of come first.
        while told := [each for overlap in mail["overlaps"] for each in overlap["ids"]]:
            mail = await self.sessions[0].report(overlaps=told)

        async def line():
            reporting = asyncio.create_task(self._report(1, _file(path, 1, 1)))
            while path not in str((await self.sessions[0].mail())["overlaps"]):
                pass
            return reporting

        meeting = asyncio.create_task(line())
        milliseconds = await timed(meeting)
        await meeting.result()
        return milliseconds

    async def dismiss(self):
        await self._ask()
        return await timed(self.page("/owner/dismiss", seq=self._open.pop()))

    async def page(self, address, **form):
        page = await (self.owner.submit(address, **form) if form else self.owner.get(address))
        assert page.status in (200, 303), page

    async def http(self, path, **values):
        answer = await self.agent.request("POST" if values else "GET", path, json=values or None)
        assert answer.status == 200, answer

    async def claim(self):
        assert (await self.agent.claim("s0", "src/"))["changed_by"]

    async def edit(self):
        await self._report(4, _file("src/own.py", next(self._edits), 4))

    async def brief(self):
        assert (await self.sessions[3].report(greets=True))["questions"]

    def actions(self):
        """Each gives its milliseconds."""
        claim = {"session_name": "s0", "keys": ["src/"]}
        read = {"session_name": "s3", "for_me": True}
        whole = {
            "An edit's report, until it is confirmed": self.edit,
            "A briefing": self.brief,
            "A read of an inbox, MCP": partial(self.agent.read, **read),
            "A read of an inbox, HTTP": partial(
                self.http, "/chat?session_name=s3&for_me=true&timeout_seconds=0"
            ),
            "A read of an inbox, command": partial(
                self.shell.ok, "read", "--session=s3", "--for-me"
            ),
            "The overview, MCP": partial(self.agent.call, "chat_overview"),
            "The overview, HTTP": partial(self.http, "/chat/overview"),
            "The overview, command": partial(self.shell.ok, "overview"),
            "A claim with changed_by, MCP": self.claim,
            "A claim with changed_by, HTTP": partial(self.http, "/chat/claim", **claim),
            "A claim with changed_by, command": partial(
                self.shell.ok, "claim", "--session=s0", "src/"
            ),
            "The owner's inbox, HTTP": partial(self.http, "/chat/inbox"),
            "The owner's inbox, command": partial(self.shell.ok, "inbox"),
            "The panel": partial(self.page, "/owner/panel"),
            "The chat page": partial(self.page, "/"),
            "For you": partial(self.page, "/?list=you"),
            "Open questions": partial(self.page, "/?list=questions"),
            "A quiet project's view": partial(self.page, "/?project=acme/blog"),
            "A quiet sender's view": partial(self.page, "/?sender=blog"),
        }
        parts = {"An edit's report, until the other has its line": self.meet}
        parts["Dismiss"] = self.dismiss
        return parts | {label: partial(_time, action) for label, action in whole.items()}


async def _time(action):
    return await timed(action())


async def _measure(rig, cells, chat, size, layout):
    """Add a cell to each action's row."""
    _, agent, shell, account = chat
    async with Keepers(agent) as keepers, Owner(agent.url) as owner:
        team = Team(agent, shell, await owner.sign_in(account.name), layout)
        await team.gather(keepers, size)
        for label, action in team.actions().items():
            rounds = COMMAND_ROUNDS if label.endswith("command") else ROUNDS
            spent = rig.processor_seconds()
            times = [await action() for _ in range(rounds)]
            spent = (rig.processor_seconds() - spent) * 1000 / rounds
            cells[label].append(f"{median(times):.1f} ms ({spent:.0f})")


def _print(cells):
    print("  In brackets is the CPU of chatd and PostgreSQL for a round, with its preparation.")
    for label, row in cells.items():
        print(f"  {label}: {', '.join(row)}")


async def day(rig):
    """20 sessions that edit and ask, at 1,000 and at 200,000 messages"""
    cells = defaultdict(list)
    async for chat in accounts(rig):
        await _measure(rig, cells, chat, 20, apart)
    _print(cells)


async def editors(rig):
    """200 sessions that edit: mostly apart, all in the same 20 files, and all in one tree"""
    cells, layouts = defaultdict(list), iter((apart, same_files, one_tree))
    async for chat in accounts(rig, sizes=[1000] * 3):
        await _measure(rig, cells, chat, 200, next(layouts))
    _print(cells)
