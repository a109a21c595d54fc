"""What goes into the rules besides a hook's event, and the actions that come out."""

from typing import NamedTuple, Self

from chatd.agents.events import Event, Kind
from chatd.client.waking import News
from chatd.common.formats import Json


class Overlap(NamedTuple):
    """Some of the session's files, which meet one other name's work."""

    # That name's `claim`, its edits in the same `tree`, or its changes to the same `lines`.
    kind: str
    name: str
    branch: str | None
    # This session came second.
    yields: bool
    # The other's commit, if that holds all of its changes to these files.
    commit: str | None
    paths: list[str]
    ids: list[int]


class Mail(NamedTuple):
    """The session's inbox. `news` is the part that has come since it began."""

    news: News
    senders: list[str]
    # The messages themselves, if they are short.
    messages: list[Json]
    # A wait has them or is about to.
    in_a_wait: bool
    earlier: News
    # Where its reading stands, if it has read.
    cursor: int | None
    # Some other live sessions, for a greeting.
    others: list[Json]
    # The questions that it owes beside those in `news`, and all of which it may be reminded.
    owed: list[int]
    remindable: list[int]
    # For a greeting too: how many claims it holds, and its own open questions.
    claims: int
    awaited: list[int]
    # Those that it has yet to be told of.
    overlaps: list[Overlap]

    @classmethod
    def parse(cls, event: Json) -> Self:
        fields = ("for_you", "after_seq", "last_for_you", "last_from_owner")
        return cls(
            News._make([*(event[field] or 0 for field in fields), event["questions"]]),
            event["senders"],
            event["messages"],
            event["in_a_wait"],
            News(event["earlier"], event["earlier_after_seq"]),
            event["cursor"],
            event["others"],
            event["owed"],
            event["remindable"],
            event["claims"],
            event["awaited"],
            [Overlap._make(map(each.get, Overlap._fields)) for each in event["overlaps"]],
        )


class Telling(NamedTuple):
    """Words for the model: a greeting, mail, or both. Or a reminder. Overlaps go with any."""

    text: str
    # The name that its greeting gives.
    greets_as: str | None = None
    mail: Mail | None = None
    # The messages whose text it carries. A notice carries none.
    seqs: tuple[int, ...] = ()
    starts_turn: bool = False
    follows_call: bool = False
    reminds: tuple[int, ...] = ()
    overlaps: tuple[int, ...] = ()


class Joined(NamedTuple):
    name: str
    project: str | None = None
    # The user gave it in CHATD_SESSION, so it may be repeated whatever it holds.
    is_users: bool = False
    # The session's id on the server. It changes if a copy of this machine has the same session.
    holder: str = ""


class Heard(NamedTuple):
    """Mail that takes account of every report so far, or None while the server is away."""

    mail: Mail | None


class Asked(NamedTuple):
    """A hook that was held must have its answer now."""

    event: Event


class Printed(NamedTuple):
    """A hook has handed its answer to the client."""

    telling: Telling


class Unreported(NamedTuple):
    """What the client's own files show that no hook has: CLOSED, CANCELLED or FAILED."""

    kind: Kind
    error: str = ""


class Busy(NamedTuple):
    """A tool call has ended that means nothing else to the rules."""


class WakerIs(NamedTuple):
    is_there: bool


class WakeFailed(NamedTuple):
    pass


class Tick(NamedTuple):
    pass


Signal = Event | Joined | Heard | Asked | Printed | Unreported | Busy | WakerIs | WakeFailed | Tick


class Answer(NamedTuple):
    """Give this to the hook that is waiting."""

    telling: Telling | None = None


class Hold(NamedTuple):
    """Let the hook wait a moment for fresh mail, and then ask."""


class Wake(NamedTuple):
    text: str
    for_user: str


class Report(NamedTuple):
    """Tell the server. `messages` holds only what is new."""

    state: str = ""
    reason: str | None = None
    folder: str = ""
    messages: tuple[int, ...] = ()
    exclusions: Json | None = None
    shown: tuple[int, ...] = ()
    greets: bool = False
    in_turn: bool = False
    reminded: tuple[int, ...] = ()
    overlaps: tuple[int, ...] = ()
    error: str = ""
    silent_seconds: int = 0
    tellings: int = 0


class Rejoin(NamedTuple):
    """Ask for another name. `source` is as in POST /chat/join."""

    name: str
    source: str


class Note(NamedTuple):
    """Whether hooks on tool calls must reach the keeper. If not, they start no Python."""

    is_wanted: bool
    from_subagents: bool = False


Action = Answer | Hold | Wake | Report | Rejoin | Note
