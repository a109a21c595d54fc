"""Where a telling stands on its way to the model. Nothing here does I/O."""

from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

from chatd.agents.events import Waker
from chatd.agents.keeper.signals import Telling
from chatd.agents.keeper.turns import BESIDE_SECONDS, Phase, Turn, retry_pause
from chatd.client.waking import History, Limits

# An idle client takes a wake within this time, unless it is frozen or stalled.
TAKE_SECONDS = 15.0


def has_just_answered(turn: Turn, now: float) -> bool:
    """Whether a wake now would only keep the model's last turn going."""
    return turn.phase is Phase.ANSWERED and now - turn.since < TAKE_SECONDS


class Step(Enum):
    # The client has been woken with it, and has not taken it yet.
    OFFERED = auto()
    # The same, but its command failed, or the client has sent other events since.
    DOUBTED = auto()
    # The client has it, and the model has not answered yet.
    SHOWN = auto()
    # The turn ended without an answer, so the model may never have seen it.
    LOST = auto()


class Delivery(NamedTuple):
    step: Step
    telling: Telling
    since: float


class Deliveries:
    def __init__(self, waker: Waker, limits: Limits) -> None:
        self._waker = waker
        # A wake on its way to the client, and a telling on its way from there to the model.
        self.offer: Delivery | None = None
        self.shown: Delivery | None = None
        # The wakes whose command has failed since the client last took a prompt.
        self.failed_wakes = 0
        self.history = History(limits)
        # When it last started turns.
        self._run_of_wakes: list[float] = []

    @property
    def seqs_shown(self) -> tuple[int, ...]:
        """The messages that the model has got if it answers now."""
        return self.shown.telling.seqs if self.shown and self.shown.step is Step.SHOWN else ()

    def is_overdue(self, idle_since: float, now: float) -> bool:
        patience = retry_pause(self.failed_wakes) if self.failed_wakes else TAKE_SECONDS
        return self.offer is not None and now - max(self.offer.since, idle_since) > patience

    def is_beside_shown(self, now: float) -> bool:
        """Whether a call now ran beside one whose text has yet to reach the model."""
        shown = self.shown
        if not (shown and shown.telling.follows_call and self.seqs_shown):
            return False
        return now < shown.since + BESIDE_SECONDS

    def is_spaced(self, now: float) -> bool:
        gaps = [later - earlier for earlier, later in pairwise([*self._run_of_wakes, now])]
        is_short = len(gaps) < self._waker.longest_run
        return is_short or max(gaps, default=0) >= self._waker.spacing_seconds

    def doubt_offer(self) -> None:
        self.offer = self.offer and self.offer._replace(step=Step.DOUBTED)

    def drop_offer(self, now: float) -> None:
        """A client that has been busy since may have taken it unseen, so it counts."""
        if self.offer and (mail := self.offer.telling.mail) and not self.failed_wakes:
            self.history.count(now, mail.news)
        self.offer = None

    def show(self, telling: Telling, now: float) -> None:
        if telling.starts_turn and (longest := self._waker.longest_run):
            self._run_of_wakes = [*self._run_of_wakes, now][-longest:]
        if mail := telling.mail:
            self.history.record(mail.news, now)
            self.shown = Delivery(Step.SHOWN, telling, now)
        elif telling.reminds:
            self.history.count(now)

    def lose_shown(self) -> None:
        self.shown = self.shown and self.shown._replace(step=Step.LOST)

    def start_over(self) -> None:
        """The model may have lost what it was told, so whatever it has not got is news again."""
        self.shown = None
        self.history.forget()
