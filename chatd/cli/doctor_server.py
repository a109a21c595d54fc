"""What `chatd doctor` checks of a server: its configuration, its database and its address."""

import asyncio
import secrets
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

import aiohttp
from yarl import URL

from chatd import config
from chatd.cli.findings import Findings
from chatd.common.formats import timestamp
from chatd.common.trust import tls_context
from chatd.config import LOOPBACK_HOSTS, Settings
from chatd.db import migrate, privileges
from chatd.db.connecting import command_connection
from chatd.db.locate import Location, locate
from chatd.db.pool import TIMEOUT_SECONDS, Database
from chatd.db.probe import require_writable
from chatd.errors import CommandError
from chatd.server import cleanup

PATIENCE_SECONDS = 3
TIMER_SECONDS = 3600


def check_server(findings: Findings, flags: dict[str, str | None], file: Path | None) -> None:
    try:
        settings = config.load(flags, file)
    except CommandError as error:
        findings.add("configuration", str(error), ok=False)
    else:
        findings.add("configuration", f"read {file}" if file else "there is no file", ok=True)
        with ExitStack() as stack:
            try:
                location = stack.enter_context(locate(settings, create=False))
            except CommandError as error:
                findings.add("database", str(error), ok=False)
            else:
                asyncio.run(_check_database(findings, settings, location))
        asyncio.run(findings.check("public_url", _public_url(settings)))


async def _check_database(findings: Findings, settings: Settings, location: Location) -> None:
    if await findings.check("database", _connection(location)):
        current = await findings.check("migrations", _migrations(location.url))
        await findings.check("notifications", _notifications(location.url))
        await findings.check("durability", _durability(location.url))
        if current:
            await findings.check("privileges", _privileges(location.url))
            async with Database(location.url) as db:
                await findings.check("writes", _writes(db))
                await findings.check("failover", _failover(db))
                await findings.check("retention", _retention(db, settings))
                await findings.check("cleanup", _cleanup(db, settings))


async def _connection(location: Location) -> str:
    async with command_connection(location.url) as connection:
        if await connection.fetchval("SELECT pg_is_in_recovery()"):
            raise CommandError(
                f"{location} is a standby, and so read-only. Promote it, or point database_url at "
                "the primary."
            )
        return f"{location} runs PostgreSQL {connection.get_server_version().major}"


async def _migrations(url: str) -> str:
    async with command_connection(url) as connection:
        if pending := await migrate.pending(connection):
            raise CommandError(
                f"{', '.join(pending)} not applied. Stop any earlier chatd, and run chatd migrate."
            )
    return "none is pending"


async def _notifications(url: str) -> str:
    """From one connection to another that is idle, which a transaction pooler cannot do."""
    channel, arrived = f"chatd_doctor_{secrets.token_hex(4)}", asyncio.Event()
    advice = "Point database_url at PostgreSQL itself, or at a pooler in session mode."
    try:
        async with command_connection(url) as listener, command_connection(url) as sender:
            await listener.add_listener(channel, lambda *_: arrived.set())
            await sender.execute(f"NOTIFY {channel}")
            await asyncio.wait_for(arrived.wait(), PATIENCE_SECONDS)
    except (TimeoutError, CommandError):
        raise CommandError(f"a NOTIFY did not arrive, so waits would wake late. {advice}") from None
    return "a NOTIFY made the round trip"


async def _durability(url: str) -> str:
    """synchronous_commit is not checked, since chatd turns it on for its own connections."""
    async with command_connection(url) as connection:
        if await connection.fetchval("SELECT current_setting('neon.timeline_id', true)"):
            return "Neon keeps commits in storage of its own, and so needs no fsync"
        for name in ("fsync", "full_page_writes"):
            if await connection.fetchval(f"SHOW {name}") != "on":
                raise CommandError(
                    f"{name} is off, so a power cut can lose acknowledged messages. Turn it on in "
                    "postgresql.conf."
                )
    return "fsync and full_page_writes are on"


async def _privileges(url: str) -> str:
    async with command_connection(url) as connection:
        if holders := await privileges.holders(connection):
            raise CommandError(
                f"{', '.join(holders)} may use chatd's tables or functions. To revoke that, run "
                "chatd migrate as the user that owns them."
            )
    return "no other role is granted chatd's tables or functions"


async def _writes(db: Database) -> str:
    await require_writable(db, TIMEOUT_SECONDS)
    return "the database takes writes, and its disk has room"


async def _failover(db: Database) -> str:
    if "timeline" not in await db.fetchval("SELECT database_origin()"):
        raise CommandError(
            "PostgreSQL hides its timeline, so a promoted standby would use numbers again. Let "
            "this user run pg_control_system, pg_current_wal_insert_lsn and pg_walfile_name."
        )
    return "a promoted standby would be noticed"


async def _retention(db: Database, settings: Settings) -> str:
    return str(await cleanup.retention(db, settings))


async def _cleanup(db: Database, settings: Settings) -> str:
    finished = await cleanup.last_finished(db)
    interval = settings.cleanup_interval_seconds
    overdue = timedelta(seconds=2 * max(interval, TIMER_SECONDS))
    state = f"last ran at {timestamp(finished)}" if finished else "has never run"
    if not finished or datetime.now(UTC) - finished > overdue:
        starter = (
            "start the server" if interval else "run systemctl enable --now chatd-cleanup.timer"
        )
        raise CommandError(
            f"it {state}, so old messages are kept. Run chatd cleanup, and {starter}."
        )
    return state


async def _public_url(settings: Settings) -> str:
    settings.check_listen()
    if not (url := settings.public_url):
        whom = "whoever reaches it" if settings.listen[1:] else "this machine only"
        return f"unset, so chatd serves {whom}, on {settings.listen}"
    if url.startswith("http:") and URL(url).host not in LOOPBACK_HOSTS:
        raise CommandError(
            f"{url} is plain HTTP, so tokens travel in clear and some clients refuse to sign in. "
            "Put chatd behind TLS."
        )
    timeout = aiohttp.ClientTimeout(total=PATIENCE_SECONDS)
    try:
        async with (
            aiohttp.ClientSession(timeout=timeout) as http,
            http.get(
                f"{url}/.well-known/oauth-authorization-server",
                allow_redirects=False,
                ssl=tls_context(),
            ) as response,
        ):
            text = await response.text(errors="replace")
    except (aiohttp.ClientError, TimeoutError) as error:
        raise CommandError(
            f"no answer from {url}: {str(error) or 'timed out'}. "
            "Check the name, the certificate and the proxy."
        ) from None
    if f'"issuer":"{url}"' not in text:
        raise CommandError(
            f"{url} answered with HTTP {response.status}, and not as this chatd. Check that chatd "
            "runs with this public_url, and that the proxy passes the Host header on."
        )
    return f"chatd answers at {url}"
