"""What `chatd restore` says about access. It works on the schema of any release."""

from contextlib import suppress

import asyncpg

from chatd.client.rendering import table
from chatd.db.connecting import command_connection
from chatd.db.numbering import GAP
from chatd.db.replaced import NO_PASSWORD

CONNECTIONS = """
    SELECT name, connections.id, label FROM connections JOIN accounts ON accounts.id = account_id
    ORDER BY name, connections.created_at
"""


async def connection_ids(url: str) -> set[str]:
    """Those of the database that is about to be replaced, which may be empty or damaged."""
    async with command_connection(url) as connection:
        with suppress(asyncpg.PostgresError):
            return {row["id"] for row in await connection.fetch(CONNECTIONS)}
    return set()


async def lines(url: str, earlier_ids: set[str]) -> list[str]:
    async with command_connection(url) as connection:
        accounts = await connection.fetch(
            "SELECT name, chat_enabled, password_hash LIKE '%$' || $1 FROM accounts ORDER BY name",
            NO_PASSWORD,
        )
        connections = await connection.fetch(CONNECTIONS)
    said = [f"Restored. Each account's numbering resumes at least {GAP:,} ahead."]
    for name, chat_enabled, locked in accounts:
        if locked:
            said.append(
                f"The account {name} was deleted, or removed by the restore of an earlier backup. "
                "So it is back with no password, no connection and its chat off. "
                f"Run chatd account passwd {name}, or chatd account delete {name}."
            )
        elif not chat_enabled:
            said.append(f"Agent chat is off for {name}. Its owner can turn it on in Settings.")
    if unknown := [list(row) for row in connections if row["id"] not in earlier_ids]:
        said.append(
            "Only the backup knows these connections. Revoke any that you have revoked since:"
        )
        said += table(["ACCOUNT", "CONNECTION", "LABEL"], unknown)
    return said
