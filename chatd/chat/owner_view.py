"""The chat as its owner is shown it: the alerts, and the panel. It too goes through the gate."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from chatd.chat import alerts
from chatd.chat.access import Gate
from chatd.chat.inbox import questions
from chatd.chat.inbox.marks import Marks, marks
from chatd.chat.inbox.questions import Awaited
from chatd.chat.message import Message
from chatd.chat.messages import owner
from chatd.chat.messages.reading import BULK_BYTES
from chatd.chat.messages.search import Search, search
from chatd.chat.messages.topics import topics
from chatd.chat.model import MAX_LIMIT
from chatd.chat.overlaps.listing import Overlap, overlaps
from chatd.chat.sessions import forgetting, roster
from chatd.chat.sessions.liveness import Entry
from chatd.chat.sessions.presence import Presence
from chatd.chat.sessions.roster import Folds, Roster
from chatd.chat.waiting.alarms import Alarm
from chatd.chat.waiting.rooms import Hub
from chatd.common.alerts import Alert
from chatd.common.caller import Caller
from chatd.common.formats import Json, timestamp
from chatd.common.names import OWNER_NAME

# Even once the owner has asked for all.
MAX_TOPICS = 1000


@dataclass(frozen=True)
class Glance:
    """What is cheap enough to ask for every two seconds."""

    latest_seq: int
    alerts: list[Alert]
    first_unseen: int | None
    # While this stays the same, so does all of the above, and what `look` gives.
    version: str


@dataclass(frozen=True)
class Look:
    roster: Roster
    # The most recent first.
    topics: list[str]
    overlaps: list[Overlap]
    awaited: list[Awaited]
    # How many messages each list has.
    lists: dict[str, int]


class OwnerView:
    def __init__(self, hub: Hub, gate: Gate, presence: Presence) -> None:
        self._hub, self._gate, self._presence = hub, gate, presence

    async def alerts(self, caller: Caller) -> list[Alert]:
        return await alerts.current(await self._gate.admit(caller))

    def alarm(self, caller: Caller, state: str, reason: str | None) -> Alarm:
        """Use with `with`. Meanwhile, senders see the owner in that state."""
        entry = Entry(caller, OWNER_NAME, state, reason=reason, since=datetime.now(UTC))
        return Alarm(self._hub, self._gate, self._presence, entry)

    async def glance(self, caller: Caller, folds: Folds) -> Glance:
        await self._presence.flush()
        access = await self._gate.admit(caller)
        found = await alerts.current(access)
        first = await owner.first_unseen(access) if found else None
        state = repr((await roster.version(access), folds, found, first))
        return Glance(access.latest_seq, found, first, hashlib.sha256(state.encode()).hexdigest())

    async def look(self, caller: Caller, folds: Folds) -> Look:
        access = await self._gate.admit(caller)
        return Look(
            await roster.roster(access, folds),
            [each.topic for each in await topics(access, MAX_TOPICS)],
            await overlaps(access),
            await questions.awaited(access),
            await owner.count_lists(access),
        )

    async def marks(self, caller: Caller, messages: Sequence[Message]) -> Marks | None:
        return await marks(await self._gate.admit(caller), messages) if messages else None

    async def inbox(self, caller: Caller) -> Json:
        """What needs the owner, for a terminal."""
        await self._presence.flush()
        access = await self._gate.admit(caller)
        found = await search(access, Search(limit=MAX_LIMIT, listed="you"), BULK_BYTES)
        members = (await roster.roster(access, Folds())).members
        awaited = await questions.awaited(access)
        return {
            "for_you": [message.as_dict() for message in reversed(found.messages)],
            "has_earlier": found.has_more,
            "blocked": [
                {name: getattr(member, name) for name in ("session_name", "reason", "error")}
                | {"since": timestamp(member.since)}
                for member in members
                if member.since
            ],
            "questions": [each.as_dict() for each in awaited if each.is_between_agents],
            "overlaps": [vars(overlap) for overlap in await overlaps(access)],
        }

    async def dismiss(self, caller: Caller, seq: int) -> None:
        await questions.dismiss(await self._gate.admit(caller), seq)
        await self.mark_seen(caller, 0, [seq])

    async def mark_seen(self, caller: Caller, through: int, seqs: Sequence[int]) -> None:
        access = await self._gate.admit(caller)
        await owner.mark_seen(access, through, seqs)
        # For whoever follows `owner` as a name.
        first = await owner.first_unseen(access) or access.latest_seq + 1
        seen = await owner.seen_in_inbox(access)
        self._presence.appeared(caller, OWNER_NAME, access.latest_seq).confirm(seen, first - 1)
        await self._presence.flush()

    async def forget(self, caller: Caller, name: str) -> None:
        await self._presence.flush()
        await forgetting.forget_name(await self._gate.admit(caller), name)
