"""Where a client's turn stands, and what keeps it from going on. Nothing here does I/O."""

from enum import Enum, auto

from chatd.agents.events import REMEMBERED_TURNS, Event, Kind

# After a failure a wake waits this long, and twice as long after each further one. The longest
# is short beside the hours that a usage limit lasts.
FIRST_RETRY_SECONDS = 15.0
LONGEST_RETRY_SECONDS = 1800.0
# A call that comes this soon after another's dialog or result ran beside that one.
BESIDE_SECONDS = 1.0
# A model that thinks, or a build, seldom takes longer.
SILENT_SECONDS = 120


class Phase(Enum):
    # After a prompt, a tool call, or a notice that kept the turn going.
    RUNNING = auto()
    # The model ended it.
    ANSWERED = auto()
    # An error did. The session is blocked until the model answers or the user types.
    FAILED = auto()
    # The user stopped it, or the client's own files say so.
    CANCELLED = auto()
    # The user stopped it, in a client that then accepts no wake.
    HALTED = auto()


ENDINGS = {
    Kind.STOP: Phase.ANSWERED,
    Kind.FAILED: Phase.FAILED,
    Kind.CANCELLED: Phase.CANCELLED,
    Kind.HALTED: Phase.HALTED,
}


def retry_pause(failures: int) -> float:
    return min(FIRST_RETRY_SECONDS * 2.0 ** min(failures - 1, 20), LONGEST_RETRY_SECONDS)


class Turn:
    def __init__(self) -> None:
        """A new conversation is as one whose last turn ended long ago."""
        self.phase, self.since = Phase.ANSWERED, 0.0
        # The client's id for it, where it has one.
        self.id = ""
        # The turns that have failed since the model last answered.
        self.failures = 0
        # The client's word for the last failure, and when a hook last ran.
        self.error, self.active_at = "", 0.0
        # When each open dialog opened, by subagent. The main agent's is under "".
        self.dialogs: dict[str, float] = {}
        # The id of the turn in which the last one opened.
        self._id_at_dialog = ""
        # How the last turns ended, by their ids.
        self._endings: dict[str, Phase] = {}

    @property
    def is_running(self) -> bool:
        return self.phase is Phase.RUNNING

    @property
    def is_surely_over(self) -> bool:
        return self.phase in (Phase.ANSWERED, Phase.FAILED)

    @property
    def takes_wake(self) -> bool:
        return self.phase is not Phase.HALTED

    @property
    def retry_at(self) -> float:
        return self.since + retry_pause(self.failures)

    def silent_seconds(self, now: float) -> int:
        """Either 0 or `SILENT_SECONDS`, so that a silence is reported once."""
        is_silent = now - max(self.since, self.active_at) >= SILENT_SECONDS
        return SILENT_SECONDS if is_silent and self.is_running and not self.dialogs else 0

    def ending_of(self, event: Event) -> Phase | None:
        """If the event is late, how its turn has ended. Whole turns may overtake these kinds."""
        may_be_late = event.turn and event.kind in (Kind.PROMPT, Kind.USED)
        is_going_on = self.is_running and event.turn == self.id
        return self._endings.get(event.turn) if may_be_late and not is_going_on else None

    def gives_way_to(self, event: Event) -> bool:
        """Whether the event is of a new turn. Any of its hooks may be the first to arrive."""
        is_another = event.kind is Kind.PROMPT or event.turn not in ("", self.id)
        return is_another and event.kind is not Kind.SLEEP and not self.ending_of(event)

    def run(self, its_id: str, now: float) -> None:
        self.phase, self.id, self.since = Phase.RUNNING, its_id, now

    def end(self, kind: Kind, its_id: str, now: float, error: str = "") -> None:
        """Some clients report one end several times."""
        self.error = error or (self.error if self.phase is Phase.FAILED else "")
        if kind is Kind.STOP:
            self.failures = 0
        elif kind is Kind.FAILED and (self.phase, self.id) != (Phase.FAILED, its_id):
            self.failures += 1
        self.phase, self.id, self.since = ENDINGS[kind], its_id, now
        self._endings = dict([*self._endings.items(), (its_id, self.phase)][-REMEMBERED_TURNS:])
        self.dialogs.pop("", None)
        if kind in (Kind.CANCELLED, Kind.HALTED):
            self.dialogs.clear()

    def open_dialog(self, event: Event, now: float) -> None:
        self.dialogs.setdefault(event.subagent, now)
        self._id_at_dialog = event.turn

    def call_has_ended(self, now: float) -> None:
        if now - self.dialogs.get("", now) >= BESIDE_SECONDS:
            del self.dialogs[""]

    def user_is_back(self, prompt: Event) -> None:
        """A dialog of the prompt's own turn has overtaken its hook, and is still open."""
        self.failures = 0
        if not prompt.turn or prompt.turn != self._id_at_dialog:
            self.dialogs.clear()
