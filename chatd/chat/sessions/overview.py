"""The sessions that the overview lists."""

from dataclasses import dataclass
from datetime import datetime

from chatd.chat.access import Access
from chatd.chat.sessions.joining import MAX_DETAIL_LENGTH
from chatd.chat.sessions.states import Standing
from chatd.common.formats import Json, timestamp
from chatd.common.names import OWNER_NAME
from chatd.common.paths import safe_path

# Of the sessions that are gone: those that hold a claim, and the others. An agent pays for each.
MOST_HOLDERS = 50
MOST_GONE = 10
# Of a session's changed files.
MOST_EDITING = 5


@dataclass(frozen=True)
class Session:
    """One name on one connection."""

    session_name: str
    connection_id: str
    last_seen: datetime
    waiting: bool
    read_through: int | None
    state: str
    reason: str | None
    since: datetime | None
    client: str | None
    host: str | None
    folder: str | None
    project: str | None
    branch: str | None
    editing: list[str] | None
    working_since: datetime | None

    def as_dict(self) -> Json:
        details = ("client", "host", "folder", "project", "branch")
        reported = {name: getattr(self, name) for name in details} | {
            "editing": [*map(safe_path, self.editing or ())],
            "since": self.working_since and timestamp(self.working_since),
        }
        return {
            "session_name": self.session_name,
            "connection_id": self.connection_id,
            "last_seen": timestamp(self.last_seen),
            "waiting": self.waiting,
            "read_through": self.read_through,
            **Standing(self.state, self.reason, self.since).as_dict(),
            **{name: value for name, value in reported.items() if value},
        }


async def sessions(access: Access) -> list[Session]:
    """The live ones first, then the most recent. One that only listens is here while it does."""
    rows = await access.fetch(
        f"""
        WITH live AS (
            SELECT DISTINCT ON (name_key) name_key, session_name, connection_id, client, host,
                right(folder, {MAX_DETAIL_LENGTH}) AS folder, project, holder,
                min(since) FILTER (WHERE state = 'working') OVER same_name AS working_since,
                min(state) OVER same_name AS state,
                bool_or(state = 'blocked') OVER same_name AS may_be_blocked,
                array_agg(connection_id) FILTER (WHERE state = 'waiting') OVER same_name AS waits
            FROM live_attendance WHERE account_id = $1 AND name_key <> $2
            WINDOW same_name AS (PARTITION BY name_key)
            ORDER BY name_key, client IS NULL, entry DESC
        ), known AS (
            SELECT coalesce(used.session_name, live.session_name) AS session_name, name_key,
                coalesce(used.connection_id, live.connection_id) AS connection_id, last_seen,
                coalesce(coalesce(used.connection_id, live.connection_id) = ANY (waits), false)
                    AS waiting,
                state, may_be_blocked, client, host, folder, project, holder, working_since,
                name_key IN (
                    SELECT name_key FROM claims WHERE account_id = $1 AND expires_at > now()
                ) AS holds
            FROM (SELECT * FROM presence WHERE account_id = $1) AS used
            FULL JOIN live USING (name_key)
        ), listed AS (
            SELECT * FROM (
                SELECT *, row_number() OVER (
                    PARTITION BY state IS NULL, holds ORDER BY last_seen DESC, name_key
                ) AS place FROM known
            ) AS ranked
            WHERE state IS NOT NULL OR place <= CASE WHEN holds THEN {MOST_HOLDERS} ELSE $3 END
        )
        SELECT session_name, connection_id,
            CASE WHEN waiting OR last_seen IS NULL THEN now() ELSE last_seen END AS last_seen,
            waiting, (record_of($1, name_key)).read_through,
            coalesce(standing.state, listed.state::text) AS state,
            reason, since, client, host, folder, project, branch, editing,
            CASE coalesce(standing.state, listed.state::text) WHEN 'working' THEN working_since END
                AS working_since
        FROM listed LEFT JOIN LATERAL (
            SELECT * FROM standing_of($1, name_key)
            WHERE may_be_blocked IS NOT FALSE OFFSET 0
        ) AS standing ON true LEFT JOIN LATERAL (
            SELECT branch, owned[:{MOST_EDITING}] AS editing FROM named_trees
            WHERE account_id = $1 AND holder = listed.holder OFFSET 0
        ) AS tree ON true
        ORDER BY listed.state IS NULL, listed.last_seen DESC, name_key
        """,
        OWNER_NAME,
        MOST_GONE,
    )
    return [Session(**row) for row in rows]
