"""What came of allowing a client's request, for an owner who returns to its consent page.

A request is known by its PKCE challenge, which the client makes anew for each.
"""

from chatd.auth import connections
from chatd.db.pool import Connection, Database


async def connected_as(
    db: Database | Connection, account_id: int, client_id: str, challenge: str
) -> str | None:
    """The label of the live connection that the request produced."""
    label: str | None = await db.fetchval(
        """
        SELECT connections.label FROM authorization_codes AS codes
        JOIN connections ON id = connection_id
        WHERE (codes.account_id, codes.client_id, code_challenge) = ($1, $2, $3)
        """,
        account_id,
        client_id,
        challenge,
    )
    return label


async def take_back(db: Database, account_id: int, client_id: str, challenge: str) -> bool:
    """End the request's codes and what they produced. Return whether a connection was ended."""
    codes = await db.fetch(
        "DELETE FROM authorization_codes "
        "WHERE (account_id, client_id, code_challenge) = ($1, $2, $3) RETURNING connection_id",
        account_id,
        client_id,
        challenge,
    )
    ended = [await connections.revoke(db, made, "by the owner") for (made,) in codes if made]
    return any(ended)
