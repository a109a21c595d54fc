"""A name's inbox, and what else it has not read. A watcher goes by this."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from chatd.chat.access import Access
from chatd.chat.inbox.questions import MAX_QUESTIONS
from chatd.chat.model import MAX_COUNT, Query
from chatd.common.formats import Json
from chatd.common.names import OWNER_NAME
from chatd.errors import InvalidToken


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
    # Only its hooks can take messages out now, so a watcher leaves those to them.
    hooked: bool
    # These two make up the inbox. The second were handed out, and may have reached nobody.
    for_you: int
    unconfirmed: int
    last_for_you: int | None
    last_from_owner: int | None
    # Where to read from, without and with `for_me`. Neither is past an unconfirmed message.
    after_seq: int
    for_you_after_seq: int
    exclude_topics: list[str]
    exclude_sessions: list[str]
    project: str | None
    has_appeared: bool
    # The newest questions in the inbox that await its answer.
    questions: list[int]

    def as_dict(self) -> Json:
        private = ["exclude_topics", "exclude_sessions", "project", "has_appeared"]
        private += [] if self.questions else ["questions"]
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
        SELECT count_unread(who, greatest(read_position(who, $2), floor), $2, {MAX_COUNT}),
            greatest($2, read_through), read_through, state_of($1, name) = 'waiting',
            has_hooks($1, name), mine.*, greatest(resume_position(who, $2), floor),
            least($2, greatest(first_position(who, $2), floor, (
                SELECT max(lower(run)) - 1 FROM unnest(inbox) AS run
                WHERE lower(run) <= ALL (SELECT seq FROM inbox_of(who, floor, $2, 1))
            ))),
            exclude_topics, exclude_sessions, project, is_used IS TRUE, ARRAY(
                SELECT seq FROM questions_owed(who, $2, {MAX_QUESTIONS})
                WHERE is_unread AND seq > floor ORDER BY seq
            )
        FROM unnest($3::text[], $4::bigint[]) WITH ORDINALITY AS followed (name, floor, number),
        record_of($1, name) AS who, LATERAL (
            SELECT least(count(*) FILTER (WHERE seq <> ALL (handed)), {MAX_COUNT}),
                least(count(*) FILTER (WHERE seq = ANY (handed)), {MAX_COUNT}),
                max(seq), max(seq) FILTER (WHERE found.session_name = '{OWNER_NAME}')
            FROM inbox_of(who, floor, $2, {2 * MAX_COUNT}, newest => true) AS found
        ) AS mine
        WHERE EXISTS (SELECT FROM accounts WHERE id = $1) ORDER BY number
        """,
        access.latest_seq,
        *zip(*names, strict=True),
    )
    if not rows:
        # The account has just been deleted.
        raise InvalidToken
    return [Backlog(*row) for row in rows]


async def outstanding(access: Access, key: str, through: int) -> list[int]:
    """The messages up to a number that are in the name's inbox, or unconfirmed."""
    rows = await access.fetch(
        """
        SELECT seq FROM record_of($1, $2) AS who, LATERAL (
            SELECT seq FROM inbox_of(who, 0, $3, NULL) UNION SELECT unnest(handed)
        ) AS found WHERE seq <= $3
        """,
        key,
        through,
    )
    return [row["seq"] for row in rows]
