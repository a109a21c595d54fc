"""What an installation does to the database."""

import asyncio
import shlex
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from chatd.auth import accounts
from chatd.config import Settings
from chatd.db import migrate
from chatd.db.backup import backup
from chatd.db.cluster import Cluster
from chatd.db.connecting import command_connection
from chatd.db.locate import locate
from chatd.db.pool import Database
from chatd.db.restore import find_obstacle, restore
from chatd.errors import CommandError
from chatd.installation.undoing import on_failure
from chatd.server import trial


def backups(settings: Settings) -> list[Path]:
    """The oldest schema's first."""
    return sorted(settings.data_dir.glob("before-upgrade-[0-9][0-9][0-9][0-9].dump"))


def is_behind(settings: Settings) -> bool:
    """Whether this release would migrate data that is there."""
    with locate(settings, create=False) as location:
        pending = _pending(location.url, settings)
    return bool(pending) and not migrate.is_everything(pending)


def back_up(settings: Settings, say: Callable[[str], None]) -> None:
    """Unless there is nothing yet. The last backup of the schema before stays, for going back."""
    if not (settings.database_url or Cluster(settings.data_dir).exists()):
        return
    with locate(settings, create=False) as location:
        if migrate.is_everything(pending := _pending(location.url, settings)):
            return
        file = _backup_file(settings, pending)
        # If this fails, the backup says so.
        with suppress(OSError):
            settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        advice = "Nothing is upgraded without a backup. Clear the way for it, and try again."
        asyncio.run(backup(location.url, file, advice))
    say(f"Backed up to {file}.")
    for older in [each for each in backups(settings) if each < file][:-1]:
        with suppress(OSError):
            older.unlink()


@contextmanager
def migrated(settings: Settings, say: Callable[[str], None], *, is_upgrade: bool) -> Iterator[None]:
    """Done here and not by the service, so that the user sees why it fails.

    The private cluster is left stopped, since the service must start one that is its own.
    """

    def go_back() -> None:
        with locate(settings, create=False) as location:
            if _pending(location.url, settings) != pending:
                asyncio.run(restore(location.url, _backup_file(settings, pending), replace=True))
                say("Restored the backup.")

    with ExitStack() as steps:
        with locate(settings, create=True) as location:
            pending = _pending(location.url, settings)
            if is_upgrade or pending:
                back_up(settings, say)
            if pending and not migrate.is_everything(pending):
                if obstacle := asyncio.run(find_obstacle(location.url)):
                    raise CommandError(f"an upgrade could not be taken back, because {obstacle}")
                steps.enter_context(trial.held(settings.data_dir))
                steps.enter_context(on_failure(go_back))
            asyncio.run(migrate.migrate(location.url))
        yield


def setup_token(settings: Settings) -> str | None:
    async def mint(url: str) -> str | None:
        async with Database(url) as db:
            return await accounts.new_setup_link(db)

    with locate(settings, create=False) as location:
        return asyncio.run(mint(location.url))


def _backup_file(settings: Settings, pending: list[str]) -> Path:
    """Named for its last migration, so that it replaces only a backup of the same schema."""
    last = max(set(migrate.known()).difference(pending))
    return settings.data_dir / f"before-upgrade-{last[:4]}.dump"


def _pending(url: str, settings: Settings) -> list[str]:
    async def ask() -> list[str]:
        async with command_connection(url) as connection:
            return await migrate.pending(connection)

    try:
        return asyncio.run(ask())
    except migrate.SchemaIsNewer:
        usable = [file for file in backups(settings) if file <= _backup_file(settings, [])]
        file = shlex.quote(str(usable[-1])) if usable else "A_BACKUP_OF_THIS_RELEASE"
        raise CommandError(
            "the database's schema is newer than this release. To go back, which loses the "
            "messages since the backup, run chatd service remove, then chatd restore --replace "
            f"--keep-schema {file}, then install this release again."
        ) from None
