"""The questions that a model has got, and is yet to be reminded of. Nothing here does I/O."""

from collections.abc import Iterable

from chatd.agents.keeper.deliveries import has_just_answered
from chatd.agents.keeper.signals import Mail
from chatd.agents.keeper.turns import Turn


class Debts:
    def __init__(self, may_remind: bool) -> None:
        self._may_remind = may_remind
        # Until the server's next word, any message that it has got may be among them.
        self._owed: set[int] = set()
        # Those of which the server has yet to hear.
        self.reminded: tuple[int, ...] = ()

    def add(self, got: Iterable[int]) -> None:
        if self._may_remind:
            self._owed.update(set(got) - set(self.reminded))

    def hear(self, mail: Mail) -> None:
        self._owed.intersection_update(mail.remindable)
        self.reminded = tuple(seq for seq in self.reminded if seq in mail.remindable)

    def forget(self) -> None:
        self._owed.clear()

    def due(self, turn: Turn, now: float) -> tuple[int, ...]:
        """A reminder follows the model's own end of a turn at once, or else waits for another."""
        return tuple(sorted(self._owed)) if has_just_answered(turn, now) else ()

    def note_reminder(self, seqs: tuple[int, ...]) -> None:
        self._owed.difference_update(seqs)
        self.reminded += seqs
