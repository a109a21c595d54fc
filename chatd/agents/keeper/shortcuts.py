"""The files by which the launcher serves most hooks itself, without starting Python."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from chatd.agents import paths
from chatd.agents.clients import processes
from chatd.agents.keeper.signals import Note
from chatd.common.formats import Json


class Shortcuts:
    def __init__(self, client_pid: int) -> None:
        self._note_file = paths.note_file(client_pid)
        self._caption_file = paths.caption_file(client_pid)
        self._inbox = paths.inbox_folder(client_pid)
        self._note: Note | None = None
        self._inbox.mkdir(exist_ok=True)

    @property
    def are_wiped(self) -> bool:
        return not self._inbox.exists()

    def leave_note(self, note: Note) -> None:
        """On a full disk, the next tick tries again."""
        with suppress(OSError):
            if not note.is_wanted:
                self._note_file.unlink(missing_ok=True)
            elif note != self._note or not self._note_file.exists():
                self._note_file.write_text("subagents too\n" if note.from_subagents else "")
            self._note = note

    def leave_caption(self, output: Json) -> None:
        """A wake does without one."""
        with suppress(OSError):
            self._caption_file.write_text(f"{json.dumps(output)}\n")

    def take_events(self) -> Iterator[Json]:
        """Those in the inbox, oldest first. One that is still being written stays."""
        for file in sorted(self._inbox.glob("*"), key=os.path.getmtime):
            if (line := file.read_bytes()).endswith(b"\n"):
                file.unlink()
                with suppress(ValueError, RecursionError):
                    if isinstance(raw := json.loads(line), dict):
                        yield raw

    def remove(self) -> None:
        for path in (self._note_file, self._caption_file, self._inbox):
            _remove(path)


def remove_stale(own_client: int) -> None:
    """What a killed keeper left for another running client makes its launcher start a new one."""
    is_running = processes.is_running
    for path in Path().glob("[0-9]*.[0-9]*.*"):
        client, keeper = map(int, path.name.split(".")[:2])
        if not is_running(keeper if client == own_client else client):
            _remove(path)


def any_outlives_its_client() -> bool:
    """Whether a keeper has yet to end although its client has."""
    pids = (map(int, inbox.stem.split(".")) for inbox in Path().glob("[0-9]*.[0-9]*.inbox"))
    is_running = processes.is_running
    return any(is_running(keeper) and not is_running(client) for client, keeper in pids)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
