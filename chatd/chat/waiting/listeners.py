"""How a hook or a watcher follows a name: it gets the name's backlog whenever that has changed."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from chatd.chat import names
from chatd.chat.access import Gate
from chatd.chat.arguments import Arguments
from chatd.chat.messages import reading
from chatd.chat.model import Query
from chatd.chat.names import name_key
from chatd.chat.sessions.attendance import Entry
from chatd.chat.sessions.backlog import backlog
from chatd.chat.sessions.presence import Presence
from chatd.chat.snapshot import Snapshot
from chatd.chat.waiting.rooms import RETRY_SECONDS, Hub
from chatd.chat.waiting.seats import Seat
from chatd.common.caller import OWNER_NAME, Caller
from chatd.common.formats import Json
from chatd.errors import PASSING, InvalidArgument

STATES = ("idle", "working", "offline")
DETAILS = ("holder", "client", "host", "folder")
LISTEN_ARGUMENTS = ("session_name", "state", *DETAILS, "after_seq", "by_name", "with_page")
# Room for a deep folder. Every agent that asks for the overview pays for these.
MAX_DETAIL_LENGTH = 200
# In a flood, a listener looks no more often than this. After a quiet spell it looks at once.
PACE_SECONDS = 0.05


@dataclass(frozen=True)
class Interest:
    """Who listens, and for what."""

    entry: Entry
    floor: int
    by_name: bool
    with_page: bool

    @classmethod
    def parse(cls, caller: Caller, values: Mapping[str, object]) -> Self:
        arguments = Arguments(values, LISTEN_ARGUMENTS)
        name = names.required_session_name(arguments, or_owner=True)
        state = arguments.text("state") or STATES[0]
        if state not in STATES:
            raise InvalidArgument(f"state must be one of {', '.join(STATES)}.")
        holder, client, host, folder = (arguments.line(each, MAX_DETAIL_LENGTH) for each in DETAILS)
        return cls(
            Entry(caller, name, state, holder, client, host, folder),
            arguments.integer("after_seq") or 0,
            arguments.flag("by_name") or name == OWNER_NAME,
            arguments.flag("with_page"),
        )


class Listening(Seat):
    def __init__(self, hub: Hub, gate: Gate, presence: Presence, interest: Interest) -> None:
        self._key = name_key(interest.entry.session_name)
        super().__init__(hub, interest.entry.caller, f"reader {self._key}")
        self._gate = gate
        self._presence = presence
        self._interest = interest
        self._entry: int | None = None
        self._told: Json = {}
        self._looked_at = 0.0
        # What the name last excluded. A read that changes this brings a nudge.
        self._query = Query()

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        if self._entry is not None:
            self._presence.leave(self._entry)

    async def first(self) -> Json:
        """Check access, show the session's state to everyone, and return its backlog."""
        latest_seq = (await self._gate.admit(self.caller)).latest_seq
        # A floor past the end is from another database, and would hide all that comes.
        self._interest = replace(self._interest, floor=min(self._interest.floor, latest_seq))
        joined_after = self._interest.floor if self._interest.by_name else None
        self._entry = self._presence.enter(replace(self._interest.entry, joined_after=joined_after))
        await self._presence.flush()
        self._told = await self._look()
        return self._told

    async def next(self) -> Json | None:
        """Return the backlog once it differs from the last, or None once the seat has ended."""
        while await self.sleep() and not self.ended:
            await asyncio.sleep(self._looked_at + PACE_SECONDS - time.monotonic())
            self._looked_at = time.monotonic()
            try:
                found = await self._look()
            except PASSING:
                await asyncio.sleep(RETRY_SECONDS)
                self.nudge()
                continue
            if {**found, "latest_seq": None} != {**self._told, "latest_seq": None}:
                self._told = found
                return found
        return None

    async def _look(self) -> Json:
        interest = self._interest
        await self._presence.flush_reading_of(self.caller.account_id, [self._key])
        access = await self._gate.admit(self.caller)
        found = await backlog(access, self._key, floor=interest.floor, by_name=interest.by_name)
        self._through = access.latest_seq
        self._query = found.query(found.after_seq, interest.entry.session_name)
        if not (interest.with_page and found.last_for_you):
            return found.as_dict()
        page = await reading.read(self._gate, self.caller, self._query)
        others = [message for message in page.messages if message.sender != self._key]
        return {**found.as_dict(), "page": replace(page, messages=others).as_dict()}

    def _take(self, state: Snapshot, cursor: int) -> None:
        for_everyone = not self._interest.by_name
        if not state.complete or any(
            message.is_addressed_to(self._key)
            or (for_everyone and message.audience is None and message.sender != self._key)
            for message in state.wanted(self._query, cursor)
        ):
            self.nudge()
        else:
            self._through = state.latest_seq
