"""What a name has not read, and how much of that is for it."""

from dataclasses import dataclass

from chatd.chat.access import Access
from chatd.chat.model import Query
from chatd.common.caller import OWNER_CONNECTION
from chatd.common.formats import Json
from chatd.errors import InvalidToken

# Nobody acts differently on a larger number, and counting on would grow with the chat.
MAX_COUNT = 100


@dataclass(frozen=True)
class Backlog:
    unread: int
    latest_seq: int
    # None for a name that has never read.
    read_through: int | None
    waiting: bool
    # The part of `unread` that is for the name.
    for_you: int
    # Messages for it that were handed out, and may have reached nobody.
    unconfirmed: int
    # Where to read from. It is never past an unconfirmed message.
    after_seq: int
    last_for_you: int | None
    last_from_owner: int | None
    exclude_topics: list[str]
    exclude_sessions: list[str]
    # False for a name that chatd has no record of.
    known: bool

    def as_dict(self) -> Json:
        private = ("exclude_topics", "exclude_sessions", "known")
        return {name: value for name, value in vars(self).items() if name not in private}

    def query(self, after_seq: int, session_name: str) -> Query:
        """For the messages that would count as unread."""
        return Query(
            after_seq,
            exclude_topics=tuple(self.exclude_topics),
            exclude_sessions=(*self.exclude_sessions, session_name),
        )


async def backlog(access: Access, key: str, *, floor: int = 0, by_name: bool = False) -> Backlog:
    """Nothing at or below `floor` counts. With `by_name`, no message for everyone is for it."""
    newest_unseen = f"""
        seq > greatest(seen, $3, $5) AND seq <= $4 AND sender <> $2
        AND topic <> ALL (exclude_topics) AND session_name <> ALL (exclude_sessions)
        ORDER BY seq DESC LIMIT {2 * MAX_COUNT}
    """
    rows = await access.fetch(
        f"""
        SELECT
            count_unread(
                $1, $2, greatest(handed, $3), $4, exclude_topics, exclude_sessions, {MAX_COUNT}
            ) AS unread,
            greatest($4, read_through) AS latest_seq, read_through,
            state_of($1, $2) = 'waiting' AS waiting,
            mine.*, greatest(seen, $3) AS after_seq,
            exclude_topics, exclude_sessions, active IS NOT NULL AS known
        FROM place_of($1, $2), LATERAL (
            SELECT
                least(count(*) FILTER (WHERE seq > handed), {MAX_COUNT}) AS for_you,
                least(count(*) FILTER (WHERE seq <= handed), {MAX_COUNT}) AS unconfirmed,
                max(seq) AS last_for_you,
                max(seq) FILTER (WHERE connection_id = $7) AS last_from_owner
            FROM (
                (SELECT seq, connection_id FROM addressed JOIN messages USING (account_id, seq)
                WHERE account_id = $1 AND name_key = $2 AND {newest_unseen})
                UNION ALL
                (SELECT seq, connection_id FROM messages
                WHERE account_id = $1 AND audience IS NULL AND active AND NOT $6
                    AND {newest_unseen})
            ) AS newest
        ) AS mine
        """,
        key,
        floor,
        access.latest_seq,
        access.expired_through,
        by_name,
        OWNER_CONNECTION,
    )
    if not rows:
        # The account has just been deleted.
        raise InvalidToken
    return Backlog(**rows[0])
