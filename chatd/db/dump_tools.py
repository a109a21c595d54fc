"""Runs PostgreSQL's client programs for a backup or a restore."""

import os
import subprocess
from pathlib import Path
from typing import Any

from chatd.db import programs, urls
from chatd.db.connecting import Direct
from chatd.errors import CommandError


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
