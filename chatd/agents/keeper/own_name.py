"""A session's name, and whether its model knows it. Nothing here does I/O."""

from chatd.agents.events import Event
from chatd.agents.keeper import wording
from chatd.agents.keeper.signals import Joined, Mail, Rejoin, Telling
from chatd.common.names import name_key, plain


class OwnName:
    def __init__(self) -> None:
        self.joined: Joined | None = None
        # The name that the model goes by, unless it has yet to be told.
        self.known_as: str | None = None
        # None before the first event, whose title the session joins with.
        self._title: str | None = None
        # The keys of the names that its user has replaced. A model cannot take those back.
        self._former: set[str] = set()

    def greeting(self, mail: Mail | None) -> Telling | None:
        if self.joined and mail and not self.is_called(self.known_as):
            return Telling(wording.greeting(self.joined, mail), self.joined.name)
        return None

    def follow(self, event: Event) -> Rejoin | None:
        """Ask for the name that its user or its model has chosen, if that is new."""
        is_retitled = self._title not in (None, event.title)
        self._title = event.title or self._title or ""
        if is_retitled and (name := plain(event.title)):
            if self.joined:
                self._former.add(name_key(self.joined.name))
            return Rejoin(name, "chosen")
        # A model that goes on under the name it knew has yet to hear of a change.
        if event.uses_chat and name_key(event.name) != name_key(self.known_as or ""):
            self.known_as = event.name
            is_new = not self.is_called(event.name) and name_key(event.name) not in self._former
            if self.joined and is_new:
                return Rejoin(event.name, "passed")
        return None

    def is_called(self, name: str | None) -> bool:
        return self.joined is not None and name_key(name or "") == name_key(self.joined.name)
