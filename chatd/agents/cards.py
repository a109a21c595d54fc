"""What each keeper says of itself, in a file. Hooks find a conversation's keeper by it."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from chatd.agents import paths, processes


class Host(NamedTuple):
    """Where a keeper's sessions run, one after another. Its first hook finds this out."""

    client: str
    # The process that runs the hooks, and the one that its user started. Where terminals share a
    # server they differ, and the second may be unknown.
    pid: int
    terminal: int | None
    is_headless: bool
    # The keeper's socket.
    address: str

    @property
    def is_running(self) -> bool:
        return all(map(processes.is_running, {self.pid, self.terminal or self.pid}))


class Card(NamedTuple):
    host: Host
    keeper: int
    conversation: str
    folder: str
    # Empty until it has joined.
    name: str
    # Why it has no link to the server, if it has none.
    failure: str
    # Its client has let a wake lie, with no dialog to explain that.
    ignores_wake: bool

    @classmethod
    def read(cls, file: Path) -> Self | None:
        with suppress(OSError, ValueError, TypeError):
            host, *rest = json.loads(file.read_bytes())
            return cls(Host(*host), *rest)
        return None

    def write(self, file: Path) -> None:
        file.with_suffix(".draft").write_text(json.dumps(self))
        file.with_suffix(".draft").replace(file)


def every_card() -> Iterator[Card]:
    return filter(None, map(Card.read, paths.sessions_folder().glob("*.card")))


def cards_of(client: str) -> list[Card]:
    """Of its running terminals. One whose keeper was killed is among them."""
    return [card for card in every_card() if card.host.client == client and card.host.is_running]


def card_with(client: str, conversation: str) -> Card | None:
    return next((card for card in cards_of(client) if card.conversation == conversation), None)
