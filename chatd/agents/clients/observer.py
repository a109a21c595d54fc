"""Where a keeper leaves to a client's own file what is true of that client alone."""

from chatd.agents.events import Event, Kind


class Observer:
    """Follows one session. This one is for a client whose hooks tell everything as it is."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        # The client's record of the conversation, once an event has named it.
        self.transcript = ""
        # The client's kind of error, once `unreported` has found one.
        self.error = ""

    @property
    def sees_wakes(self) -> bool:
        """Whether anything would show that a wake was taken."""
        return True

    @property
    def wants_every_call(self) -> bool:
        return False

    def interpret(self, event: Event) -> Event | None:
        """What a hook's event means, if anything."""
        return event

    def note_wake(self, text: str) -> None:
        pass

    def taken_wake(self) -> Event | None:
        """The prompt of a wake that the client has taken with no hook to show it."""
        return None

    def unreported(self) -> Kind | None:
        """What the client's own files show of a turn: CLOSED, CANCELLED or FAILED."""
        return None
