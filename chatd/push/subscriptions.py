"""The browsers that take pushes, one to a sign-in, and what each has been told."""

from dataclasses import dataclass
from typing import NamedTuple

from chatd.chat.model import MAX_COUNT
from chatd.chat.sessions import states
from chatd.common.alerts import Told
from chatd.common.caller import OWNER_CONNECTION, Caller
from chatd.db.pool import Database
from chatd.push import protocol
from chatd.push.protocol import Subscription

# Time for a tab that has a new message in view to say so. Then no phone need ring.
GRACE_SECONDS = 3.0
# A push is over well within this. If its instance dies, another then takes its place.
TURN_SECONDS = 60.0


class Status(NamedTuple):
    server_key: str
    endpoint: str | None
    failure: str | None


@dataclass(frozen=True)
class Turn:
    """One instance's sole right to push to a subscription."""

    caller: Caller
    subscription: Subscription
    told: Told
    failures: int
    private_key: bytes


async def status(db: Database, caller: Caller) -> Status:
    while not (
        row := await db.fetchrow(
            # A failure matters only while the push is being tried again.
            "SELECT private_key, endpoint, "
            "CASE WHEN due_at > now() - interval '1 minute' THEN failure END AS failure "
            "FROM push_key LEFT JOIN push_subscriptions ON sign_in = $1",
            caller.credential,
        )
    ):
        await db.execute(
            "INSERT INTO push_key (private_key) VALUES ($1) ON CONFLICT DO NOTHING",
            protocol.new_key(),
        )
    return Status(protocol.public_key(row["private_key"]), row["endpoint"], row["failure"])


async def store(db: Database, caller: Caller, subscription: Subscription, told: Told) -> None:
    await db.execute(
        """
        WITH earlier AS (DELETE FROM push_subscriptions WHERE endpoint = $2 AND sign_in <> $1)
        INSERT INTO push_subscriptions
        SELECT hash, $2, $3, $4, $5, $6 FROM sign_ins WHERE hash = $1 FOR KEY SHARE
        ON CONFLICT (sign_in) DO UPDATE SET
            endpoint = $2, public_key = $3, auth_secret = $4, told_through = $5, told_tags = $6,
            due_at = now(), failures = 0, failure = NULL
        """,
        caller.credential,
        *subscription,
        *told,
    )


async def end(db: Database, caller: Caller, endpoint: str | None = None) -> None:
    """With `endpoint`, only if the browser has not subscribed anew meanwhile."""
    await db.execute(
        "DELETE FROM push_subscriptions WHERE sign_in = $1 AND endpoint = coalesce($2, endpoint)",
        caller.credential,
        endpoint,
    )


async def exist(db: Database) -> bool:
    return bool(await db.fetch("SELECT FROM push_subscriptions LIMIT 1"))


async def take_turns(db: Database) -> list[Turn]:
    """For each subscription that has news, unless another instance has its turn."""
    rows = await db.fetch(
        f"""
        WITH due AS (
            SELECT sign_in, id, name FROM push_subscriptions
            JOIN sign_ins ON hash = sign_in JOIN accounts ON id = account_id
            WHERE due_at <= now() AND expires_at > now() AND EXISTS (
                SELECT FROM alerts(account_id, $1, {MAX_COUNT})
                WHERE coalesce(seq > told_through, tag <> ALL (told_tags))
                    AND since NOT BETWEEN now() - make_interval(secs => $2) AND now()
            )
            FOR NO KEY UPDATE OF push_subscriptions SKIP LOCKED
        )
        UPDATE push_subscriptions AS taken SET due_at = now() + make_interval(secs => $3)
        FROM due, push_key WHERE taken.sign_in = due.sign_in
        RETURNING taken.*, id, name, private_key
        """,
        states.STUCK_SECONDS,
        GRACE_SECONDS,
        TURN_SECONDS,
    )
    return [
        Turn(
            Caller(row["id"], row["name"], OWNER_CONNECTION, row["sign_in"]),
            Subscription(row["endpoint"], row["public_key"], row["auth_secret"]),
            Told(row["told_through"], row["told_tags"]),
            row["failures"],
            row["private_key"],
        )
        for row in rows
    ]


async def note_success(db: Database, turn: Turn, told: Told) -> None:
    await db.execute(
        """
        UPDATE push_subscriptions
        SET told_through = $3, told_tags = $4, due_at = now(), failures = 0, failure = NULL
        WHERE sign_in = $1 AND endpoint = $2
        """,
        turn.caller.credential,
        turn.subscription.endpoint,
        *told,
    )


async def note_failure(db: Database, turn: Turn, failure: str, pause_seconds: float) -> None:
    await db.execute(
        """
        UPDATE push_subscriptions
        SET due_at = now() + make_interval(secs => $4), failures = failures + 1, failure = $3
        WHERE sign_in = $1 AND endpoint = $2
        """,
        turn.caller.credential,
        turn.subscription.endpoint,
        failure,
        pause_seconds,
    )
