"""Commands that run the server and look after its data."""

import asyncio
import logging
from pathlib import Path

import click

from chatd.cli import restore_report
from chatd.cli.database import DATABASE_SETTINGS, database_of, on_database, report_new
from chatd.cli.output import emit, report
from chatd.cli.setting_flags import with_settings
from chatd.config import Settings
from chatd.db import backup as backups
from chatd.db import migrate as migrations
from chatd.db import restore as restoring
from chatd.db.pool import Database
from chatd.errors import CommandError
from chatd.installation import data, saved, service
from chatd.server import cleanup as cleaning
from chatd.server import log_format

log = logging.getLogger(__name__)


@click.command()
@with_settings(*Settings.model_fields)
def serve(settings: Settings) -> None:
    """Run the server."""
    # The MCP SDK takes most of a second to import, and only this command needs it.
    from chatd.server import daemon

    def before_migrating() -> None:
        # After pipx or uv, the service may be the first to run the new release.
        if is_the_service and data.is_behind(settings):
            data.back_up(settings, log.info)

    is_the_service = service.is_this_process()
    if not is_the_service and service.running_pid():
        _mind_the_service(settings)
    log_format.configure()
    daemon.serve(settings, before_migrating)


def _mind_the_service(settings: Settings) -> None:
    its = saved.load()
    running = f"chatd is already running as your service, at {its.url}."
    if its.listen[0].port == settings.listen[0].port:
        raise CommandError(f"{running} Use that, or first run chatd service remove.")
    report(f"{running} This is a second server.")


@click.command()
@with_settings(*DATABASE_SETTINGS)
def migrate(settings: Settings) -> None:
    """Bring the database's schema up to date."""
    with database_of(settings, create=True) as location:
        applied = asyncio.run(migrations.migrate(location.url))
        if migrations.is_everything(applied):
            report_new()
    emit([f"Applied {name}." for name in applied] or ["The schema is up to date."])


@click.command()
@with_settings(*DATABASE_SETTINGS, "retention_days")
def cleanup(settings: Settings) -> None:
    """Delete expired messages and dead credentials.

    Given no retention_days, it prefers the one that a server was last given to the default.
    """

    async def work(db: Database) -> cleaning.Report:
        return await cleaning.run(db, (await cleaning.retention(db, settings)).days)

    emit([str(on_database(settings, work))])


@click.command()
@click.argument("target", metavar="FILE", type=Path)
@with_settings(*DATABASE_SETTINGS)
def backup(settings: Settings, target: Path) -> None:
    """Write all of chatd's data to FILE.

    The server may keep running.
    """
    with database_of(settings, create=False) as location:
        asyncio.run(backups.backup(location.url, target))
    emit([f"Wrote {target.stat().st_size} bytes."])


@click.command()
@click.argument("source", metavar="FILE", type=Path)
@click.option("--replace", is_flag=True, help="Even if the database is in use or not empty.")
@click.option(
    "--keep-schema", is_flag=True, help="Do not migrate: the backup's own release will serve it."
)
@with_settings(*DATABASE_SETTINGS)
def restore(settings: Settings, source: Path, replace: bool, keep_schema: bool) -> None:
    """Fill the database from a backup.

    Access that the replaced database has withdrawn stays withdrawn.
    """

    async def work(url: str) -> list[str]:
        earlier = await restore_report.connection_ids(url)
        await restoring.restore(url, source, replace=replace)
        if not keep_schema:
            await migrations.migrate(url, despite_servers=True)
        return await restore_report.lines(url, earlier)

    with database_of(settings, create=True) as location:
        lines = asyncio.run(work(location.url))
        if location.cluster and location.cluster.is_new:
            report("this database is new, and holds the backup.")
    emit(lines)
