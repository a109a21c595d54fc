"""Three hooked agents in two projects, a watched one, their owner and a bystander."""

import asyncio
import itertools
import shutil
import time
from contextlib import AsyncExitStack, suppress

from chatd.errors import TEMPORARY
from tests.faults.crew import checker
from tests.faults.crew.edits import PATHS, Edits
from tests.faults.crew.members import Bot, Hooked, Person
from tests.faults.followers import LIMITS
from tests.faults.history import Inbox, OpenQuestions, role_of
from tests.faults.places_workload import Machine
from tests.faults.transports import CUT_OFF
from tests.support.owners import Owner
from tests.support.repositories import Tree, numbered

CATCH_UP_SECONDS = 120
# The overview lists no more.
MOST_QUESTIONS = 20


class CrewWorkload(AsyncExitStack):
    def __init__(self, agents, stage, account, history, seed):
        super().__init__()
        self.history, self.seed = history, seed
        self.working = asyncio.Event()
        self.working.set()
        # By key, and those that someone has got by number.
        self.letters, self.numbered = {}, {}
        # As the overview last showed them: the open questions, and each role's files with the time.
        self.awaiting, self.editing = frozenset(), {}
        self.asks = 0
        self._stage, self._account, self._record = stage, account, history.crew
        self._machines = [
            Machine(label, agent, stage.homes)
            for label, agent in zip(("home", "office"), agents, strict=True)
        ]

    async def prepare(self):
        for machine in self._machines:
            self.push_async_callback(machine.shell.close)
            await machine.shell.without_clients().ok("connect", "claude", *LIMITS)
            (machine.shell.home / "bin/git").symlink_to(shutil.which("git"))
        home, office = self._machines
        shop = self._repository("shop", dict.fromkeys(PATHS, numbered(9)))
        trees = {
            Hooked(role, self, machine, tree.root, "acme/shop"): tree
            for role, machine in (("cart", home), ("till", office))
            for tree in [shop.worktree(role)]
        }
        blog = self._repository("blog", None).worktree("posts")
        self.hooked = [*trees, Hooked("posts", self, home, blog.root, "acme/blog")]
        self.agents = [*self.hooked, Bot("bot", self, office, office.shell.home)]
        browser = await self.enter_async_context(Owner(office.agent.url))
        self._owner = Person(self, await browser.sign_in(self._account.name))
        self.members = {each.role: each for each in (*self.agents, self._owner)}
        self._edits = Edits(self, trees)
        for agent in self.agents:
            self.callback(agent.close)
            await agent.prepare()

    def _repository(self, name, files):
        tree = Tree.new(self._stage.folder / name / "main", files=files)
        tree.git("config", "chatd.project", f"acme/{name}")
        return tree

    def tasks(self):
        for member in self.members.values():
            yield from member.tasks()
        yield from (self._edits.run(), self._stand_by())
        yield from (self._sample_inboxes(), self._sample_overviews())

    async def until_no_ask_is_open(self):
        while self.asks:
            await asyncio.sleep(0.1)

    def acknowledged(self, seq):
        letters = reversed(self._record.letters)
        return next((each for each in letters if seq in checker.seqs_of(each)), None)

    async def lull(self):
        """Stop writing until each has what is for it. The owner dismisses what is still open."""
        self.working.clear()
        deadline = time.monotonic() + CATCH_UP_SECONDS
        while trouble := self._unfinished():
            if time.monotonic() > deadline:
                self.history.hangs.append(f"the crew did not settle: {trouble[:5]}")
                break
            await asyncio.sleep(0.2)
            await self._give_up_closed_terminals()
        for seq in {seq for seq, _ in self.awaiting}:
            await self._owner.dismiss(seq)

    async def _give_up_closed_terminals(self):
        """One that closed in an outage holds the watcher back for minutes. Let those pass."""
        if not self.members["bot"].client:
            with suppress(*TEMPORARY):
                await self._stage.db.execute(
                    """
                    WITH gone AS (
                        DELETE FROM attendance
                        WHERE account_id = $1 AND name_key = 'bot' AND holder IS NOT NULL
                    )
                    UPDATE hooked_sessions SET touched_at = now() - interval '6 minutes'
                    WHERE account_id = $1 AND name_key = 'bot'
                    """,
                    self._account.id,
                )

    def _unfinished(self):
        parts = {**self.members, "the editing": self._edits}
        busy = [f"{name} is busy" for name, each in parts.items() if each.is_busy]
        kept = [
            f"{each.role}'s inbox keeps {sorted(seqs)}"
            for each in self.hooked
            for _, _, seqs in self._record.inboxes[each.role][-1:]
            if seqs
        ]
        return busy or [*checker.unheard(self.history), *kept]

    async def _stand_by(self):
        """Someone else reads under each hooked agent's name, as `chatd read --session` does."""
        for agent, machine in itertools.cycle(itertools.product(self.hooked, self._machines)):
            await asyncio.sleep(0.05)
            name = agent.name
            with suppress(*CUT_OFF, *TEMPORARY):
                # A name that a rollback has undone has no hooks until its session takes it again.
                if await self._stage.db.fetchval(
                    "SELECT (record_of($1, $2)).holder", self._account.id, name
                ):
                    await machine.agent.get(session_name=name, for_me="true", timeout_seconds=0)

    async def _sample_inboxes(self):
        """No route shows an inbox without reading it."""
        while True:
            await asyncio.sleep(0.1)
            for agent in self.agents:
                began = time.monotonic()
                with suppress(*TEMPORARY):
                    seqs = await self._inbox_of(agent)
                    sample = Inbox(began, time.monotonic(), frozenset(seqs))
                    self._record.inboxes[agent.role].append(sample)

    async def _inbox_of(self, agent):
        """Under the name that its session has, or has yet to take again after a restore."""
        return await self._stage.db.fetchval(
            """
            SELECT ARRAY(
                SELECT seq FROM accounts, LATERAL (
                    SELECT $2 UNION SELECT name_key FROM hooked_sessions
                    WHERE account_id = $1 AND home = $3
                ) AS names (key), inbox_of(record_of($1, key), 0, latest_seq, NULL)
                WHERE id = $1 AND (record_of($1, key)).is_former IS NOT TRUE
            )
            """,
            *(self._account.id, agent.name, str(agent.folder) if agent.project else None),
        )

    async def _sample_overviews(self):
        for machine in itertools.cycle(self._machines):
            await asyncio.sleep(0.1)
            began = time.monotonic()
            with suppress(*CUT_OFF):
                answer = await machine.agent.get("/chat/overview")
                if answer.status == 200:
                    self._note(began, answer.json)

    def _note(self, began, overview):
        self.awaiting = frozenset(
            (question["seq"], role_of(name))
            for question in overview["questions"]
            for name in question["awaits"]
        )
        if len(overview["questions"]) < MOST_QUESTIONS:
            sample = OpenQuestions(began, time.monotonic(), self.awaiting)
            self._record.open_questions.append(sample)
        for session in overview["sessions"]:
            if "branch" in session:
                self.editing[session["branch"]] = (began, session.get("editing", ()))
