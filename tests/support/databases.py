"""Databases that a test fills and inspects by hand."""

import os
import subprocess

from chatd.db import programs
from chatd.db.connecting import command_connection
from chatd.db.migrate import known
from tests.support.processes import ROOT

# A dump of each release. The JSON file beside it holds its secrets, and what that release answered.
FIXTURES = sorted((ROOT / "tests/fixtures").glob("*.sql"))
# The latest that needs an upgrade. Until the schema changes again, the last release's does not.
LAST_BEHIND = [dump for dump in FIXTURES if f"'{known()[-1]}'".encode() not in dump.read_bytes()][
    -1
]


def dump_of(version):
    return ROOT / f"tests/fixtures/{version}.sql"


def tool(name):
    return max(programs.installed(name).items())[1]


def load(dump, url):
    quietly = ["-Xq", "-v", "ON_ERROR_STOP=1", "-o", os.devnull]
    subprocess.run([tool("psql"), *quietly, "-f", dump, url], check=True)


async def sql(url, statement):
    async with command_connection(url) as connection:
        return await connection.fetchval(statement)
