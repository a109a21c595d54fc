"""The lines that `chatd doctor` prints."""

from collections.abc import Awaitable

from chatd.cli.output import emit
from chatd.client.rendering import inert
from chatd.errors import ChatError, CommandError


class Findings:
    def __init__(self) -> None:
        self.failed = False
        self.is_empty = True

    def add(self, subject: str, text: str, *, ok: bool) -> None:
        self.failed |= not ok
        self.is_empty = False
        emit([inert(f"{'ok  ' if ok else 'FAIL'}  {subject}: {' '.join(text.split())}")])

    async def check(self, subject: str, test: Awaitable[str]) -> bool:
        try:
            self.add(subject, await test, ok=True)
        except (CommandError, ChatError) as error:
            self.add(subject, str(error), ok=False)
            return False
        return True
