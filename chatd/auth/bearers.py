"""Turns a bearer token into a caller."""

import asyncio
import math
import time
from collections.abc import Callable, Collection
from contextlib import suppress

from chatd.auth.secrets import digest
from chatd.common.caller import Caller
from chatd.db.pool import Database
from chatd.errors import ChatError, InvalidToken

# Also how exact a connection's "last used" is.
REMEMBER_SECONDS = 60.0
MAX_REMEMBERED = 10_000


class Bearers:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._remembered: dict[str, tuple[Caller, float]] = {}

    async def identify(self, authorization: str | None) -> Caller:
        """Say whose token this is, from memory if possible.

        It may have been revoked since. That is enough before a call to the chat, which checks the
        credential in its own snapshot, and it spares each send a round trip.
        """
        known = self._remembered.get(_token_hash(authorization))
        if known and time.monotonic() < known[1]:
            return known[0]
        return await self.verify(authorization)

    async def verify(self, authorization: str | None) -> Caller:
        """Ask the database whether the token is good now."""
        token_hash, asked_at = _token_hash(authorization), time.monotonic()
        row = await self._db.fetchrow(
            """
            WITH found AS (
                SELECT account_id, name, connection_id,
                    extract(epoch FROM expires_at - now())::float AS seconds
                FROM access_tokens
                JOIN connections ON connections.id = connection_id
                JOIN accounts ON accounts.id = account_id
                WHERE hash = $1 AND coalesce(expires_at > now(), true)
            ), used AS (
                UPDATE connections SET last_used_at = now()
                WHERE id = (SELECT connection_id FROM found)
                    AND coalesce(last_used_at < now() - make_interval(secs => $2), true)
            )
            SELECT * FROM found
            """,
            token_hash,
            REMEMBER_SECONDS,
        )
        if not row:
            self._remembered.pop(token_hash, None)
            raise InvalidToken
        if len(self._remembered) >= MAX_REMEMBERED:
            self.forget()
        account_id, account, connection_id, seconds = row
        expires_at = math.inf if seconds is None else asked_at + seconds
        caller = Caller(account_id, account, connection_id, connection_id, expires_at)
        self._remembered[token_hash] = (caller, min(expires_at, asked_at + REMEMBER_SECONDS))
        return caller

    def forget(self) -> None:
        self._remembered.clear()

    async def note_open_streams(self, in_use: Callable[[], Collection[str]]) -> None:
        """Keep "last used" moving for the connections that only hold a wait or a stream open."""
        while True:
            await asyncio.sleep(REMEMBER_SECONDS)
            if connection_ids := list(in_use()):
                with suppress(ChatError):
                    await self._db.execute(
                        "UPDATE connections SET last_used_at = now() WHERE id IN (SELECT id FROM "
                        "connections WHERE id = ANY ($1) FOR NO KEY UPDATE SKIP LOCKED)",
                        connection_ids,
                    )


def _token_hash(authorization: str | None) -> str:
    scheme, _, token = (authorization or "").partition(" ")
    if scheme.lower() != "bearer" or not token.strip():
        raise InvalidToken(
            "There is no token. Sign in with OAuth, or send the header Authorization: Bearer TOKEN."
        )
    if token.lower().split()[0] == "bearer":
        raise InvalidToken(
            'The Authorization header says "Bearer" twice. The client adds that word itself, so '
            "give it the token alone."
        )
    return digest(token.strip())
