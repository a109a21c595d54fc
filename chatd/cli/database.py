"""How a command reaches the database, and says which one it used."""

import asyncio
import signal
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from chatd.cli.output import report
from chatd.config import Settings
from chatd.db import migrate
from chatd.db.locate import Location, locate
from chatd.db.pool import Database
from chatd.errors import ChatError, CommandError, Unavailable

T = TypeVar("T")

DATABASE_SETTINGS = ("database_url", "data_dir")


@contextmanager
def database_of(settings: Settings, *, create: bool) -> Iterator[Location]:
    """Say which database the command used: in a line of its own, or in that of its failure."""
    # Unwinds the stack as Ctrl-C does, and so stops a private cluster.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with locate(settings, create=create) as location:
        try:
            yield location
        except Unavailable:
            raise CommandError(f"{location} stopped answering. Run chatd doctor.") from None
        except (ChatError, CommandError) as error:
            named = str(location) in str(error)
            raise CommandError(f"{error}" if named else f"{error} (Used {location}.)") from None
        report(f"used {location}")


def report_new() -> None:
    report("this database is new. If you expected data in it, check database_url and data_dir.")


def on_database(
    settings: Settings, work: Callable[[Database], Awaitable[T]], *, create: bool = False
) -> T:
    """Run `work` on a database of this release. With `create`, an empty one is made so."""

    async def run(url: str) -> T:
        await migrate.require_current(url, or_empty=create)
        if create and await migrate.migrate(url):
            report_new()
        async with Database(url) as db:
            return await work(db)

    with database_of(settings, create=create) as location:
        return asyncio.run(run(location.url))
