"""Looks up what is new for listeners. Those of an account that ask together share each query."""

from collections.abc import Sequence
from typing import NamedTuple

from chatd.chat.access import Access, Gate
from chatd.chat.batches import Batches, Queued
from chatd.chat.inbox import mail
from chatd.chat.inbox.backlog import Followed, backlogs
from chatd.chat.model import Query
from chatd.chat.sessions.liveness import Entry
from chatd.chat.sessions.presence import Presence
from chatd.common.formats import Json
from chatd.errors import ChatError

# Bounds how long one statement runs.
MAX_ROUND = 250


class Interest(NamedTuple):
    """Who listens, and for what."""

    entry: Entry
    # None for a stored session, which gets its mail. Any other listener gets a name's backlog.
    followed: Followed | None


class Sight(NamedTuple):
    # None for a session that has lost its name.
    event: Json | None
    through: int
    # Which messages call for another look.
    unless: Query = Query()
    project: str | None = None
    has_appeared: bool = True
    # It has messages that are left to a hooked session.
    is_held_back: bool = False


class Lookout:
    def __init__(self, gate: Gate, presence: Presence) -> None:
        self._gate, self._presence = gate, presence
        self._batches = Batches(self._look, MAX_ROUND)

    async def look(self, interest: Interest) -> Sight:
        return await self._batches.submit(interest.entry.caller.account_id, interest)

    async def _look(self, account_id: int, batch: list[Queued[Interest, Sight]]) -> None:
        await self._presence.flush_reading_of(account_id, [a.item.entry.key for a in batch])
        head, admitted = await self._gate.head(account_id), []
        for asked in batch:
            try:
                access = self._gate.grant(head, asked.item.entry.caller)
                admitted.append(asked)
            except ChatError as refusal:
                asked.settle(refusal)
        for is_session, look in ((True, _at_sessions), (False, _at_names)):
            if some := [a for a in admitted if (a.item.followed is None) is is_session]:
                sights = await look(access, [asked.item for asked in some])
                for asked, sight in zip(some, sights, strict=True):
                    asked.settle(sight)


async def _at_names(access: Access, interests: Sequence[Interest]) -> list[Sight]:
    found = await backlogs(access, [each.followed for each in interests if each.followed])
    return [
        Sight(
            backlog.as_dict(),
            access.latest_seq,
            backlog.query(backlog.after_seq, interest.entry.session_name),
            backlog.project,
            backlog.has_appeared,
            backlog.hooked and bool(backlog.last_for_you),
        )
        for interest, backlog in zip(interests, found, strict=True)
    ]


async def _at_sessions(access: Access, interests: Sequence[Interest]) -> list[Sight]:
    entries = [interest.entry for interest in interests]
    found = await mail.mail(access, [entry.key for entry in entries])
    texts = await mail.texts(access, {seq for each in found.values() for seq in each.seqs})
    sights = {
        session: Sight(
            each.as_dict(texts),
            access.latest_seq,
            Query(None, 0, tuple(each.exclude_topics), tuple(each.exclude_sessions)),
            each.project,
        )
        for session, each in found.items()
    }
    return [sights.get((e.key, e.holder), Sight(None, access.latest_seq)) for e in entries]
