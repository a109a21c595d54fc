"""How a command reaches the database, and says which one it used."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from chatd.cli.output import report
from chatd.config import Settings
from chatd.db.locate import Location, locate
from chatd.db.migrate import migrate
from chatd.db.pool import Database
from chatd.errors import ChatError, CommandError, Unavailable

T = TypeVar("T")

DATABASE_SETTINGS = ("database_url", "data_dir")


@contextmanager
def database_of(settings: Settings, *, create: bool) -> Iterator[Location]:
    """Say which database the command used: in a line of its own, or in that of its failure."""
    with locate(settings, create=create) as location:
        try:
            yield location
        except Unavailable:
            raise CommandError(f"{location} stopped answering. Run chatd doctor.") from None
        except (ChatError, CommandError) as error:
            named = str(location) in str(error)
            raise CommandError(f"{error}" if named else f"{error} (Used {location}.)") from None
        report(f"used {location}")


def on_database(
    settings: Settings, work: Callable[[Database], Awaitable[T]], *, create: bool = False
) -> T:
    async def run(url: str) -> T:
        await migrate(url)
        async with Database(url) as db:
            return await work(db)

    with database_of(settings, create=create) as location:
        return asyncio.run(run(location.url))
