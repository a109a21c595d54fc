"""One round of cleanup, and the record that the servers and the timer share."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from chatd.auth.expiry import expire_credentials
from chatd.chat.messages.retention import expire_messages
from chatd.chat.sessions.forgetting import forget_sessions
from chatd.config import Settings
from chatd.db.pool import TIMEOUT_SECONDS, Database


@dataclass(frozen=True)
class Retention:
    days: float
    source: str

    def __str__(self) -> str:
        unit = "day" if self.days == 1 else "days"
        return f"messages are kept for {self.days:g} {unit}, {self.source}"


@dataclass(frozen=True)
class Report:
    messages: int
    retention_days: float

    def __str__(self) -> str:
        return f"cleanup finished: deleted={self.messages} retention_days={self.retention_days:g}"


async def retention(db: Database, settings: Settings) -> Retention:
    """The value that was given, else the one that a server was last given, else the default."""
    if _is_given(settings):
        return Retention(settings.retention_days, "as retention_days says")
    if recorded := await recorded_retention(db):
        return Retention(recorded, "as the database records from an earlier start")
    return Retention(settings.retention_days, "the default")


async def record_retention(db: Database, settings: Settings) -> None:
    if _is_given(settings):
        await db.execute("UPDATE cleanup_state SET retention_days = $1", settings.retention_days)


async def recorded_retention(db: Database) -> float | None:
    days: float | None = await db.fetchval("SELECT retention_days FROM cleanup_state")
    return days


async def last_finished(db: Database, seconds: float = TIMEOUT_SECONDS) -> datetime | None:
    async with db.connection(seconds) as connection:
        moment: datetime | None = await connection.fetchval("SELECT finished_at FROM cleanup_state")
    return moment


async def run(db: Database, retention_days: float) -> Report:
    cutoff = await db.fetchval("SELECT now()") - timedelta(days=retention_days)
    messages = await expire_messages(db, cutoff)
    await forget_sessions(db, cutoff)
    await expire_credentials(db)
    await db.execute("UPDATE cleanup_state SET finished_at = now()")
    return Report(messages, retention_days)


def _is_given(settings: Settings) -> bool:
    return "retention_days" in settings.model_fields_set
