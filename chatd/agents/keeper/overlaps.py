"""The lines that tell a model that its edits meet another's. Nothing here does I/O."""

from chatd.agents.keeper import wording
from chatd.agents.keeper.deliveries import has_just_answered
from chatd.agents.keeper.signals import Mail, Overlap, Telling
from chatd.agents.keeper.turns import Turn


class Overlaps:
    def __init__(self) -> None:
        self._untold: list[Overlap] = []
        # The ids of those that it has been told of, until the server knows that.
        self.told: tuple[int, ...] = ()
        # Whether any was untold as the last turn ended.
        self._were_left = False

    @property
    def are_due(self) -> bool:
        return bool(self._untold)

    def hear(self, mail: Mail) -> None:
        listed = {its_id for overlap in mail.overlaps for its_id in overlap.ids}
        self.told = tuple(its_id for its_id in self.told if its_id in listed)
        self._untold = mail.overlaps
        self.note_told(())

    def note_told(self, ids: tuple[int, ...]) -> None:
        self.told += ids
        self._untold = [each for each in self._untold if set(self.told).isdisjoint(each.ids)]
        self._were_left &= self.are_due

    def added_to(self, telling: Telling | None) -> Telling | None:
        if not self._untold:
            return telling
        telling = telling or Telling("")
        lines = filter(None, [*map(wording.overlap, self._untold), telling.text])
        ids = tuple(its_id for overlap in self._untold for its_id in overlap.ids)
        return telling._replace(text="\n".join(lines), overlaps=ids)

    def note_end_of_turn(self) -> None:
        self._were_left = self.are_due

    def to_go_on_with(self, turn: Turn, now: float) -> Telling | None:
        """For a client that takes no words at the end of a turn. Nothing else starts one."""
        return self.added_to(None) if self._were_left and has_just_answered(turn, now) else None
