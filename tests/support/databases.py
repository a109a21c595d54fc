"""Databases that a test fills and inspects by hand."""

import os
import subprocess

from chatd.db import programs
from chatd.db.connecting import command_connection
from tests.support.processes import ROOT

# A dump of each release. The JSON file beside it holds its secrets, and what that release answered.
FIXTURES = sorted((ROOT / "tests/fixtures").glob("*.sql"))


def tool(name):
    return max(programs.installed(name).items())[1]


def load(dump, url):
    quietly = ["-Xq", "-v", "ON_ERROR_STOP=1", "-o", os.devnull]
    subprocess.run([tool("psql"), *quietly, "-f", dump, url], check=True)


async def sql(url, statement):
    async with command_connection(url) as connection:
        return await connection.fetchval(statement)
