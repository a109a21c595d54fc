"""What happens in each round. The seed fixes this, but not the timing."""

import random
from typing import NamedTuple

DISTURBANCES = ("clear", "escape", "escape_a_wake", "dialog", "errors")
SIGNALS = ("SIGTERM", "SIGKILL")
# A cycle puts every client through every scene, but the last seat moves in place of a question.
ROUNDS_IN_A_CYCLE = len(DISTURBANCES) + len(SIGNALS) + 3
# The share of disturbances that a restart falls into, once each has been seen alone.
OVERLAP = 0.3


class Cue(NamedTuple):
    # A method of `Scenes`.
    scene: str
    # How long a dialog stays open, or errors last.
    seconds: float
    # How many seats further on the session sits that it asks.
    peer: int


class Round(NamedTuple):
    # One for each seat.
    cues: list[Cue]
    # The signal that ends the server in this round, if any, and how long into the round.
    restart: str | None = None
    restart_after: float = 0


def rounds(seed, seats):
    """They never end."""
    choices, overlap = random.Random(seed), 0

    def cues(scenes):
        return [Cue(s, choices.uniform(5, 25), choices.randrange(1, seats)) for s in scenes]

    while True:
        # It gives each client a conversation to disturb, and keeps each under the hourly cap.
        yield Round(cues(["post"] * seats))
        cycle = [Round(cues(["ask"] * seats))]
        cycle += [Round(cues(["question"] * (seats - 1) + ["background"]))]
        cycle += [Round(cues(["restart"] * seats), signal) for signal in SIGNALS]
        orders = [choices.sample(DISTURBANCES, len(DISTURBANCES)) for _ in range(seats)]
        for scenes in zip(*orders, strict=True):
            signal = choices.choice(SIGNALS) if choices.random() < overlap else None
            cycle.append(Round(cues(scenes), signal, choices.uniform(0, 10)))
        yield from choices.sample(cycle, len(cycle))
        overlap = OVERLAP
