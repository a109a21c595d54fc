"""The service's environment, which holds only what leads to PostgreSQL."""

import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

import psycopg

from chatd.config import Settings

# Another value of one of these leads to other data.
CHOOSING = (
    *("PGHOST", "PGHOSTADDR", "PGPORT", "PGDATABASE", "PGUSER", "PGOPTIONS"),
    *("PGSERVICE", "PGSERVICEFILE", "PGSYSCONFDIR"),
)


def of_this_shell(settings: Settings) -> dict[str, str]:
    if settings.database_url:
        libpqs = ((option.envvar or b"").decode() for option in psycopg.pq.Conninfo.get_defaults())
        names = {*libpqs, *CHOOSING, "SSL_CERT_FILE", "SSL_CERT_DIR"}
        return {name: value for name, value in sorted(os.environ.items()) if name in names}
    return {"PATH": os.pathsep.join([*_folders_of_postgres(os.environ), os.defpath])}


def adopt(services: dict[str, str], say: Callable[[str], None]) -> None:
    """Have this process reach the database that the service does, and so pass the same way on."""
    if "PATH" in services:
        # It has a private cluster, whose programs this shell may not find.
        os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), *_folders_of_postgres(services)])
        return
    for name in CHOOSING:
        if name in os.environ and os.environ.pop(name) != services.get(name):
            say(f"Ignored this shell's {name}. To change the database, change database_url.")
    for name, value in services.items():
        os.environ.setdefault(name, value)


def _folders_of_postgres(environment: Mapping[str, str]) -> list[str]:
    folders = dict.fromkeys(str(Path(each).absolute()) for each in os.get_exec_path(environment))
    return [folder for folder in folders if shutil.which("postgres", path=folder)]
