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
    with suppress(ValueError, RecursionError):
        tail = read_from(path, max(0, size(path) - TAIL_BYTES))
        return json.loads(tail.rstrip().rpartition(b"\n")[2])
    return None


def read_from(path: str, offset: int) -> bytes:
    with suppress(OSError), Path(path).open("rb") as file:
        file.seek(offset)
        return file.read()
    return b""
