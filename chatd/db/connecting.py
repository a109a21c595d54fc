"""Opens one connection, to the first of `database_url`'s hosts that will do."""

import functools
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import asyncpg

from chatd.db import urls
from chatd.db.failures import FAILURES
from chatd.errors import CommandError

if TYPE_CHECKING:
    Direct: TypeAlias = asyncpg.Connection[asyncpg.Record]
else:
    Direct = asyncpg.Connection

APPLICATION_NAME = "chatd"
COMMAND_NAME = "chatd command"
# For each host, unless the URL has a connect_timeout.
CONNECT_SECONDS = 5.0


class Host(NamedTuple):
    parameters: dict[str, str]
    seconds: float


@functools.cache
def _hosts(url: str) -> list[Host]:
    found = urls.parameters(url)
    seconds = max(0, int(found.pop("connect_timeout", 0))) or CONNECT_SECONDS
    return [
        Host(one | {"host": _bracketed(one["host"])}, seconds)
        for one in urls.one_for_each_host(found)
    ]


def _bracketed(host: str) -> str:
    """Unlike libpq, asyncpg takes a colon in a bare IPv6 address for the start of a port."""
    return f"[{host}]" if ":" in host and not host.startswith("/") else host


async def connect(url: str, application_name: str = APPLICATION_NAME) -> Direct:
    hosts = _hosts(url)
    for host in hosts.copy():
        try:
            connection: Direct = await asyncpg.connect(
                urls.as_url("postgresql", host.parameters),
                timeout=host.seconds,
                server_settings={"application_name": application_name},
            )
        except FAILURES as error:
            failure = error
        else:
            # First from now on, so that a silent host costs its timeout only once.
            hosts.sort(key=lambda other: other != host)
            return connection
    raise failure


@asynccontextmanager
async def command_connection(url: str) -> AsyncIterator[Direct]:
    """A connection for start-up and admin work, whose failures stop the command."""
    try:
        connection = await connect(url, COMMAND_NAME)
    except (*FAILURES, OverflowError) as error:
        raise CommandError(
            f"cannot connect to {urls.describe(url)}: {str(error) or 'no answer'}. "
            "Check that PostgreSQL is running and that database_url is right."
        ) from None
    try:
        yield connection
    except (asyncpg.PostgresError, asyncpg.InterfaceError) as error:
        raise CommandError(
            f"{urls.describe(url)} refused: {error}. See PostgreSQL's log."
        ) from None
    finally:
        await connection.close(timeout=CONNECT_SECONDS)
