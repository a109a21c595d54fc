"""What a run saw. Times are in seconds, and a session is known by the name that it should keep."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple


@dataclass
class Message:
    # The word in its body by which it is found in a request.
    mark: str
    sender: str
    to: str
    scene: str
    sent: float
    # Whether a disturbance kept its addressee from taking it at first.
    is_held: bool = False
    # After this, the run goes on without it. What is typed or sent then might rescue it.
    due: float = math.inf
    # Its sender awaits an answer, which the model gives only when it is reminded.
    is_question: bool = False


class Exchange(NamedTuple):
    """One request to a session's model."""

    session: str
    at: float
    is_answered: bool
    # The messages in it that no answered request has held before.
    marks: frozenset[str] = frozenset()
    # Whether chatd told it of messages, by their text or by a notice.
    is_telling: bool = False
    # Whether it is from a conversation that had been cleared.
    is_cleared: bool = False
    # Whether chatd reminded it of a question, and whether it said that its edits meet another's.
    is_reminder: bool = False
    is_overlap: bool = False
    # Its client, and how often the session had been cleared by then.
    client: str = ""
    clears: int = 0


class Sample(NamedTuple):
    """Taken between two rounds, with every session idle."""

    server_pid: int
    # By what is measured and its unit, as in ("claude keeper", "threads").
    values: dict[tuple[str, str], float]
    # How many times a conversation has been cleared or has moved so far.
    clears: int = 0


@dataclass
class History:
    messages: dict[str, Message] = field(default_factory=dict)
    exchanges: list[Exchange] = field(default_factory=list)
    # Each name that the server listed a session under, or that its model was told.
    names: dict[str, set[str]] = field(default_factory=dict)
    # Those after the warm-up.
    samples: list[Sample] = field(default_factory=list)
    played: Counter = field(default_factory=Counter)
    # How often the run met each limit that the manual states.
    limits: Counter = field(default_factory=Counter)
    # Scenes that went wrong, and errors that chatd logged.
    errors: list[str] = field(default_factory=list)
