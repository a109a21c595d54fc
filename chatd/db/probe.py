"""Asks whether the database could store a message, without storing anything."""

from contextlib import suppress

import asyncpg

from chatd.db.pool import Database

PROBE = """
    -- A read-only database refuses this, though it touches no row.
    UPDATE numbering SET origin = origin WHERE false;
    -- These rows overflow into a temporary file of 100 KB beside the tables, which a full disk
    -- refuses. A small write would still find room in some page.
    SET LOCAL work_mem = '64kB';
    SET LOCAL temp_tablespaces = '';
    SELECT count(*) FROM unnest(array_fill(repeat('x', 1000), ARRAY[100]));
"""


async def require_writable(db: Database, seconds: float) -> None:
    async with db.connection(seconds) as connection:
        # A temp_file_limit says nothing about the disk.
        with suppress(asyncpg.ConfigurationLimitExceededError):
            await connection.execute(PROBE)
