"""Plays a keeper against the server's routes."""

import secrets
from contextlib import AsyncExitStack
from pathlib import PurePosixPath


class Keepers(AsyncExitStack):
    def __init__(self, agent):
        super().__init__()
        self.agent = agent
        self.running = {}

    async def start(self, folder, agent=None, state="idle", **more):
        """A session in /home/FOLDER. Its project is its first folder, unless that is given."""
        project = f"acme/{PurePosixPath(folder).parts[0]}"
        place = {"machine": "laptop", "folder": f"/home/{folder}", "project": project} | more
        session = Session(self, agent or self.agent, place)
        self.push_async_callback(session.close)
        await session.join()
        await session.report(state=state)
        return session


class Session:
    def __init__(self, keepers, agent, place):
        self.agent, self.holder = agent, secrets.token_hex(8)
        self._keepers, self._place = keepers, place
        self._revision, self._state = 0, "idle"
        self._stream = AsyncExitStack()

    async def join(self, **more):
        """Join or rejoin, open the stream, and return the name."""
        await self._stream.aclose()
        running = self._keepers.running.setdefault(self._place["machine"], set())
        running.add(self.holder)
        values = {"holder": self.holder, "host": "h", "running": [*running], **self._place, **more}
        answer = await self.agent.request("POST", "/chat/join", json=values)
        assert answer.status == 200, answer
        self.name = answer.json["session_name"]
        self.events = await self._stream.enter_async_context(
            self.agent.stream("/chat/session", session_name=self.name, holder=self.holder)
        )
        return self.name

    async def report(self, **values):
        """Return its mail once that takes account of the report."""
        await self._post(**values)
        return await self.mail(revision=self._revision)

    async def mail(self, **expected):
        return await self.events.next_with("mail", **expected)

    async def told(self):
        """The bodies that would wake it now."""
        # A look that was under way may take account of one report, and not of the last message.
        await self.report()
        mail = await self.report()
        return [message["body"] for message in mail["messages"]]

    async def close(self):
        """As when the server or the network goes away."""
        await self._stream.aclose()

    async def crash(self):
        await self.close()
        self._keepers.running[self._place["machine"]].remove(self.holder)
        await self.agent.until_closed(self.name)

    async def end(self):
        await self.crash()
        await self._post(ended=True)

    async def _post(self, **values):
        self._revision += 1
        self._state = values.pop("state", self._state)
        values |= {"holder": self.holder, "revision": self._revision, "state": self._state}
        answer = await self.agent.request("POST", "/chat/session", json=values)
        assert answer.status == 200, answer
