"""What a session has yet to be told. Its keeper goes by this."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from chatd.chat.access import Access
from chatd.chat.message import COLUMNS, Message
from chatd.chat.sessions.backlog import MAX_COUNT
from chatd.common.caller import OWNER_NAME
from chatd.common.formats import Json, to_json

# A keeper tells no more text than this, so longer mail comes without its messages.
MAX_TEXT_BYTES = 4000
MAX_TEXTS = 30
# Enough for a team, and little in a line.
MAX_OTHERS = 10


@dataclass(frozen=True)
class Mail:
    """The messages that wake a session, or if there are none, those that may wait."""

    # That of the last report, which this takes account of.
    revision: int
    for_you: int
    wakes: bool
    # Where to read from, to get them.
    after_seq: int | None
    last_for_you: int | None
    last_from_owner: int | None
    senders: list[str]
    # A wait has them or is about to, so they may be on their way to the model.
    in_a_wait: bool
    # The messages that were addressed to its name before it began, and where to read them from.
    earlier: int
    earlier_after_seq: int | None
    # Where its reading stands, if it has read.
    cursor: int | None
    # Empty unless they are short enough to tell.
    seqs: list[int]
    exclude_topics: list[str]
    exclude_sessions: list[str]
    hears_everyone: bool
    # While it has yet to be greeted, some other live sessions, as JSON.
    others: str | None

    def as_dict(self, texts: Mapping[int, Json]) -> Json:
        private = ("seqs", "exclude_topics", "exclude_sessions", "hears_everyone")
        fields = {name: value for name, value in vars(self).items() if name not in private}
        fields["others"] = json.loads(self.others or "[]")
        return fields | {"messages": [texts[seq] for seq in self.seqs if seq in texts]}


async def mail(access: Access, keys: Sequence[str]) -> dict[tuple[str, str | None], Mail]:
    """That of the sessions which have these names, by name and holder."""
    rows = await access.fetch(
        f"""
        WITH present AS MATERIALIZED (
            SELECT DISTINCT ON (name_key) name_key, session_name, project FROM live_attendance
            WHERE account_id = $1 AND name_key <> $4 ORDER BY name_key, project
        )
        SELECT asked.key, holder, revision, least(coalesce(told.count, 0), {MAX_COUNT}) AS for_you,
            coalesce(bearing = 'waking', false) AS wakes, told.after_seq, told.last AS last_for_you,
            told.last_from_owner, coalesce(senders, '{{}}') AS senders,
            state_of($1, own.name_key) = 'waiting'
                OR (read_through IS NOT NULL AND mail_handed >= told.last) IS TRUE AS in_a_wait,
            least(coalesce(earlier, 0), {MAX_COUNT}) AS earlier, earlier_after_seq,
            CASE WHEN read_at > began_at THEN seen END AS cursor,
            CASE WHEN told.count <= {MAX_TEXTS} AND bytes <= {MAX_TEXT_BYTES} THEN seqs
                ELSE '{{}}' END AS seqs,
            own.exclude_topics, own.exclude_sessions,
            own.hears_after IS NOT NULL AS hears_everyone,
            CASE WHEN greets THEN (SELECT json_agg(other) FROM (
                SELECT session_name, project FROM present WHERE name_key <> key
                ORDER BY same_project(project, own.project) IS NOT TRUE, name_key LIMIT {MAX_OTHERS}
            ) AS other) END AS others
        FROM json_array_elements_text($3) AS asked (key)
        CROSS JOIN LATERAL (
            SELECT holder, revision, began_at, greets FROM named_sessions
            WHERE account_id = $1 AND name_key = key OFFSET 0
        ) AS named
        CROSS JOIN as_session($1, key) AS own
        CROSS JOIN place_of($1, own.name_key)
        LEFT JOIN LATERAL (
            WITH found AS (SELECT * FROM pending($1, own, $2, {2 * MAX_COUNT})), kinds AS (
                SELECT bearing, count(*), max(seq) AS last, sum(size) AS bytes,
                    max(seq) FILTER (WHERE session_name = $4) AS last_from_owner,
                    (array_agg(DISTINCT session_name))[:{MAX_OTHERS}] AS senders,
                    array_agg(seq ORDER BY seq) AS seqs,
                    -- So many may not be all, and the cursor must pass none.
                    least(min(seq) - 1, CASE WHEN count(*) >= {2 * MAX_COUNT}
                        THEN own.acknowledged END) AS after_seq
                FROM found GROUP BY bearing
            )
            SELECT next.*, old.count AS earlier, old.after_seq AS earlier_after_seq
            FROM (SELECT * FROM kinds WHERE bearing <> 'earlier'
                ORDER BY bearing = 'waking' DESC LIMIT 1) AS next
            FULL JOIN (SELECT * FROM kinds WHERE bearing = 'earlier') AS old ON true
        ) AS told ON true
        """,
        access.latest_seq,
        to_json(keys),
        OWNER_NAME,
    )
    return {(key, holder): Mail(*rest) for key, holder, *rest in rows}


async def texts(access: Access, seqs: set[int]) -> dict[int, Json]:
    if not seqs:
        return {}
    rows = await access.fetch(
        f"SELECT {COLUMNS} FROM messages WHERE account_id = $1 AND seq = ANY ($2)", list(seqs)
    )
    return {row["seq"]: Message(*row).as_dict() for row in rows}
