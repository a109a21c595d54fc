"""Waiting for longer than one request does, and through outages."""

import math
import random
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from chatd.client.failures import Outage

T = TypeVar("T")

# One long poll. The server allows 55 s.
POLL_SECONDS = 50.0
# How long a command that was not asked to wait keeps trying, so that it outlasts a restart.
RESTART_SECONDS = 10
# A server may answer a long poll at once, as when it has no room for another wait.
SPACING_SECONDS = 1.0
FIRST_PAUSE_SECONDS = 0.2
# A server that is back is found again within this time.
LONGEST_PAUSE_SECONDS = 5.0


class Deadline:
    def __init__(self, seconds: float | None) -> None:
        self._moment = math.inf if seconds is None else time.monotonic() + seconds

    def seconds_left(self) -> float:
        return max(0.0, self._moment - time.monotonic())

    def next_poll(self) -> float:
        """The `timeout_seconds` to ask for now, which is 0 once the time is up."""
        return round(min(POLL_SECONDS, self.seconds_left()), 2)


def patiently(
    attempt: Callable[[], T], report: Callable[[str], None], deadline: Deadline | None = None
) -> T:
    """Repeat `attempt` through an outage, until it answers or the deadline has passed."""
    pause, told = FIRST_PAUSE_SECONDS, False
    while True:
        try:
            result = attempt()
        except Outage as outage:
            left = deadline.seconds_left() if deadline else math.inf
            if not left:
                raise
            if not told:
                report(f"{outage} Retrying.")
            # Spread out, so that a restarted server is not met by every reader at once.
            time.sleep(min(left, max(outage.retry_after, pause * random.uniform(0.5, 1))))
            pause, told = min(2 * pause, LONGEST_PAUSE_SECONDS), True
        else:
            if told:
                report("the server is answering again.")
            return result


def long_polls(
    poll: Callable[[float], T],
    report: Callable[[str], None],
    deadline: Deadline,
    least_patience: float = 0,
) -> Iterator[T]:
    """The answers to as many as the deadline takes, and at least one. `poll` gets its seconds.

    An outage ends them at the deadline, or after `least_patience` seconds if that is later.
    """
    outages_end = Deadline(max(deadline.seconds_left(), least_patience))
    while True:
        spacing = Deadline(SPACING_SECONDS)
        yield patiently(lambda: poll(deadline.next_poll()), report, outages_end)
        if not deadline.next_poll():
            return
        time.sleep(min(spacing.seconds_left(), deadline.seconds_left()))
