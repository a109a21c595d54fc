"""What goes into the rules besides a hook's event, and the actions that come out."""

from typing import NamedTuple, Self

from chatd.agents.events import Event, Kind
from chatd.client.waking import News
from chatd.common.formats import Json


class Mail(NamedTuple):
    """What the model has yet to get: the messages that wake it, or else those that may wait."""

    news: News
    wakes: bool
    senders: list[str]
    # The messages themselves, if they are short.
    messages: list[Json]
    # A wait has them or is about to.
    in_a_wait: bool
    # The messages that were addressed to its name before it began.
    earlier: News
    # Where its reading stands, if it has read.
    cursor: int | None
    # Some other live sessions, for a greeting.
    others: list[Json]

    @classmethod
    def parse(cls, event: Json) -> Self:
        fields = ("for_you", "after_seq", "last_for_you", "last_from_owner")
        return cls(
            News(*(event[field] or 0 for field in fields)),
            event["wakes"],
            event["senders"],
            event["messages"],
            event["in_a_wait"],
            News(event["earlier"], event["earlier_after_seq"]),
            event["cursor"],
            event["others"],
        )


class Telling(NamedTuple):
    """Words for the model: a greeting, mail, or both."""

    text: str
    # The name that its greeting gives.
    greets_as: str | None = None
    mail: Mail | None = None
    # The messages whose text it carries. A notice carries none.
    seqs: tuple[int, ...] = ()
    starts_turn: bool = False
    follows_call: bool = False


class Joined(NamedTuple):
    name: str
    project: str | None = None
    # The user gave it in CHATD_SESSION, so it may be repeated whatever it holds.
    is_users: bool = False


class Heard(NamedTuple):
    """Mail that takes account of every report so far, or None while the server is away."""

    mail: Mail | None


class Asked(NamedTuple):
    """A hook that was held must have its answer now."""

    event: Event


class Printed(NamedTuple):
    """A hook has handed its answer to the client."""

    telling: Telling


class Glimpse(NamedTuple):
    """What the client's own files show that no hook has: CLOSED, CANCELLED or FAILED."""

    kind: Kind


class WakerIs(NamedTuple):
    is_there: bool


class WakeFailed(NamedTuple):
    pass


class Tick(NamedTuple):
    pass


Signal = Event | Joined | Heard | Asked | Printed | Glimpse | WakerIs | WakeFailed | Tick


class Answer(NamedTuple):
    """Give this to the hook that is waiting."""

    telling: Telling | None = None


class Hold(NamedTuple):
    """Let the hook wait a moment for fresh mail, and then ask."""


class Wake(NamedTuple):
    text: str
    for_user: str


class Report(NamedTuple):
    """Tell the server. `messages` and `exclusions` hold only what is new."""

    state: str = ""
    reason: str | None = None
    folder: str = ""
    active: bool = False
    messages: tuple[int, ...] = ()
    exclusions: Json | None = None
    shown: tuple[int, ...] = ()
    greets: bool = False
    in_turn: bool = False


class Rejoin(NamedTuple):
    """Ask for another name. `source` is as in POST /chat/join."""

    name: str
    source: str


class Note(NamedTuple):
    """Whether hooks on tool calls must reach the keeper. If not, they start no Python."""

    is_wanted: bool
    from_subagents: bool = False


Action = Answer | Hold | Wake | Report | Rejoin | Note
