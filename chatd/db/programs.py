"""Finds the installed PostgreSQL programs."""

import os
import re
import subprocess
import sys
from pathlib import Path

from chatd.db.migrate import OLDEST_POSTGRESQL

# Searched after PATH, as globs from the root.
USUAL_PLACES = [
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
    "home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
    "Applications/Postgres.app/Contents/Versions/*/bin",
    # Only the client programs, which a backup of another database needs.
    "opt/homebrew/opt/libpq*/bin",
    "usr/local/opt/libpq*/bin",
    "home/linuxbrew/.linuxbrew/opt/libpq*/bin",
]

HOW_TO_INSTALL = (
    "Install them (apt install postgresql, dnf install postgresql-server, "
    "brew install postgresql@17, or conda install -c conda-forge postgresql)"
)


def installed(program: str) -> dict[int, Path]:
    """Map each usable major version to its `program`."""
    found: dict[int, Path] = {}
    for path in dict.fromkeys((folder / program).resolve() for folder in _folders()):
        # Debian's wrapper only picks among the folders that are searched here anyway.
        if path.name == program and "site-packages" not in path.parts and os.access(path, os.X_OK):
            version = subprocess.run([path, "--version"], capture_output=True, text=True).stdout
            match = re.search(r"\(PostgreSQL\) (\d+)", version)
            if match and int(match[1]) >= OLDEST_POSTGRESQL:
                found.setdefault(int(match[1]), path)
    return found


def _folders() -> list[Path]:
    folders = [Path(folder) for folder in os.get_exec_path()]
    for pattern in USUAL_PLACES:
        folders.extend(Path("/").glob(pattern))
    # A conda environment that chatd runs in, and the one that scripts/setup makes beside it.
    return [*folders, Path(sys.prefix, "bin"), Path(sys.prefix, "postgresql", "bin")]
