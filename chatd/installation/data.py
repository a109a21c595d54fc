"""What an installation does to the database."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from chatd.auth import accounts
from chatd.config import Settings
from chatd.db import migrate
from chatd.db.backup import backup
from chatd.db.cluster import Cluster
from chatd.db.connecting import command_connection
from chatd.db.locate import locate
from chatd.db.pool import Database
from chatd.db.restore import restore
from chatd.installation.undoing import on_failure


def backup_file(settings: Settings) -> Path:
    return settings.data_dir / "before-upgrade.dump"


def back_up(settings: Settings, say: Callable[[str], None]) -> None:
    """Unless there is nothing yet."""
    if not (settings.database_url or Cluster(settings.data_dir).exists()):
        return
    with locate(settings, create=False) as location:
        if not migrate.is_everything(asyncio.run(_pending(location.url))):
            settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            asyncio.run(backup(location.url, backup_file(settings)))
            say(f"Backed up to {backup_file(settings)}.")


@contextmanager
def migrated(settings: Settings, say: Callable[[str], None], *, is_upgrade: bool) -> Iterator[None]:
    """Done here and not by the service, so that the user sees why it fails.

    The private cluster is left stopped, since the service must start one that is its own.
    """

    def go_back() -> None:
        with locate(settings, create=False) as location:
            if asyncio.run(_pending(location.url)) != pending:
                asyncio.run(restore(location.url, backup_file(settings), replace=True))
                say("Restored the backup.")

    with ExitStack() as steps:
        with locate(settings, create=True) as location:
            pending = asyncio.run(_pending(location.url))
            if is_upgrade or pending:
                back_up(settings, say)
            if pending and not migrate.is_everything(pending):
                steps.enter_context(on_failure(go_back))
            asyncio.run(migrate.migrate(location.url))
        yield


def setup_token(settings: Settings) -> str | None:
    async def mint(url: str) -> str | None:
        async with Database(url) as db:
            return await accounts.new_setup_link(db)

    with locate(settings, create=False) as location:
        return asyncio.run(mint(location.url))


async def _pending(url: str) -> list[str]:
    async with command_connection(url) as connection:
        return await migrate.pending(connection)
