"""The command line's three streams."""

import os
import sys
from collections.abc import Callable, Iterable

from chatd.client import rendering
from chatd.common.formats import Json
from chatd.errors import CommandError

# As timeout(1).
SILENCE = 124
# What a shell reports for a program that SIGPIPE ended.
CLOSED_PIPE = 141


def emit(lines: Iterable[str]) -> None:
    try:
        sys.stdout.buffer.write("".join(f"{line}\n" for line in lines).encode())
        sys.stdout.buffer.flush()
    except OSError as error:
        # Python flushes once more on exit, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            sys.exit(CLOSED_PIPE)
        raise CommandError(
            f"cannot write the output: {error.strerror}. Send it elsewhere."
        ) from None


def say(line: str) -> None:
    emit([rendering.inert(line)])


def show(answer: Json, as_text: Callable[[Json], Iterable[str]], as_json: bool) -> None:
    emit([rendering.as_json(answer)] if as_json else as_text(answer))


def tell(line: str) -> None:
    print(rendering.inert(line), file=sys.stderr, flush=True)


def report(line: str) -> None:
    tell(f"chatd: {' '.join(line.split())}")


def read_stdin() -> str:
    return sys.stdin.buffer.read().decode("utf-8-sig", "replace")
