"""Steps that are taken back if a later one fails, or is interrupted."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from chatd.agents.install.documents import read_bytes, write_bytes


@contextmanager
def on_failure(undo: Callable[[], object]) -> Iterator[None]:
    try:
        yield
    except BaseException:
        undo()
        raise


@contextmanager
def written(file: Path, content: bytes) -> Iterator[None]:
    if (earlier := read_bytes(file)) == content:
        yield
        return
    write_bytes(file, content)
    with on_failure(
        lambda: file.unlink(missing_ok=True) if earlier is None else write_bytes(file, earlier)
    ):
        yield
