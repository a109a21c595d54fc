"""What a keeper reports of its session, and the acknowledging of messages."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from chatd.chat.access import Access
from chatd.chat.arguments import Arguments
from chatd.chat.model import Query
from chatd.chat.names import folder_key
from chatd.chat.sessions.joining import MAX_FOLDER_LENGTH, read_holder
from chatd.chat.sessions.mail import MAX_TEXTS
from chatd.chat.sessions.standing import read_state
from chatd.errors import InvalidArgument

REPORT_ARGUMENTS = (
    *("holder", "revision", "state", "reason", "folder", "active", "messages", "shown", "ended"),
    *("in_turn", "greets", "exclude_topics", "exclude_sessions"),
)
# About what fits in a request's body.
MAX_ACKNOWLEDGED = 10_000


@dataclass(frozen=True)
class Report:
    holder: str
    revision: int
    state: str
    reason: str | None
    in_turn: bool
    folder: str | None
    # It has itself sent, read or waited.
    active: bool
    # What its model last excluded. None leaves that as it is.
    exclusions: Query | None
    # The messages that its model has got.
    messages: list[int]
    # Those whose text its client has, and its model has yet to answer.
    shown: list[int]
    # Its model has yet to be greeted.
    greets: bool
    ended: bool

    @classmethod
    def parse(cls, values: Mapping[str, object]) -> Self:
        arguments = Arguments(values, REPORT_ARGUMENTS)
        exclusions = None
        if "exclude_topics" in values or "exclude_sessions" in values:
            # They are as the model wrote them. If they are not valid, its own call failed too.
            with suppress(InvalidArgument):
                exclusions = Query.parse(arguments)
        return cls(
            read_holder(arguments),
            arguments.integer("revision") or 0,
            *read_state(arguments, "offline"),
            arguments.flag("in_turn"),
            arguments.line("folder", MAX_FOLDER_LENGTH),
            arguments.flag("active"),
            exclusions,
            read_messages(arguments),
            arguments.integers("shown", most=MAX_TEXTS),
            arguments.flag("greets"),
            arguments.flag("ended"),
        )


def read_messages(arguments: Arguments) -> list[int]:
    return arguments.integers("messages", most=MAX_ACKNOWLEDGED)


async def store(access: Access, report: Report) -> str | None:
    """Return the session's name, unless it has lost that or a later report has overtaken this."""
    exclusions = report.exclusions
    rows = await access.fetch(
        """
        WITH reported AS (
            UPDATE hooked_sessions AS own SET
                revision = $3, state = $4, reason = $11, shown = $12, greets = $13, in_turn = $14,
                since = CASE WHEN state = $4 AND reason IS NOT DISTINCT FROM $11
                    THEN since ELSE now() END,
                reserved_until = CASE WHEN $4 <> 'ended' THEN reserved_until END,
                touched_at = now(),
                folder = coalesce($5, folder), folder_key = coalesce($6, folder_key),
                exclude_topics = coalesce($8, exclude_topics),
                exclude_sessions = coalesce($9, exclude_sessions)
            WHERE account_id = $1 AND holder = $2 AND revision <= $3 AND holder = (
                SELECT holder FROM given_names WHERE account_id = $1 AND name_key = own.name_key
            )
            RETURNING name_key, session_name
        )
        SELECT session_name, acknowledge($1, name_key, $10, $7) FROM reported
        """,
        report.holder,
        report.revision,
        "ended" if report.ended else report.state,
        report.folder,
        report.folder and folder_key(report.folder),
        report.active,
        exclusions and exclusions.exclude_topics,
        exclusions and exclusions.exclude_sessions,
        report.messages,
        report.reason,
        report.shown,
        report.greets,
        report.in_turn,
    )
    return rows[0]["session_name"] if rows else None


async def acknowledge(access: Access, key: str, messages: Sequence[int]) -> None:
    await access.fetch("SELECT acknowledge($1, $2, $3, true)", key, messages)


async def end(access: Access, holder: str) -> None:
    """A session that never used the chat and was sent nothing keeps no name."""
    await access.fetch(
        "DELETE FROM given_names WHERE account_id = $1 AND holder = $2 "
        "AND NOT is_kept($1, name_key)",
        holder,
    )


async def read_through(access: Access, key: str, messages: Sequence[int]) -> int | None:
    """How far a name has read once it has got these: up to the first message that it lacks."""
    [(seq,)] = await access.fetch(
        """
        SELECT (
            SELECT max(got) FROM unnest($3::bigint[]) AS got
            WHERE got > seen AND got <= least($4, lacking - 1)
        )
        FROM place_of($1, $2), LATERAL (
            SELECT min(seq) AS lacking FROM messages
            WHERE account_id = $1 AND seq > seen AND seq <> ALL ($3) AND sender <> $2
                AND topic <> ALL (exclude_topics) AND session_name <> ALL (exclude_sessions)
        ) AS gap
        """,
        key,
        messages,
        access.latest_seq,
    )
    return int(seq) if seq else None
