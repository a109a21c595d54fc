"""Taking and releasing claims. The SQL function `take_claims` is the rule of conflict."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from chatd.chat.access import Access, Gate
from chatd.chat.claims.keys import ClaimRequest, ReleaseRequest, in_both_spellings
from chatd.chat.sessions.states import Standing
from chatd.chat.waiting.rooms import CLAIMS
from chatd.common.formats import Json, timestamp
from chatd.common.names import name_key
from chatd.db.listener import CHANNEL
from chatd.errors import TooLarge

# Far more than a team of agents holds at once. Each claim counts them under the account's lock.
MAX_CLAIMS = 2000

COLUMNS = """
    key, nullif(project, '') AS project, session_name, state, reason, since, note, expires_at,
    extract(epoch FROM expires_at - clock_timestamp())::float AS seconds_left,
    (SELECT branch FROM trees WHERE account_id = $1 AND holder = (
        SELECT holder FROM known_names WHERE account_id = $1 AND name_key = claim.name_key
    ))
"""


@dataclass(frozen=True)
class Claim:
    key: str
    project: str | None
    session_name: str
    state: str
    reason: str | None
    since: datetime | None
    note: str | None
    expires_at: datetime
    seconds_left: float
    branch: str | None

    def as_dict(self) -> Json:
        return {
            "key": self.key,
            **({"project": self.project} if self.project else {}),
            "session_name": self.session_name,
            **Standing(self.state, self.reason, self.since).as_dict(),
            **({"branch": self.branch} if self.branch else {}),
            "note": self.note,
            "expires_at": timestamp(self.expires_at),
        }


@dataclass(frozen=True)
class Verdict:
    granted_until: datetime | None
    held: list[Claim]
    # Those with unmerged changes to what was granted.
    changed_by: Sequence[Json] = ()

    def as_dict(self) -> Json:
        if self.granted_until:
            changers = {"changed_by": self.changed_by} if self.changed_by else {}
            return {"granted": True, "expires_at": timestamp(self.granted_until), **changers}
        return {"granted": False, "held": [claim.as_dict() for claim in self.held]}


async def take(gate: Gate, access: Access, request: ClaimRequest) -> Verdict:
    rows = await access.fetch(
        f"""
        SELECT {COLUMNS}, allowed, granted_until
        FROM take_claims($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
        LEFT JOIN LATERAL unnest(held) AS claim ON true
        LEFT JOIN LATERAL (
            SELECT * FROM standing_of($1, name_key) WHERE key IS NOT NULL OFFSET 0
        ) AS standing ON true
        """,
        access.caller.credential,
        name_key(request.session_name),
        request.session_name,
        request.keys,
        request.covering,
        request.project or "",
        request.note,
        request.hold_seconds,
        MAX_CLAIMS,
    )
    if not rows[0]["allowed"]:
        # Access was withdrawn a moment ago. The gate says how, unless it is back already.
        return await take(gate, await gate.admit(access.caller), request)
    verdict = Verdict(rows[0]["granted_until"], [Claim(*row[:-2]) for row in rows if row["key"]])
    if not (verdict.granted_until or verdict.held):
        raise TooLarge(
            f"This would take the account past {MAX_CLAIMS} claims, which is the limit. Release "
            "some, or claim a folder in place of its files."
        )
    return verdict


async def release(access: Access, request: ReleaseRequest) -> list[str]:
    rows = await access.fetch(
        """
        WITH released AS (
            DELETE FROM claims
            -- The lock that a claim takes.
            WHERE account_id = (SELECT id FROM accounts WHERE id = $1 FOR NO KEY UPDATE)
                AND name_key = $2 AND expires_at > now()
                AND (cardinality($3::text[]) = 0 OR key = ANY ($3))
                AND ($4::text IS NULL OR same_project(project, $4))
            RETURNING key
        )
        SELECT key, pg_notify($5, $1 || ' ' || $6) FROM released GROUP BY key ORDER BY key
        """,
        name_key(request.session_name),
        in_both_spellings(request.keys),
        request.project,
        CHANNEL,
        CLAIMS,
    )
    return [row["key"] for row in rows]


async def listed(access: Access) -> list[Claim]:
    rows = await access.fetch(
        f"SELECT {COLUMNS} FROM claims AS claim, standing_of($1, name_key) "
        "WHERE account_id = $1 AND expires_at > now() ORDER BY key, project"
    )
    return [Claim(*row) for row in rows]
