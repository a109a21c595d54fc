"""How a keeper follows its session, and a watcher a name: each gets an event when there is news."""

import asyncio
import time
from collections.abc import Mapping
from datetime import UTC, datetime

from chatd.chat import names
from chatd.chat.arguments import Arguments
from chatd.chat.inbox.backlog import Followed
from chatd.chat.inbox.lookout import Interest, Lookout, Sight
from chatd.chat.sessions.joining import MAX_DETAIL_LENGTH, read_holder
from chatd.chat.sessions.liveness import Entry
from chatd.chat.sessions.presence import Presence
from chatd.chat.sessions.states import read_state
from chatd.chat.snapshot import Snapshot
from chatd.chat.waiting import rooms
from chatd.chat.waiting.seats import Seat
from chatd.common.caller import Caller
from chatd.common.formats import Json
from chatd.errors import TEMPORARY

DETAILS = ("client", "host", "folder")
LISTEN_ARGUMENTS = ("session_name", "state", "reason", "since", "after_seq", *DETAILS)
# In a flood, a listener looks no more often than this. After a quiet spell it looks at once.
PACE_SECONDS = 0.05


def interest_in_name(caller: Caller, values: Mapping[str, object]) -> Interest:
    arguments = Arguments(values, LISTEN_ARGUMENTS)
    name = names.required_session_name(arguments, or_owner=True)
    state, reason = read_state(arguments, "idle")
    details = {detail: arguments.line(detail, MAX_DETAIL_LENGTH) for detail in DETAILS}
    now = time.time()
    since = datetime.fromtimestamp(min(arguments.integer("since") or now, now), UTC)
    entry = Entry(caller, name, state, **details, reason=reason, since=since)
    return Interest(entry, Followed(entry.key, arguments.integer("after_seq") or 0))


def interest_in_session(caller: Caller, values: Mapping[str, object]) -> Interest:
    arguments = Arguments(values, ("session_name", "holder"))
    name = names.required_session_name(arguments)
    return Interest(Entry(caller, name, "offline", read_holder(arguments)), None)


class Listener(Seat):
    # What it last found. The first look sets it.
    _sight: Sight

    def __init__(
        self, hub: rooms.Hub, lookout: Lookout, presence: Presence, interest: Interest
    ) -> None:
        super().__init__(hub, interest.entry.caller, rooms.reader(interest.entry.key))
        self._lookout, self._presence, self._interest = lookout, presence, interest
        self._next_look_at = 0.0
        self._opened_after = 0

    async def first(self, latest_seq: int) -> Json | None:
        """Show the listener to everyone, and return its first event."""
        self._opened_after = latest_seq
        if followed := self._interest.followed:
            # A floor past the end is from another database, and would hide all that comes.
            followed = followed._replace(floor=min(followed.floor, latest_seq))
            self._interest = self._interest._replace(followed=followed)
        self.until_exit.enter_context(self._presence.showing(self._interest.entry))
        await self._presence.flush()
        await self._look()
        return self._sight.event

    async def next(self) -> Json | None:
        """Return the next event that differs from the last, or None once there will be no more."""
        told = _gist(self._sight)
        while await self._has_cause_to_look() and not self.ended:
            await asyncio.sleep(self._next_look_at - time.monotonic())
            try:
                await self._look()
            except TEMPORARY:
                await asyncio.sleep(rooms.RETRY_SECONDS)
                self.nudge()
            if _gist(self._sight) != told:
                return self._sight.event
        return None

    async def _has_cause_to_look(self) -> bool:
        if not self._sight.is_held_back:
            return await self.sleep()
        # Nothing announces that a session which lost its connection has been gone for long.
        await self.sleep(time.monotonic() + rooms.POLL_SECONDS)
        return True

    async def _look(self) -> None:
        self._sight = await self._lookout.look(self._interest)
        if not self._sight.has_appeared:
            # Listening is a call under the name. A restore may have undone that.
            entry = self._interest.entry
            self._presence.appeared(entry.caller, entry.session_name, self._opened_after)
            await self._presence.flush()
            self._sight = await self._lookout.look(self._interest)
        self._through = self._sight.through

    def _take(self, state: Snapshot, cursor: int) -> None:
        key, project = self._interest.entry.key, self._sight.project
        news = state.wanted(self._sight.unless, cursor)
        if not state.complete or any(message.may_be_for(key, project) for message in news):
            self._next_look_at = max(time.monotonic(), self._next_look_at + PACE_SECONDS)
            self.nudge()
        else:
            self._through = state.latest_seq


def _gist(sight: Sight) -> Json | None:
    return sight.event and sight.event | {"latest_seq": None}
