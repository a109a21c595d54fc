"""What a name has not read, and how much of that is for it. A watcher goes by this."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from chatd.chat.access import Access
from chatd.chat.model import Query
from chatd.common.caller import OWNER_NAME
from chatd.common.formats import Json
from chatd.errors import InvalidToken

# Nobody acts differently on a larger number, and counting on would grow with the chat.
MAX_COUNT = 100


class Followed(NamedTuple):
    key: str
    # Nothing at or below this counts.
    floor: int = 0


@dataclass(frozen=True)
class Backlog:
    unread: int
    latest_seq: int
    # None for a name that has never read.
    read_through: int | None
    waiting: bool
    # A hooked session has the name now, so a watcher leaves its messages to that.
    hooked: bool
    # The part of `unread` that is for the name.
    for_you: int
    # Messages for it that were handed out, and may have reached nobody.
    unconfirmed: int
    # Where to read from. It is never past an unconfirmed message.
    after_seq: int
    # The same, for a read with `for_me`.
    for_you_after_seq: int
    last_for_you: int | None
    last_from_owner: int | None
    exclude_topics: list[str]
    exclude_sessions: list[str]
    hears_everyone: bool
    # False for a name that chatd has no record of.
    known: bool

    def as_dict(self) -> Json:
        private = ("exclude_topics", "exclude_sessions", "hears_everyone", "known")
        return {name: value for name, value in vars(self).items() if name not in private}

    def query(self, after_seq: int, session_name: str) -> Query:
        """For the messages that would count as unread."""
        return Query(
            after_seq,
            exclude_topics=tuple(self.exclude_topics),
            exclude_sessions=(*self.exclude_sessions, session_name),
        )


async def backlogs(access: Access, names: Sequence[Followed]) -> list[Backlog]:
    rows = await access.fetch(
        f"""
        SELECT
            count_unread(
                $1, name, greatest(handed, floor), $2, place.exclude_topics,
                place.exclude_sessions, {MAX_COUNT}
            ) AS unread,
            greatest($2, read_through) AS latest_seq, read_through,
            state_of($1, name) = 'waiting' AS waiting,
            EXISTS (
                SELECT FROM named_sessions
                WHERE account_id = $1 AND name_key = name AND live AND state <> 'ended'
            ) AS hooked,
            mine.*, greatest(seen, floor) AS after_seq,
            greatest(mail_seen, floor) AS for_you_after_seq,
            place.exclude_topics, place.exclude_sessions,
            hears_after IS NOT NULL AS hears_everyone, active IS NOT NULL AS known
        FROM unnest($3::text[], $4::bigint[]) WITH ORDINALITY AS followed (name, floor, number),
        place_of($1, name) AS place, as_reader($1, name, floor, false) AS reader, LATERAL (
            SELECT
                least(count(*) FILTER (WHERE seq > mail_handed), {MAX_COUNT}) AS for_you,
                least(count(*) FILTER (WHERE seq <= mail_handed), {MAX_COUNT}) AS unconfirmed,
                max(seq) AS last_for_you,
                max(seq) FILTER (WHERE session_name = '{OWNER_NAME}') AS last_from_owner
            FROM pending($1, reader, $2, {2 * MAX_COUNT})
        ) AS mine
        ORDER BY number
        """,
        access.latest_seq,
        *zip(*names, strict=True),
    )
    if not rows:
        # The account has just been deleted.
        raise InvalidToken
    return [Backlog(**row) for row in rows]
