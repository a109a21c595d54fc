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
        tail = _read_from(path, max(0, size(path) - TAIL_BYTES))
        return json.loads(tail.rstrip().rpartition(b"\n")[2])
    return None


def has_gained(path: str, wake: str, earlier_size: int) -> bool:
    """It goes by chatd's own first line, since a client may escape an agent's words."""
    line = json.dumps(wake.partition("\n")[0], ensure_ascii=False)[1:-1]
    return line.encode() in _read_from(path, earlier_size)


def _read_from(path: str, offset: int) -> bytes:
    with suppress(OSError), Path(path).open("rb") as file:
        file.seek(offset)
        return file.read()
    return b""
