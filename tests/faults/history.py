"""What a run recorded. Times are those of time.monotonic(). Nothing here does I/O."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

# What a fault holds up, such as a keeper's next join, comes within this time after it.
RECOVERY_SECONDS = 15


def role_of(name):
    """Of a member of the crew, from its name or its folder."""
    return name.rpartition("/")[2].partition(".")[0]


@dataclass
class Send:
    """One message, over all of its attempts. Its key is also the start of its body."""

    key: str
    began: float
    # Every number that an attempt was answered with, and when that attempt began and ended.
    acknowledgements: list[tuple[int, float, float]] = field(default_factory=list)
    # Whether any attempt ended without a clear yes or no.
    in_doubt: bool = False
    # When the last attempt ended.
    ended: float = 0
    # The followed names that it is for.
    audience: frozenset[str] = frozenset()
    # Among sessions: who meant it for whom, its parent's key, and what its wait brought.
    sender: str = ""
    meant: frozenset[str] = frozenset()
    parent: str | None = None
    replies: list["Got"] = field(default_factory=list)

    @property
    def outcome(self):
        return (
            "acknowledged" if self.acknowledgements else "unknown" if self.in_doubt else "refused"
        )


class Got(NamedTuple):
    seq: int
    key: str


class Expired(NamedTuple):
    through: int


class Notice(NamedTuple):
    """A wake. The agent goes on to read from its cursor, unless it dies first."""

    cursor: int
    at: float


class Wake(NamedTuple):
    """The messages whose text it carried, or the first that its notice pointed to."""

    seqs: list[int]
    at: float


@dataclass
class Life:
    """One run of a client. A resume is another run of the same conversation."""

    conversation: str
    place: str
    began: float
    ended: float = math.inf
    # Each name that it was greeted with, and each that it sent under, with the time.
    names: list[tuple[str, float]] = field(default_factory=list)
    uses: list[tuple[str, float]] = field(default_factory=list)
    wakes: list[Wake] = field(default_factory=list)
    # When its model first got each message, and when it was granted each key.
    got: dict[int, float] = field(default_factory=dict)
    claimed: dict[str, float] = field(default_factory=dict)
    released: list[str] = field(default_factory=list)

    def name_at(self, moment):
        return next((name for name, at in reversed(self.names) if at <= moment), None)

    def may_have(self, name, began, ended):
        """At some time between these two. It has its name before it is greeted."""
        return self.began < ended and began < self.ended and name in dict(self.names)


class Hold(NamedTuple):
    """A name had every right to think that it held a key from `granted` until `until`."""

    name: str
    key: str
    asked: float
    granted: float
    until: float


class Sample(NamedTuple):
    """The overview showed a state for a name, while any of `true` would have been right."""

    at: float
    name: str
    shown: str
    true: frozenset[str]


@dataclass
class Letter(Send):
    """`audience` has the roles that the manual says it is for."""

    # How it was addressed, such as "folder" or "everyone".
    kind: str = ""
    to: tuple[str, ...] = ()
    # The name that its sender had.
    sent_as: str = ""
    is_question: bool = False
    timeout_seconds: float = 0
    is_for_everyone: bool = False
    # When an agent first had its text, which shows that it was stored by then.
    first_got: float = math.inf
    # Its sender wrote it as the answer to this question.
    answers: str | None = None
    # The roles that got it in a run that a watcher started, which no hook sees.
    got_unhooked: frozenset[str] = frozenset()
    # An ask's result: the roles that it was still awaiting. None if an outage hid that.
    awaited: frozenset[str] | None = None


class Inbox(NamedTuple):
    """What was in a role's inbox at some moment between two."""

    began: float
    ended: float
    seqs: frozenset[int]


class OpenQuestions(NamedTuple):
    """The overview's, as numbers with the roles that they await."""

    began: float
    ended: float
    awaiting: frozenset[tuple[int, str]]


@dataclass
class Meeting:
    """Two roles' edits of one file, which nobody else edits before or after."""

    path: str
    kind: str
    began: float
    # The roles that it lasted long enough for. It may be told to those in `may_hear`.
    must_hear: frozenset[str] = frozenset()
    may_hear: frozenset[str] = frozenset()
    # When the server first showed that one side had taken its edit back.
    ended: float = math.inf


class Line(NamedTuple):
    """A role was told that its edit of a file meets another's."""

    role: str
    path: str
    at: float


@dataclass
class Rename:
    """When a user typed a name, its model was told of it, and the user typed the next."""

    typed: float
    heard: float = math.inf
    replaced: float = math.inf


@dataclass
class Crew:
    """A member is known by its role, whatever its name is at the time."""

    letters: list[Letter] = field(default_factory=list)
    # When each role first had each message's text.
    got: dict[str, dict[int, float]] = field(default_factory=lambda: defaultdict(dict))
    inboxes: dict[str, list[Inbox]] = field(default_factory=lambda: defaultdict(list))
    open_questions: list[OpenQuestions] = field(default_factory=list)
    # When the owner began to dismiss a question, and had done so.
    dismissals: dict[int, tuple[float, float]] = field(default_factory=dict)
    meetings: list[Meeting] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    renames: dict[str, Rename] = field(default_factory=dict)
    # When each role's terminals were closed.
    closings: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))


class Strike(NamedTuple):
    kind: str
    began: float
    ended: float


class Rollback(NamedTuple):
    """A restore or a failover, which may undo what was committed between these two moments."""

    copied: float
    finished: float
    # Until then, the database was still the one that was copied.
    struck: float = -math.inf


@dataclass
class History:
    # The log: one account under a flood.
    sends: list[Send] = field(default_factory=list)
    # What each reader was handed, in order.
    readers: dict[str, list[Got | Expired]] = field(default_factory=dict)
    # Cleanup was entitled to delete what was sent before this.
    expiry_cutoff: float = float("-inf")
    chat_off: list[tuple[float, float]] = field(default_factory=list)

    # The team: another account, quiet enough that no later message hides a missed wake.
    questions: list[Send] = field(default_factory=list)
    # What reached each followed agent, in order.
    agents: dict[str, list[Got | Notice]] = field(default_factory=dict)
    holds: list[Hold] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)

    # The sessions in several places: a third account.
    lives: list[Life] = field(default_factory=list)
    letters: list[Send] = field(default_factory=list)
    # When a message was first seen to be acknowledged, by name and number.
    acknowledged: dict[tuple[str, int], float] = field(default_factory=dict)

    # A fourth account.
    crew: Crew = field(default_factory=Crew)

    strikes: list[Strike] = field(default_factory=list)
    rollbacks: list[Rollback] = field(default_factory=list)
    hangs: list[str] = field(default_factory=list)
    # Lines that an instance logged as errors.
    errors: list[str] = field(default_factory=list)
    peak_resident_bytes: int = 0

    def may_be_undone(self, began, ended):
        """The manual allows a restore or a failover to lose exactly this."""
        return any(each.copied < ended and began < each.finished for each in self.rollbacks)

    def has_struck(self, kinds, began, ended):
        return any(s.kind in kinds and s.began < ended and began < s.ended for s in self.strikes)

    def has_lasted(self, kinds, began, ended):
        return any(s.kind in kinds and s.began < began and ended < s.ended for s in self.strikes)

    def lasting(self, sends):
        """Each acknowledged message that no rollback was entitled to undo, with its number."""
        for send in sends:
            for seq, began, ended in send.acknowledgements:
                if not self.may_be_undone(began, ended):
                    yield send, seq
