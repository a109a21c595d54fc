"""A hooked session's inbox. Its keeper goes by this.

`GET /chat/session?holder=ID&session_name=NAME` is a stream of `mail` events, each a `Mail`. The
session is live while that is open, and it ends if the session loses its name.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from chatd.chat.access import Access
from chatd.chat.inbox.questions import MAX_QUESTIONS
from chatd.chat.message import COLUMNS, Message
from chatd.chat.model import MAX_COUNT
from chatd.common.formats import Json, to_json
from chatd.common.names import OWNER_NAME

# A keeper tells no more text than this, so longer mail comes without its messages.
MAX_TEXT_BYTES = 4000
MAX_TEXTS = 30
# Enough for a team, and little in a line.
MAX_OTHERS = 10
# Each is a line for the model. More come after its next call.
MAX_OVERLAPS = 4


@dataclass(frozen=True)
class Mail:
    """The messages that have come since the session began, which wake it."""

    # That of the last report, which this takes account of.
    revision: int
    for_you: int
    # Where to read from, to get them.
    after_seq: int | None
    last_for_you: int | None
    last_from_owner: int | None
    senders: list[str]
    # A wait has them or is about to, so they may be on their way to the model.
    in_a_wait: bool
    # The rest of its inbox, and where to read them from.
    earlier: int
    earlier_after_seq: int | None
    # Where its reading stands, if it has read since it began.
    cursor: int | None
    # Empty unless they are short enough to tell.
    seqs: list[int]
    exclude_topics: list[str]
    exclude_sessions: list[str]
    project: str | None
    # While it has yet to be greeted, some other live sessions, as JSON.
    others: str | None
    # The newest questions that it owes: those among these messages, the others, and those of both
    # kinds of which it may yet be reminded.
    questions: list[int]
    owed: list[int]
    remindable: list[int]
    # While it has yet to be greeted: how many claims it holds, and its own newest open questions.
    claims: int
    awaited: list[int]
    # The edits and claims that its own edits meet, until it has been told, as JSON.
    overlaps: str | None
    # Which of its trees is stored. One that a restore has undone is then sent again.
    tree_id: str | None

    def as_dict(self, texts: Mapping[int, Json]) -> Json:
        private = ("seqs", "exclude_topics", "exclude_sessions", "project")
        fields = {name: value for name, value in vars(self).items() if name not in private}
        fields |= {name: json.loads(fields[name] or "[]") for name in ("others", "overlaps")}
        # A keeper of 0.3.0 needs this.
        fields["wakes"] = bool(self.for_you)
        return fields | {"messages": [texts[seq] for seq in self.seqs if seq in texts]}


async def mail(access: Access, keys: Sequence[str]) -> dict[tuple[str, str | None], Mail]:
    """That of the sessions which have these names, by name and holder."""
    rows = await access.fetch(
        f"""
        WITH present AS MATERIALIZED (
            SELECT DISTINCT ON (name_key) name_key, session_name, project FROM live_attendance
            WHERE account_id = $1 AND name_key <> $4 ORDER BY name_key, project
        )
        SELECT key, who.holder, revision, least(news.count, {MAX_COUNT}),
            CASE WHEN news.count < {2 * MAX_COUNT} THEN first - 1
                ELSE (SELECT seq - 1 FROM inbox_of(who, began_after, $2, 1)) END,
            last, last_from_owner, coalesce(senders, '{{}}'),
            state_of($1, key) = 'waiting' OR (last = ANY (handed)) IS TRUE,
            earlier.*, CASE WHEN read_through >= began_after THEN resume_position(who, $2) END,
            CASE WHEN news.count <= {MAX_TEXTS} AND bytes <= {MAX_TEXT_BYTES} THEN seqs
                ELSE '{{}}' END,
            exclude_topics, exclude_sessions, who.project,
            CASE WHEN greets THEN (SELECT json_agg(other) FROM (
                SELECT session_name, project FROM present WHERE name_key <> key
                ORDER BY same_project(project, who.project) IS NOT TRUE, name_key LIMIT {MAX_OTHERS}
            ) AS other) END,
            debts.*,
            CASE WHEN greets THEN (
                SELECT count(*) FROM claims
                WHERE account_id = $1 AND name_key = asked.key AND expires_at > now()
            ) ELSE 0 END,
            ARRAY(
                SELECT DISTINCT seq FROM questions
                WHERE greets AND asker = key AND account_id = $1 AND answer IS NULL
                ORDER BY seq DESC LIMIT {MAX_QUESTIONS}
            ),
            untold_overlaps($1, who.holder, {MAX_OVERLAPS}),
            (SELECT tree_id FROM trees WHERE account_id = $1 AND holder = who.holder)
        FROM json_array_elements_text($3) AS asked (key), LATERAL (
            SELECT revision, began_after, greets FROM named_sessions
            WHERE account_id = $1 AND name_key = key OFFSET 0
        ) AS own, record_of($1, key) AS who, LATERAL (
            SELECT count(*), min(seq) AS first, max(seq) AS last, sum(size) AS bytes,
                max(seq) FILTER (WHERE found.session_name = $4) AS last_from_owner,
                (array_agg(DISTINCT found.session_name))[:{MAX_OTHERS}] AS senders,
                array_agg(seq ORDER BY seq) AS seqs
            FROM inbox_of(who, began_after, $2, {2 * MAX_COUNT}, newest => true) AS found
        ) AS news, LATERAL (
            SELECT count(*), min(seq) - 1 FROM inbox_of(who, 0, least(began_after, $2), {MAX_COUNT})
        ) AS earlier, LATERAL (
            SELECT coalesce(array_agg(seq) FILTER (WHERE is_news), '{{}}'),
                coalesce(array_agg(seq) FILTER (WHERE NOT is_news), '{{}}'),
                coalesce(array_agg(seq) FILTER (WHERE may_remind), '{{}}')
            FROM questions_owed(who, $2, {MAX_QUESTIONS}),
                LATERAL (SELECT is_unread AND seq > began_after) AS it (is_news)
        ) AS debts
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
