"""Looks up what is new for listeners. Those of an account that ask together share each query."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from chatd.chat.access import Access, Gate
from chatd.chat.batches import Batches, Queued
from chatd.chat.messages import reading
from chatd.chat.model import Query
from chatd.chat.sessions import mail
from chatd.chat.sessions.attendance import Entry
from chatd.chat.sessions.backlog import Backlog, Followed, backlogs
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
    with_page: bool = False


class Sight(NamedTuple):
    # None for a session that has lost its name.
    event: Json | None
    through: int
    # Which messages call for another look.
    unless: Query = Query()
    hears_everyone: bool = False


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
        for is_session, look in ((True, _at_sessions), (False, self._at_names)):
            if some := [a for a in admitted if (a.item.followed is None) is is_session]:
                sights = await look(access, [asked.item for asked in some])
                for asked, sight in zip(some, sights, strict=True):
                    asked.settle(sight)

    async def _at_names(self, access: Access, interests: Sequence[Interest]) -> list[Sight]:
        found = await backlogs(access, [each.followed for each in interests if each.followed])
        queries = [
            backlog.query(backlog.after_seq, interest.entry.session_name)
            for interest, backlog in zip(interests, found, strict=True)
        ]
        wanted = {q for i, b, q in zip(interests, found, queries, strict=True) if _has_page(i, b)}
        pages = await reading.read_together(self._gate, access.caller, wanted)
        sights = []
        for interest, backlog, query in zip(interests, found, queries, strict=True):
            event = backlog.as_dict()
            if _has_page(interest, backlog):
                others = [m for m in pages[query].messages if m.sender != interest.entry.key]
                event["page"] = replace(pages[query], messages=others).as_dict()
            sights.append(Sight(event, access.latest_seq, query, backlog.hears_everyone))
        return sights


def _has_page(interest: Interest, backlog: Backlog) -> bool:
    return interest.with_page and bool(backlog.last_for_you)


async def _at_sessions(access: Access, interests: Sequence[Interest]) -> list[Sight]:
    entries = [interest.entry for interest in interests]
    found = await mail.mail(access, [entry.key for entry in entries])
    texts = await mail.texts(access, {seq for each in found.values() for seq in each.seqs})
    sights = {
        session: Sight(
            each.as_dict(texts),
            access.latest_seq,
            Query(None, 0, tuple(each.exclude_topics), tuple(each.exclude_sessions)),
            each.hears_everyone,
        )
        for session, each in found.items()
    }
    return [sights.get((e.key, e.holder), Sight(None, access.latest_seq)) for e in entries]
