"""A server with its private PostgreSQL, and connected clients in two projects."""

import asyncio
import re
import signal
import sys
import time
from contextlib import AsyncExitStack, suppress

import aiohttp

from chatd.db.cluster import Cluster
from chatd.db.pool import Database
from tests.clients.day.actor import Actor
from tests.clients.day.history import History, Message
from tests.clients.machine import Machine
from tests.clients.model import PATIENCE_SECONDS
from tests.support.owners import Owner, new_account, new_agent
from tests.support.processes import Daemon, open_folder
from tests.support.repositories import Tree

POLL_SECONDS = 0.1


async def patiently(test, seconds=PATIENCE_SECONDS):
    """Return whether `test` came true. The server may be down meanwhile."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(aiohttp.ClientError):
            result = test()
            if await result if asyncio.iscoroutine(result) else result:
                return True
        await asyncio.sleep(POLL_SECONDS)
    return False


class Stage(AsyncExitStack):
    def __init__(self, is_verbose, gives_up):
        super().__init__()
        self.gives_up = gives_up
        self.history, self.actors = History(), []
        self._began, self._is_verbose = time.monotonic(), is_verbose

    async def set_up(self, seats):
        folder = self.enter_context(open_folder())
        self.data_folder = folder / "data"
        self.server = Daemon(folder, data_dir=self.data_folder)
        # The judge gets them.
        self.server.errors_expected = True
        await asyncio.to_thread(self.enter_context, self.server)
        with Cluster(self.data_folder) as cluster:
            url = cluster.url
        http = await self.enter_async_context(aiohttp.ClientSession())
        async with Database(url) as db:
            account = await new_account(db)
            self._agent = await new_agent(http, db, self.server, account)
        self._owner = await self.enter_async_context(Owner(self.server.url))
        await self._owner.sign_in(account.name)

        self.machine = machine = await self.enter_async_context(Machine(folder))
        machine.folders = [machine.home / project for project in ("shop", "blog")]
        for project in machine.folders:
            # With a commit, so that each keeper follows its tree's edits.
            Tree.new(project, files={"notes.txt": "Nothing much.\n"})
        for seat in seats:
            seat.machine = machine
            machine.folders.append(seat.folder)
            tree = Tree(seat.folder)
            for file in ("AGENTS.md", "CLAUDE.md", "notes.txt"):
                tree.write(file, f"This is the seat of {seat.name}.\n")
            tree.commit()
        bare, programs = dict(machine.env), dict.fromkeys(seat.program for seat in seats)
        for program in programs:
            await machine.install(program)
        await machine.connect_with_allow(self.server.url, self._owner, *{p.name for p in programs})
        # A terminal adds its own client's variables. Another's could change its choice of model.
        machine.env = bare
        self.actors = [Actor(self, seat) for seat in seats]

    async def open_seats(self):
        for actor in self.actors:
            await actor.seat.open()
            await self.until_idle(actor)

    async def route(self, model):
        """Sessions that share a daemon or its settings share a model. Instructions tell whose."""
        actors = {actor.name: actor for actor in self.actors}
        while True:
            request = await model.requests.get()
            seat = re.search(r"This is the seat of (\S+)\.", request.whole_text)
            assert seat, f"a request came from no seat: {request.text[-300:]}"
            actors[seat[1]].requests.put_nowait(request)

    def now(self):
        return time.monotonic() - self._began

    def log(self, *words):
        if self._is_verbose:
            print(f"{self.now():7.1f}", *" ".join(words).split(), file=sys.stderr)

    def new_message(self, sender, actor, scene, is_held=False):
        mark = f"note-{len(self.history.messages) + 1}"
        message = Message(mark, sender, actor.name, scene, self.now(), is_held)
        self.history.messages[mark] = message
        self.log(sender, "sends", mark, "to", actor.name, "in", scene)
        return message

    async def send(self, message):
        """A send that a restart cuts off is made again, and timed from then."""

        async def is_stored():
            message.sent = self.now()
            values = {"body": message.mark, "idempotency_key": message.mark}
            if message.is_question:
                values["timeout_seconds"] = 1
            if message.sender == "the owner":
                return (
                    await self._owner.submit("/owner/post", to=message.to, **values)
                ).status == 303
            return (
                await self._agent.post(session_name="ci", to=[message.to], **values)
            ).status < 300

        assert await patiently(is_stored), f"the server did not take {message.mark}"

    async def restart(self, how):
        self.log("the server gets", how)
        restarting = asyncio.create_task(asyncio.to_thread(self._restart, signal.Signals[how]))
        try:
            await asyncio.shield(restarting)
        finally:
            # Only a running server stops its PostgreSQL.
            await restarting
        self.history.played[how] += 1
        self.log("the server is back")

    def _restart(self, how):
        """More patient than the server's own `stop`, since this shares the machine for an hour."""
        self.server.process.send_signal(how)
        self.server.process.wait(PATIENCE_SECONDS)
        self.server.start()

    async def states_at(self, actor):
        """Those of the live sessions in its folder, by name."""
        answer = await self._agent.get("/chat/overview")
        return {
            session["session_name"]: session["state"]
            for session in (answer.json["sessions"] if answer.status == 200 else [])
            if session.get("folder") == str(actor.seat.folder)
            and session["state"] not in ("ended", "offline")
        }

    async def until_idle(self, actor):
        """Under its own name, and with no other session in its folder."""
        states = {}

        async def is_idle():
            nonlocal states
            states = await self.states_at(actor)
            return states == {actor.name: "idle"}

        has_come = await patiently(is_idle)
        self.history.names[actor.name].update(states)
        assert has_come, f"it did not become idle: {states}"

    async def until_gone(self, actor):
        async def is_gone():
            return not await self.states_at(actor)

        assert await patiently(is_gone), "it is still live"

    async def is_owed_by(self, actor):
        questions = (await self._agent.get("/chat/overview")).json.get("questions", [])
        return any(actor.name in question["awaits"] for question in questions)

    def logged_errors(self):
        yield from re.findall(r"(?m)^(?:\S+ (?:error|critical) |Traceback).*", self.server.log)
        for name in ("keepers.log", "*.failure"):
            for file in (self.machine.home / ".local/state/chatd").rglob(name):
                if text := file.read_text():
                    yield f"{name}: {text[-1000:]}"
