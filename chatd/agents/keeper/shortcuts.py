"""A keeper's files. By them, the launcher serves most hooks itself, without starting Python."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from chatd.agents import paths, processes
from chatd.agents.cards import Card, Host
from chatd.agents.keeper.signals import Note
from chatd.common.formats import Json


class Shortcuts:
    def __init__(self, client_pid: int) -> None:
        self._note_file = paths.note_file(client_pid)
        self._caption_file = paths.caption_file(client_pid)
        self._inbox = paths.inbox_folder(client_pid)
        self._card_file = paths.card_file(client_pid)
        self._note: Note | None = None
        self._card: Card | None = None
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

    def leave_card(self, card: Card) -> None:
        with suppress(OSError):
            if card != self._card:
                card.write(self._card_file)
                self._card = card

    def leave_caption(self, output: Json) -> None:
        """A wake does without one."""
        with suppress(OSError):
            self._caption_file.write_text(f"{json.dumps(output)}\n")

    def take_events(self) -> Iterator[tuple[Json, float]]:
        """Those in the inbox and their times, oldest first. One that is half written stays."""
        for file in sorted(self._inbox.glob("*"), key=os.path.getmtime):
            if (line := file.read_bytes()).endswith(b"\n"):
                left_at = file.stat().st_mtime
                file.unlink()
                with suppress(ValueError, RecursionError):
                    if isinstance(raw := json.loads(line), dict):
                        yield raw, left_at

    def remove(self) -> None:
        for path in (self._note_file, self._caption_file, self._card_file, self._inbox):
            _remove(path)


def remove_stale(own: Host) -> None:
    """What a killed keeper left for another terminal stays, and makes a hook start a new one."""
    files = list(Path().glob("[0-9]*.[0-9]*.*"))
    for path in [path for path in files if _is_stale(path, own)]:
        _remove(path)


def _is_stale(path: Path, own: Host) -> bool:
    client, keeper = map(int, path.name.split(".")[:2])
    if card := Card.read(path.with_suffix(".card")):
        is_own, has_host = card.host.address == own.address, card.host.is_running
    else:
        is_own, has_host = client == own.pid, processes.is_running(client)
    return not (processes.is_running(keeper) if is_own else has_host)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
