"""The copies of chatd that scripts/install builds, and the link that makes one the command."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from chatd.errors import CommandError
from chatd.installation.undoing import on_failure


def folder() -> Path:
    """Holds each `release-*`, and `postgresql` if that had to come from conda-forge."""
    return Path.home() / ".local/lib/chatd"


def command() -> Path:
    return Path.home() / ".local/bin/chatd"


def every() -> list[Path]:
    return sorted(folder().glob("release-*"))


def current() -> Path | None:
    """None also where the command is not of scripts/install."""
    release = Path(os.path.realpath(command())).parent.parent
    return folder() / release.name if release.parent == folder().resolve() else None


def require_own_command() -> None:
    if command().exists() and not current():
        raise CommandError(
            f"scripts/install did not make {command()}. Remove it first, with pipx uninstall chatd "
            "or uv tool uninstall chatd if it is theirs. Your messages and sign-ins stay."
        )


@contextmanager
def switched_to(release: Path) -> Iterator[None]:
    earlier = current()
    _link_to(release)
    with on_failure(lambda: _link_to(earlier) if earlier else command().unlink()):
        yield


def delete_all_but(*wanted: Path | None) -> None:
    """One stays while a program runs from it, as the keepers of running clients do."""
    in_use = {Path(program).parent.parent.name for program in _running_programs()}
    for release in every():
        if release not in wanted and release.name not in in_use:
            shutil.rmtree(release, ignore_errors=True)


def _running_programs() -> Iterator[str]:
    for process in psutil.process_iter(["cmdline", "environ"]):
        yield from (process.info["cmdline"] or [])[:2]
        # A framework build of Python replaces its first argument, and keeps that here.
        yield (process.info["environ"] or {}).get("__PYVENV_LAUNCHER__", "")


def _link_to(release: Path) -> None:
    """In one step, since a hook may call it at any moment."""
    draft = command().with_name(".chatd.new")
    try:
        draft.parent.mkdir(parents=True, exist_ok=True)
        draft.unlink(missing_ok=True)
        draft.symlink_to(release / "bin/chatd")
        draft.replace(command())
    except OSError as error:
        raise CommandError(
            f"cannot write {command()}: {error.strerror}. Check its folder's owner."
        ) from None
