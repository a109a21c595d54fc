"""A connection is one OAuth grant or one static token."""

import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, count

from chatd.auth.accounts import Account
from chatd.auth.secrets import digest, mint
from chatd.db.listener import announce_access_change
from chatd.db.pool import Connection, Database
from chatd.errors import InvalidArgument

log = logging.getLogger(__name__)

ID = re.compile(r"[0-9a-f]{12}")
MAX_LABEL_LENGTH = 100
# Invisible, but part of the spelling of Persian, of Indic scripts and of many emoji.
JOINERS = "\u200c\u200d"


@dataclass(frozen=True)
class Label:
    text: str
    ended: bool


@dataclass(frozen=True)
class Listed:
    id: str
    label: str
    static: bool
    created_at: datetime
    last_used_at: datetime | None


def id_for(first_access_token: str) -> str:
    return digest(first_access_token)[:12]


async def insert(
    connection: Connection, account_id: int, token: str, label: str, client_id: str | None
) -> None:
    await connection.execute(
        "INSERT INTO connections (id, account_id, label, client_id) VALUES ($1, $2, $3, $4)",
        id_for(token),
        account_id,
        label,
        client_id,
    )


def check_label(label: str) -> str:
    """Any kind of space becomes a plain one."""
    label = " ".join(label.split())
    if not 0 < len(label) <= MAX_LABEL_LENGTH:
        raise InvalidArgument(
            f"A label has 1 to {MAX_LABEL_LENGTH} characters. Say what will use the connection."
        )
    if hidden := [c for c in label if not c.isprintable() and c not in JOINERS]:
        raise InvalidArgument(
            f"The label holds the unprintable character U+{ord(hidden[0]):04X}. Type it afresh."
        )
    return label


async def create_static(
    db: Database, account: Account, label: str, token: str | None = None
) -> str:
    """Return the token, which is not stored. Passing the same `token` again makes nothing new."""
    label, token = check_label(label), token or mint("st")
    async with db.transaction() as connection:
        created = await connection.fetchval(
            """
            WITH created AS (
                INSERT INTO connections (id, account_id, label) VALUES ($1, $2, $3)
                ON CONFLICT DO NOTHING RETURNING id
            )
            INSERT INTO access_tokens SELECT $4, id FROM created RETURNING true
            """,
            id_for(token),
            account.id,
            label,
            digest(token),
        )
        if await connection.fetchval(
            "SELECT true FROM ended_connections WHERE account_id = $1 AND id = $2",
            account.id,
            id_for(token),
        ):
            raise InvalidArgument("The token that this form made has been revoked. Create another.")
    if created:
        log.info("token created: account=%s connection=%s", account.name, id_for(token))
    return token


async def rename(db: Database, account_id: int, connection_id: str, label: str) -> bool:
    """Return whether the account has such a connection."""
    return bool(
        ID.fullmatch(connection_id)
        and await db.fetchval(
            "UPDATE connections SET label = $3 WHERE account_id = $1 AND id = $2 RETURNING true",
            account_id,
            connection_id,
            check_label(label),
        )
    )


async def labels(db: Database, account_id: int, ids: Iterable[str]) -> dict[str, Label]:
    """What these connections are called, or were when they ended."""
    rows = await db.fetch(
        """
        SELECT id, label, false FROM connections WHERE account_id = $1 AND id = ANY ($2)
        UNION ALL
        SELECT id, label, true FROM ended_connections WHERE account_id = $1 AND id = ANY ($2)
        """,
        account_id,
        [each for each in set(ids) if ID.fullmatch(each)],
    )
    return {row[0]: Label(row[1], row[2]) for row in rows}


async def of_account(db: Database, account_id: int) -> list[Listed]:
    rows = await db.fetch(
        "SELECT id, label, client_id IS NULL, created_at, last_used_at FROM connections "
        "WHERE account_id = $1 ORDER BY created_at DESC",
        account_id,
    )
    return [Listed(*row) for row in rows]


async def free_label(db: Database, account_id: int, wanted: str) -> str:
    """That label, with a number if one of the account's connections has it."""
    taken = {each.label for each in await of_account(db, account_id)}
    numbered = (f"{wanted[: MAX_LABEL_LENGTH - len(f' {n}')]} {n}" for n in count(2))
    return next(label for label in chain([wanted], numbered) if label not in taken)


async def revoke(db: Database, connection_id: str, why: str, only_of: int | None = None) -> bool:
    """Return whether there was such a connection, in the account `only_of` if that is given."""
    if not ID.fullmatch(connection_id):
        return False
    async with db.transaction() as connection:
        account = await connection.fetchrow(
            "SELECT accounts.id, name FROM connections JOIN accounts ON accounts.id = account_id "
            "WHERE connections.id = $1",
            connection_id,
        )
        if not account or only_of not in (None, account["id"]):
            return False
        await announce_access_change(connection, account["id"])
        await connection.execute("DELETE FROM connections WHERE id = $1", connection_id)
    log.info("connection revoked %s: account=%s connection=%s", why, account["name"], connection_id)
    return True
