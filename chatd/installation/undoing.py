"""Steps that are taken back if a later one fails, or is interrupted."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from chatd.agents.install.documents import read_bytes, write_bytes
from chatd.errors import CommandError

ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def unwind_on_signals() -> None:
    """The first signal unwinds the stack, and so takes back what was done. No later one counts."""

    def unwind(number: int, _: object) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, ENDINGS)
        for each in ENDINGS:
            # Another thread may still take one.
            signal.signal(each, lambda *_: None)
        sys.exit(128 + number)

    for each in ENDINGS:
        signal.signal(each, unwind)


@contextmanager
def on_failure(undo: Callable[[], object]) -> Iterator[None]:
    try:
        yield
    except BaseException:
        # Unlike a handler, a mask also keeps a terminal's Ctrl-C from the programs that it runs.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, ENDINGS)
        try:
            undo()
        finally:
            # The program is ending already, and must still say why.
            for each in signal.sigpending().intersection(ENDINGS):
                signal.sigwait([each])
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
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
