"""Tells the database's failures apart: an outage, no writes, too slow, or a bug of chatd's.

Only a failure's kind and place are ever logged. Its text can quote a message.
"""

import traceback
from pathlib import Path

import asyncpg

from chatd.errors import CannotWrite, ChatError, InternalError, TooSlow, Unavailable

FAILURES = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)

DISK_FULL = "The database's disk is full, so nothing was stored. Its administrator must make room."
READ_ONLY = (
    "The database is read-only, so nothing was stored. Its administrator must allow writes, or "
    "point database_url at the primary."
)
COLLIDED = "This met other work in the database and gave way. Nothing was changed. Try again."

# Starts of SQLSTATE codes: a lost connection, an ended session, no memory or connections left,
# a shutdown, and a failing disk.
OUTAGE_STATES = ("08", "25P03", "25P04", "53", "57P", "58")
# The loser of a deadlock, and a statement whose tables a restore has just replaced.
COLLISIONS = (
    asyncpg.TransactionRollbackError,
    asyncpg.LockNotAvailableError,
    asyncpg.InvalidCachedStatementError,
    asyncpg.OutdatedSchemaCacheError,
)
PACKAGE = Path(__file__).parents[1]


def sort(error: Exception, *, connected: bool) -> ChatError:
    """What to tell a caller. `connected` is whether the connection outlived the failure."""
    if isinstance(error, asyncpg.DiskFullError):
        return CannotWrite(DISK_FULL)
    if isinstance(error, asyncpg.ReadOnlySQLTransactionError):
        return CannotWrite(READ_ONLY)
    if isinstance(error, asyncpg.QueryCanceledError):
        return TooSlow()
    if isinstance(error, COLLISIONS):
        return TooSlow(COLLIDED)
    if not connected or isinstance(error, OSError) or _state(error).startswith(OUTAGE_STATES):
        return Unavailable()
    return InternalError()


def kind(error: Exception) -> str:
    return f"{type(error).__name__} {_state(error)}".strip()


def place(error: Exception) -> str:
    """chatd's own lines on the way to the failure, innermost first."""
    frames = [*traceback.extract_stack()[:-1], *traceback.extract_tb(error.__traceback__)]
    return " < ".join(
        f"{path.relative_to(PACKAGE)}:{frame.lineno}"
        for frame in reversed(frames)
        if (path := Path(frame.filename)).is_relative_to(PACKAGE)
    )


def _state(error: Exception) -> str:
    return getattr(error, "sqlstate", None) or ""
