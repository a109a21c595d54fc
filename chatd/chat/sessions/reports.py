"""What a keeper reports of its session.

`POST /chat/session` takes the fields of `Report`. One whose `revision` is below the last one's is
ignored, and a join sets that back to 0.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from chatd.chat.access import Access
from chatd.chat.arguments import Arguments
from chatd.chat.model import Query
from chatd.chat.names import folder_key
from chatd.chat.overlaps import trees
from chatd.chat.sessions.joining import MAX_DETAIL_LENGTH, MAX_FOLDER_LENGTH, read_holder
from chatd.chat.sessions.states import read_state
from chatd.common.edits import Tree
from chatd.common.names import plain
from chatd.config import MAX_SECONDS
from chatd.db.listener import CHANNEL
from chatd.errors import InvalidArgument

REPORT_ARGUMENTS = (
    *("holder", "revision", "state", "reason", "folder", "messages", "shown", "ended"),
    *("in_turn", "greets", "reminded", "exclude_topics", "exclude_sessions", "tree", "overlaps"),
    *("tree_id", "error", "silent_seconds", "tellings"),
    # A keeper of 0.3.0 sends this too.
    "active",
)
# About what fits in a request's body.
MAX_ACKNOWLEDGED = 10_000


@dataclass(frozen=True)
class Report:
    holder: str
    revision: int
    state: str
    reason: str | None
    # Its turn has not been seen to end, or a reminder is about to start another.
    in_turn: bool
    folder: str | None
    # What its model last excluded. None leaves that as it is.
    exclusions: Query | None
    # The messages that its model has got.
    messages: list[int]
    # Those whose text its client has, and its model has yet to answer.
    shown: list[int]
    # Its model has yet to be greeted.
    greets: bool
    # The questions that its model has been reminded of.
    reminded: list[int]
    ended: bool
    # Its working tree, if the server lacks that, with an id for the stream to repeat.
    tree: Tree | None
    tree_id: str | None
    # The overlaps that its model has been told of.
    overlaps: list[int]
    # For the panel: its client's kind of error, for how long its turn has shown no sign of life,
    # and how many tellings count against its cap.
    error: str | None
    silent_seconds: int | None
    tellings: int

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
            exclusions,
            read_messages(arguments),
            arguments.integers("shown", most=MAX_ACKNOWLEDGED),
            arguments.flag("greets"),
            arguments.integers("reminded", most=MAX_ACKNOWLEDGED),
            arguments.flag("ended"),
            trees.parse(values["tree"]) if values.get("tree") else None,
            arguments.line("tree_id", MAX_DETAIL_LENGTH),
            arguments.integers("overlaps", most=MAX_ACKNOWLEDGED),
            plain(arguments.text("error") or "") or None,
            min(arguments.integer("silent_seconds") or 0, MAX_SECONDS) or None,
            min(arguments.integer("tellings") or 0, MAX_ACKNOWLEDGED),
        )


def read_messages(arguments: Arguments) -> list[int]:
    return arguments.integers("messages", most=MAX_ACKNOWLEDGED)


async def store(access: Access, report: Report) -> str | None:
    """Return the session's key, unless it has lost its name or a later report came first."""
    # The revision comes last, since it says that all of the report has been taken account of.
    if report.tree:
        await trees.store(access, report.holder, report.revision, report.tree, report.tree_id)
    if report.overlaps:
        await trees.note_told(access, report.holder, report.overlaps)
    if report.reminded:
        await access.fetch(
            """
            UPDATE questions SET may_remind = false WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM questions
                WHERE account_id = $1 AND seq = ANY ($3) AND addressee = (
                    SELECT name_key FROM hooked_sessions WHERE account_id = $1 AND holder = $2
                ) FOR NO KEY UPDATE SKIP LOCKED
            ))
            """,
            *(report.holder, report.reminded),
        )
    exclusions = report.exclusions
    rows = await access.fetch(
        """
        WITH reported AS (
            UPDATE hooked_sessions AS own SET
                revision = $3, state = $4, reason = $5, in_turn = $6, shown = $7, greets = $8,
                since = CASE WHEN state = $4 AND reason IS NOT DISTINCT FROM $5
                    THEN since ELSE now() END,
                reserved_until = CASE WHEN $4 <> 'ended' THEN reserved_until END,
                error = $15, tellings = $17, silent_since = CASE WHEN $16::float > 0
                    THEN coalesce(silent_since, now() - make_interval(secs => $16)) END,
                touched_at = now(), folder = coalesce($9, folder),
                folder_key = coalesce($10, folder_key)
            WHERE account_id = $1 AND holder = $2 AND revision <= $3
                AND holder = (record_of($1, name_key)).holder
            RETURNING name_key
        ), excluding AS (
            UPDATE known_names SET
                exclude_topics = coalesce($11, exclude_topics),
                exclude_sessions = coalesce($12, exclude_sessions)
            WHERE account_id = $1 AND name_key = (TABLE reported) AND holder = $2 RETURNING name_key
        )
        SELECT name_key, receive_messages($1, name_key, $13, true),
            pg_notify($14, $1 || ' reader ' || name_key)
        FROM excluding
        """,
        *(report.holder, report.revision, "ended" if report.ended else report.state),
        *(report.reason, report.in_turn, report.shown, report.greets),
        *(report.folder, report.folder and folder_key(report.folder)),
        *(exclusions and exclusions.exclude_topics, exclusions and exclusions.exclude_sessions),
        *(report.messages, CHANNEL, report.error, report.silent_seconds, report.tellings),
    )
    return rows[0]["name_key"] if rows else None


async def end(access: Access, holder: str) -> None:
    """A session that never used the chat and has nothing waiting for it keeps no name."""
    await trees.end(access, holder)
    await access.fetch(
        "DELETE FROM known_names AS who WHERE account_id = $1 AND holder = $2 AND NOT is_kept(who)",
        holder,
    )
    await access.fetch("SELECT hide_if_nameless($1, $2)", holder)
