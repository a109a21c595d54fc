"""What chatd looks up in a client's record of a conversation, which has a line of JSON a step."""

import json
import time
from contextlib import suppress
from pathlib import Path

# Holds a line that reports an error.
TAIL_BYTES = 65_536
# Qwen Code's word that it is idle may take about this long to arrive.
OVERTAKEN_SECONDS = 3.0


def size(path: str) -> int:
    with suppress(OSError):
        return Path(path).stat().st_size
    return 0


def last_line(path: str) -> object:
    with suppress(ValueError, RecursionError):
        tail = _read_from(path, max(0, size(path) - TAIL_BYTES))
        return json.loads(tail.rstrip().rpartition(b"\n")[2])
    return None


class Wakes:
    """Follows the wakes of a client whose hooks do not show that it took one."""

    def __init__(self) -> None:
        # The last one until it is found, and how long the transcript was before it.
        self._text, self._offset, self._sent_at = "", 0, 0.0

    def note(self, text: str, path: str) -> None:
        self._text, self._offset, self._sent_at = text, size(path), time.time()

    def take(self, path: str) -> str | None:
        """It goes by chatd's own first line, since a client may escape an agent's words."""
        line = json.dumps(self._text.partition("\n")[0], ensure_ascii=False)[1:-1]
        if not line or line.encode() not in _read_from(path, self._offset):
            return None
        text, self._text = self._text, ""
        return text

    @property
    def may_have_overtaken(self) -> bool:
        """Whether the client's word that it is idle may be from before the last wake."""
        return time.time() < self._sent_at + OVERTAKEN_SECONDS


def _read_from(path: str, offset: int) -> bytes:
    with suppress(OSError), Path(path).open("rb") as file:
        file.seek(offset)
        return file.read()
    return b""
