"""Runs PostgreSQL's client programs for a backup or a restore."""

import os
import subprocess
from pathlib import Path
from typing import Any

from chatd.db import programs, urls
from chatd.db.connecting import Direct
from chatd.errors import CommandError

# The tables, views, routines and types in chatd's schema that no extension brought.
SCHEMA_OBJECTS = """
    SELECT kind, name, owner FROM (
        SELECT oid, CASE relkind WHEN 'v' THEN 'VIEW' ELSE 'TABLE' END, oid::regclass::text,
            relowner, relnamespace
        FROM pg_class WHERE relkind IN ('r', 'p', 'v')
        UNION ALL
        SELECT oid, 'ROUTINE', oid::regprocedure::text, proowner, pronamespace FROM pg_proc
        UNION ALL
        SELECT oid, 'TYPE', oid::regtype::text, typowner, typnamespace FROM pg_type
        WHERE typtype IN ('e', 'd') OR typrelid IN (SELECT oid FROM pg_class WHERE relkind = 'c')
    ) AS objects (id, kind, name, owner, namespace)
    WHERE namespace = (SELECT oid FROM pg_namespace WHERE nspname = current_schema)
        AND id NOT IN (SELECT objid FROM pg_depend WHERE deptype = 'e')
"""


def usable(name: str, connection: Direct) -> list[Path]:
    """The installed versions of a program that can work with this server, oldest first."""
    major = connection.get_server_version().major
    found = [path for version, path in sorted(programs.installed(name).items()) if version >= major]
    if not found:
        raise CommandError(
            f"PostgreSQL's client programs, version {major} or later, are missing. "
            f"{programs.HOW_TO_INSTALL}."
        )
    return found


def reaching(url: str) -> tuple[list[str], dict[str, str]]:
    """Arguments and an environment. Every user can read arguments, so they hold no password."""
    found = urls.parameters(url)
    secret = {"PGPASSWORD": found.pop("password")} if "password" in found else {}
    return ["--no-password", f"--dbname={urls.as_conninfo(found)}"], {**os.environ, **secret}


def run(command: list[str | Path], failure: str, **options: Any) -> str:
    options = {"stdout": subprocess.PIPE, **options}
    result = subprocess.run(command, stderr=subprocess.PIPE, text=True, errors="replace", **options)
    if result.returncode:
        reason = result.stderr.partition("\n")[0]
        if "unsupported version" in reason:
            reason += ". A later PostgreSQL wrote it: install that version's client programs."
        raise CommandError(f"{failure}: {reason}")
    return str(result.stdout)
