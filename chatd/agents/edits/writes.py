"""Which session wrote a file, where several share a tree.

A command may name a file that another session has just written. So a write counts for the first
call that named the file and ended after it, and each keeper leaves a mark to say so.
"""

import os
import time
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from chatd.agents import paths
from chatd.agents.edits.calls import Call

# A mark matters only until the calls that were running at the write have ended.
KEEP_SECONDS = 86_400


class Made(NamedTuple):
    call: Call
    # It ran within these times. The first is that of the session's event before.
    after: float
    before: float


class Writes:
    def __init__(self, calls: Sequence[Made]) -> None:
        self._commands = [made for made in calls if made.call.command]
        self._edited = {os.path.realpath(path) for made in calls for path in made.call.paths}

    def include(self, file: Path, changed_at: float) -> bool:
        if str(file) in self._edited:
            _mark(file, changed_at)
            return True
        during = (made.call for made in self._commands if made.after <= changed_at <= made.before)
        return any(call.names(str(file)) for call in during) and _mark(file, changed_at)


def forget_old_marks() -> None:
    for mark in _folder().glob("*"):
        with suppress(OSError):
            if mark.stat().st_mtime < time.time() - KEEP_SECONDS:
                mark.unlink()


def _mark(file: Path, changed_at: float) -> bool:
    """Return whether no other keeper has marked this write."""
    mark = _folder() / f"{zlib.crc32(os.fsencode(file)):08x}"
    with suppress(OSError):
        mark.parent.mkdir(mode=0o700, exist_ok=True)
        if mark.exists() and mark.read_text() == str(changed_at):
            return False
        mark.write_text(str(changed_at))
    return True


def _folder() -> Path:
    return paths.state_folder() / "writes"
