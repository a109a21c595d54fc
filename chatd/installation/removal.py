"""Deleting chatd's own files. Each is named here, so a folder that holds another stays."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from chatd import config
from chatd.agents import paths
from chatd.agents.record import launcher_file, record_file
from chatd.client.api import sign_ins_file
from chatd.config import Settings
from chatd.db.cluster import Cluster
from chatd.db.urls import describe
from chatd.errors import CommandError
from chatd.installation import data, releases
from chatd.server import trial

STATE = ("machine.json", "running", "sessions", "writes")


def of_the_server(settings: Settings, *, purge: bool) -> Iterator[str]:
    cluster, files = Cluster(settings.data_dir), [*data.backups(settings), config.user_file()]
    if settings.database_url:
        yield f"Kept {describe(settings.database_url)}, which chatd did not make. Drop it yourself."
    if not purge:
        if cluster.exists():
            yield f"Kept the messages and accounts in {settings.data_dir}, for the next install."
        yield from (f"Kept {file}." for file in files if file.exists())
        if cluster.postmaster():
            yield "A server is still running on them. Stop it with Ctrl-C."
        return
    if cluster.is_chatds():
        cluster.delete()
        yield f"Deleted the messages and accounts in {settings.data_dir}."
    elif cluster.exists():
        yield f"Kept {settings.data_dir / 'postgres'}, which chatd does not know as its own."
    yield from _delete(*files, trial.lock_file(settings.data_dir))
    with suppress(OSError):
        settings.data_dir.rmdir()


def of_the_clients() -> Iterator[str]:
    state = (paths.state_folder() / name for name in STATE)
    return _delete(sign_ins_file(), record_file(), launcher_file(), *state)


def of_the_program() -> Iterator[str]:
    """The last step, since this very program is among what it deletes."""
    if releases.current():
        yield from _delete(releases.command())
    yield from _delete(*releases.every(), releases.folder() / "postgresql")
    if Path(sys.prefix).exists():
        yield (
            f"Kept the chatd in {sys.prefix}, which scripts/install did not make. Remove it as it "
            "came: pipx uninstall chatd, uv tool uninstall chatd, or by deleting the checkout."
        )


def of_the_folders(kept_data: Path | None) -> Iterator[str]:
    own = (sign_ins_file().parent, launcher_file().parent, paths.state_folder(), releases.folder())
    for folder in dict.fromkeys(own):
        with suppress(OSError):
            folder.rmdir()
        if folder.resolve() != kept_data:
            others = [path for path in sorted(folder.glob("*")) if path != config.user_file()]
            yield from (f"Kept {path}, which chatd does not know as its own." for path in others)


def _delete(*paths: Path) -> Iterator[str]:
    for path in filter(os.path.lexists, paths):
        with suppress(OSError):
            path.unlink()
        # A keeper that is ending may be deleting files in it too.
        shutil.rmtree(path, ignore_errors=True)
        if os.path.lexists(path):
            raise CommandError(f"cannot delete {path}. Check its owner, and try again.")
        yield f"Removed {path}."
