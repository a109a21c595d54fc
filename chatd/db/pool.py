"""The connection pool. Every database failure leaves it as one of `TEMPORARY`, or as a bug."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import asyncpg

from chatd.db import failures
from chatd.db.connecting import CONNECT_SECONDS, Direct, connect
from chatd.db.failures import FAILURES
from chatd.db.numbering import Numbering
from chatd.errors import ChatError, InternalError, TooSlow, Unavailable

if TYPE_CHECKING:
    Connection: TypeAlias = asyncpg.pool.PoolConnectionProxy[asyncpg.Record]
else:
    Connection = asyncpg.Connection

log = logging.getLogger(__name__)

# Waiters hold no connection, so a few go a long way.
POOL_SIZE = 10
# PostgreSQL itself stops a statement after this, which shows that it is slow and not down.
STATEMENT_SECONDS = 8.0
# Silence for this long is an outage. Twice this is still inside the shortest tool timeout, 30 s.
TIMEOUT_SECONDS = 10.0
# An outage fails every request. The same log line once in this time is enough.
COMPLAINT_SECONDS = 5.0

SESSION_SETTINGS = """
    -- An acknowledged send is durable and the row locks work, whatever the server's defaults are.
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off';
    SET default_transaction_isolation = 'read committed';
    -- An instance that vanishes in a transaction must not keep its account's lock.
    SET idle_in_transaction_session_timeout = '30s';
    -- Compiling a statement takes far longer than any of chatd's needs to run.
    SET jit = off;
"""


def _limit_statements(seconds: float) -> str:
    return f"SET statement_timeout = {round(seconds * 1000)};"


def _is_open(connection: Connection) -> bool:
    # The pool takes a lost connection back at once, and then even this question is refused.
    with suppress(asyncpg.InterfaceError):
        return not connection.is_closed()
    return False


async def _keep_session(connection: Direct) -> None:
    """Stands in for asyncpg's reset, which costs a round trip and undoes `SESSION_SETTINGS`."""


class Database:
    def __init__(self, url: str) -> None:
        self.url = url
        self.numbering = Numbering()
        self._answered_at = 0.0
        self._complained_at: dict[str, float] = {}
        self._returning: set[asyncio.Task[None]] = set()
        self._pool = asyncpg.create_pool(
            connect=lambda *_, **__: connect(url),
            min_size=0,
            max_size=POOL_SIZE,
            init=self._welcome,
            reset=_keep_session,
        )

    async def __aenter__(self) -> Self:
        await self._pool
        return self

    async def __aexit__(self, *_: object) -> None:
        self._pool.terminate()

    @asynccontextmanager
    async def connection(
        self, seconds: float | None = TIMEOUT_SECONDS
    ) -> AsyncIterator[Connection]:
        """Borrow a connection. `seconds` bounds the wait for it, and then anew its use.

        With None there is no limit at all, on statements either.
        """
        # Lifting the limit is rare enough that a new connection is the simplest way back to it.
        connection, is_spent = await self._borrow(seconds), seconds is None
        try:
            async with asyncio.timeout(seconds):
                try:
                    if seconds is None:
                        await connection.execute(_limit_statements(0))
                    yield connection
                except asyncio.CancelledError:
                    # The request to cancel travels apart. Through a pooler or a proxy, it may be
                    # confirmed before it arrives, and then strike the next statement.
                    is_spent = True
                    raise
            self._answered_at = time.monotonic()
        except FAILURES as error:
            if isinstance(error, asyncpg.ReadOnlySQLTransactionError):
                # A session stays read-only after its database has ceased to be.
                await self._pool.expire_connections()
            raise self._report(error, connected=_is_open(connection)) from None
        finally:
            self._give_back(connection, is_spent)

    @asynccontextmanager
    async def transaction(
        self, seconds: float | None = TIMEOUT_SECONDS
    ) -> AsyncIterator[Connection]:
        async with self.connection(seconds) as connection:
            await connection.execute("BEGIN")
            try:
                yield connection
            except asyncio.CancelledError:
                # Closing rolls back too, without waiting for a server that may be silent.
                with suppress(asyncpg.InterfaceError):
                    connection.terminate()
                raise
            except Exception:
                # On a lost connection this fails too, and must not hide the first failure.
                with suppress(*FAILURES):
                    await connection.execute("ROLLBACK")
                raise
            await connection.execute("COMMIT")

    async def fetch(self, sql: str, *args: object) -> list[asyncpg.Record]:
        async with self.connection() as connection:
            return await connection.fetch(sql, *args)

    async def fetchrow(self, sql: str, *args: object) -> asyncpg.Record | None:
        rows = await self.fetch(sql, *args)
        return rows[0] if rows else None

    async def fetchval(self, sql: str, *args: object) -> Any:
        row = await self.fetchrow(sql, *args)
        return row[0] if row else None

    async def execute(self, sql: str, *args: object) -> None:
        await self.fetch(sql, *args)

    async def _welcome(self, connection: Direct) -> None:
        try:
            await connection.execute(SESSION_SETTINGS + _limit_statements(STATEMENT_SECONDS))
            await self.numbering.check(connection)
        except FAILURES as error:
            raise self._report(error, connected=not connection.is_closed()) from None

    async def _borrow(self, seconds: float | None) -> Connection:
        began = time.monotonic()
        try:
            async with asyncio.timeout(seconds) as patience:
                return await self._pool.acquire()
        except FAILURES as error:
            if patience.expired() and self._answered_at > began:
                self._complain("database too slow: every connection is busy")
                raise TooSlow from None
            raise self._report(error, connected=False) from None

    def _give_back(self, connection: Connection, is_spent: bool) -> None:
        """In the background: after a cancellation, the pool waits for the server to confirm."""
        task = asyncio.create_task(self._release(connection, is_spent))
        self._returning.add(task)
        task.add_done_callback(self._returning.discard)

    async def _release(self, connection: Connection, is_spent: bool) -> None:
        with suppress(*FAILURES):
            if is_spent:
                await connection.close(timeout=CONNECT_SECONDS)
        with suppress(*FAILURES):
            await self._pool.release(connection, timeout=CONNECT_SECONDS)

    def _report(self, error: Exception, *, connected: bool) -> ChatError:
        failure, kind = failures.sort(error, connected=connected), failures.kind(error)
        if isinstance(failure, InternalError):
            self._complain(f"bug: {kind} at {failures.place(error)}", logging.ERROR)
        elif isinstance(failure, Unavailable):
            self._complain(f"database unavailable: {kind}")
        elif isinstance(failure, TooSlow):
            self._answered_at = time.monotonic()
            self._complain(f"database too slow: {kind} at {failures.place(error)}")
        else:
            self._complain(f"database cannot write: {kind}")
        return failure

    def _complain(self, line: str, level: int = logging.WARNING) -> None:
        now = time.monotonic()
        if now - self._complained_at.get(line, -COMPLAINT_SECONDS) >= COMPLAINT_SECONDS:
            self._complained_at[line] = now
            log.log(level, "%s", line)
