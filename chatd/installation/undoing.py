"""Steps that are taken back if a later one fails, or is interrupted."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from chatd.agents.install.documents import read_bytes, write_bytes
from chatd.errors import CommandError


@contextmanager
def on_failure(undo: Callable[[], object]) -> Iterator[None]:
    try:
        yield
    except BaseException:
        undo()
        raise


@contextmanager
def written(file: Path, content: bytes) -> Iterator[None]:
    """For this user alone, and that is not taken back: either content may hold a password."""
    if (earlier := read_bytes(file)) is not None:
        _close_to_others(file)
    if earlier == content:
        yield
        return
    write_bytes(file, content)
    with on_failure(
        lambda: file.unlink(missing_ok=True) if earlier is None else write_bytes(file, earlier)
    ):
        yield


def _close_to_others(file: Path) -> None:
    try:
        if (mode := file.stat().st_mode) & 0o077:
            file.chmod(mode & 0o600)
    except OSError as error:
        raise CommandError(
            f"cannot close {file} to other users: {error.strerror}. Check its owner."
        ) from None
