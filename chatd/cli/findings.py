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
        self._print("ok" if ok else "FAIL", subject, text)

    def warn(self, subject: str, text: str) -> None:
        self._print("note", subject, text)

    async def check(self, subject: str, test: Awaitable[str]) -> bool:
        try:
            self.add(subject, await test, ok=True)
        except (CommandError, ChatError) as error:
            self.add(subject, str(error), ok=False)
            return False
        return True

    def _print(self, verdict: str, subject: str, text: str) -> None:
        self.is_empty = False
        emit([inert(" ".join([f"{verdict:5}", *f"{subject}: {text}".split()]))])
