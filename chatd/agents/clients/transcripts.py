"""What chatd looks up in a client's record of a conversation, which has a line of JSON a step."""

import json
from contextlib import suppress
from pathlib import Path

# Holds a line that reports an error.
TAIL_BYTES = 65_536


def size(path: str) -> int:
    with suppress(OSError):
        return Path(path).stat().st_size
    return 0


def last_line(path: str) -> object:
    tail = _read_from(path, max(0, size(path) - TAIL_BYTES))
    return _parsed(tail.rstrip().rpartition(b"\n")[2])


def line_with(text: str, path: str, offset: int) -> object:
    """The first line after `offset` with this text in a string, parsed. None until it is whole."""
    spelled = json.dumps(text, ensure_ascii=False)[1:-1].encode()
    lines = _read_from(path, offset).splitlines()
    return next((_parsed(line) for line in lines if spelled in line), None)


def _parsed(line: bytes) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(line)
    return None


def _read_from(path: str, offset: int) -> bytes:
    with suppress(OSError), Path(path).open("rb") as file:
        file.seek(offset)
        return file.read()
    return b""
