"""The names that the owner's panel lists. Of those that are gone, it loads only what is shown."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from chatd.chat.access import Access
from chatd.chat.model import MAX_COUNT
from chatd.chat.sessions.joining import MAX_DETAIL_LENGTH
from chatd.common.names import OWNER_NAME

# A name that is not live may be at work without hooks, or hold a claim that others wait for. So
# many of those stay in sight, the first kind for so long after its last call.
MOST_IN_SIGHT = 10
RECENT_SECONDS = 3600
# The names that are gone, and one name's claims, come in pages of this size.
PAGE = 50
# Of a name whose claims are folded.
FEW_CLAIMS = 3
# Of the messages in its inbox, and of the files that it has changed.
FEW = 5


class Folds(NamedTuple):
    """What the owner has unfolded. Pages count from 1."""

    gone_page: int | None = None
    claims_of: str | None = None
    claims_page: int = 1
    all_topics: int | None = None


@dataclass(frozen=True)
class Member:
    name_key: str
    session_name: str
    state: str
    reason: str | None
    since: datetime | None
    # A wait, a hook or a watcher is open for it, even one that cannot wake it.
    live: bool
    # It is folded away.
    gone: bool
    last_seen: datetime | None
    connections: int
    client: str | None
    host: str | None
    folder: str | None
    project: str | None
    # The numbers of its oldest messages, up to where counting stops.
    inbox: list[int]
    claim_count: int
    # The key, project, note and expiry of those that are shown.
    claims: list[tuple[str, str, str | None, datetime]]
    # The key and the holder of each claim that it waits for.
    awaits: list[tuple[str, str]]
    # The rest is what its hooks report, while it is live.
    working_since: datetime | None
    silent_since: datetime | None
    error: str | None
    tellings: int | None
    branch: str | None
    editing: list[str] | None


@dataclass(frozen=True)
class Roster:
    # Those that are gone come last, the most recent first.
    members: list[Member]
    gone_count: int
    gone_claims: int


async def roster(access: Access, folds: Folds) -> Roster:
    rows = await access.fetch(
        f"""
        WITH live AS MATERIALIZED (
            SELECT DISTINCT ON (name_key) name_key, session_name, client, host, folder, project,
                holder
            FROM live_attendance WHERE account_id = $1
            ORDER BY name_key, client IS NULL, entry DESC
        ), awaited AS MATERIALIZED (
            SELECT wait.key AS waiter, claims.key, session_name AS holder
            FROM claims, jsonb_each_text(awaited_by) AS wait
            WHERE account_id = $1 AND awaited_by <> '{{}}'
                AND now() < least(expires_at, wait.value::timestamptz)
        ), known AS (
            SELECT name_key, min(session_name) AS session_name, max(seen) AS last_seen,
                count(*) FILTER (WHERE kind = 'used') AS connections,
                count(*) FILTER (WHERE kind = 'claim') AS claim_count,
                bool_or(kind = 'live') AS live,
                -- Its last sign of life was a call, and not its hook's last word.
                coalesce(max(seen) FILTER (WHERE kind = 'used') = max(seen)
                    AND max(seen) > now() - make_interval(secs => {RECENT_SECONDS}), false)
                    AS is_recent
            FROM (
                SELECT name_key, session_name COLLATE "C", last_seen, CASE WHEN connection_id IN (
                    SELECT id FROM connections WHERE account_id = $1
                ) THEN 'used' END FROM presence WHERE account_id = $1
                UNION ALL
                SELECT name_key, session_name, (
                    SELECT touched_at FROM hooked_sessions
                    WHERE account_id = $1 AND holder = given.holder
                ), 'given' FROM known_names AS given WHERE account_id = $1 AND holder IS NOT NULL
                UNION ALL
                SELECT name_key, session_name, NULL, 'claim' FROM claims
                WHERE account_id = $1 AND expires_at > now()
                UNION ALL
                SELECT name_key, session_name, NULL, 'live' FROM live
            ) AS signs (name_key, session_name, seen, kind)
            WHERE name_key <> '{OWNER_NAME}' GROUP BY name_key
        ), sorted AS MATERIALIZED (
            SELECT *, NOT live AND name_key NOT IN (
                SELECT name_key FROM known WHERE NOT live AND (is_recent OR claim_count > 0)
                ORDER BY claim_count = 0, last_seen DESC NULLS LAST, name_key LIMIT {MOST_IN_SIGHT}
            ) AS gone FROM known
        ), folded AS (
            SELECT count(*) AS gone_count, coalesce(sum(claim_count), 0)::int AS gone_claims
            FROM sorted WHERE gone
        ), listed AS (
            SELECT * FROM sorted WHERE NOT gone
            UNION ALL (
                SELECT * FROM sorted WHERE gone AND $3::int IS NOT NULL
                ORDER BY last_seen DESC NULLS LAST, name_key
                OFFSET {_start("$3", "(SELECT gone_count FROM folded)")} LIMIT {PAGE}
            )
        )
        SELECT gone_count, gone_claims, members.* FROM folded LEFT JOIN (
            SELECT name_key, coalesce(live.session_name, listed.session_name), standing.*,
                listed.live, gone, last_seen, connections,
                coalesce(live.client, own.client), coalesce(live.host, own.host),
                right(coalesce(live.folder, own.folder), {MAX_DETAIL_LENGTH}),
                coalesce(live.project, own.project),
                ARRAY(SELECT seq FROM inbox_of(record_of($1, name_key), 0, $2, {MAX_COUNT})),
                claim_count, ARRAY(
                    SELECT (key::text, project::text, note, expires_at) FROM claims
                    WHERE account_id = $1 AND name_key = listed.name_key AND claim_count > 0
                        AND expires_at > now()
                    ORDER BY key, project
                    OFFSET CASE listed.name_key WHEN $4 THEN {_start("$5", "claim_count")} END
                    LIMIT CASE listed.name_key WHEN $4 THEN {PAGE} ELSE {FEW_CLAIMS} END
                ), ARRAY(
                    SELECT (key::text, holder) FROM awaited WHERE waiter = listed.name_key
                    ORDER BY key LIMIT {FEW}
                ), reported.*, tree.*
            FROM listed LEFT JOIN live USING (name_key)
            LEFT JOIN LATERAL (
                SELECT client, host, folder, project FROM named_sessions
                WHERE account_id = $1 AND name_key = listed.name_key AND NOT listed.live OFFSET 0
            ) AS own ON true
            CROSS JOIN standing_of($1, name_key) AS standing
            LEFT JOIN LATERAL (
                SELECT CASE standing.state WHEN 'working' THEN since END AS working_since,
                    silent_since, error, tellings
                FROM hooked_sessions WHERE account_id = $1 AND holder = live.holder OFFSET 0
            ) AS reported ON true
            LEFT JOIN LATERAL (
                SELECT branch, owned[:{FEW}] FROM named_trees
                WHERE account_id = $1 AND holder = live.holder OFFSET 0
            ) AS tree ON true
        ) AS members ON true
        ORDER BY gone, last_seen DESC NULLS LAST, name_key
        """,
        access.latest_seq,
        *(folds.gone_page, folds.claims_of, folds.claims_page),
    )
    members = [Member(*row[2:]) for row in rows if row["name_key"]]
    return Roster(members, rows[0]["gone_count"], rows[0]["gone_claims"])


async def version(access: Access) -> str:
    """Changes with all that the panel shows, and costs far less than they do.

    A row's `xmin` changes whenever the row does, and every call under a name writes its row in
    `known_names`. The minute stands for what changes by age alone.
    """
    tables = {
        "hooked_sessions": "true",
        "known_names": "true",
        "trees": "place IS NOT NULL",
        "questions": "answer IS NULL",
        "claims": "expires_at > now()",
        "attendance": "lease IN (SELECT id FROM leases WHERE expires_at > now())",
    }
    sums = ", ".join(
        f"(SELECT (count(*), sum(xmin::text::bigint)) FROM {table} "
        f"WHERE account_id = $1 AND {condition})"
        for table, condition in tables.items()
    )
    [(state,)] = await access.fetch(
        f"""
        SELECT (
            date_trunc('minute', now()), (SELECT count(*) FROM connections WHERE account_id = $1),
            {sums}
        )::text
        """
    )
    return f"{access.latest_seq} {access.expired_through} {state}"


def _start(page: str, total: str) -> str:
    """SQL for where a page starts. One past the end is the last."""
    return f"least({page}::int - 1, greatest({total} - 1, 0) / {PAGE}) * {PAGE}"
