"""A name's state, and why it is blocked. The SQL function `standing_of` finds it."""

from datetime import datetime
from typing import NamedTuple

from chatd.chat.arguments import Arguments
from chatd.common.formats import Json, timestamp
from chatd.errors import InvalidArgument

# What a hook or a watcher may say of itself. Only a wait is `waiting`.
REPORTED_STATES = ("idle", "working", "blocked", "offline")
REASONS = ("user", "error", "paused")
# A user who is at the desk has answered a dialog by then.
STUCK_SECONDS = 60


class Standing(NamedTuple):
    state: str
    reason: str | None = None
    since: datetime | None = None

    @property
    def blockage(self) -> Json:
        return {"reason": self.reason, "since": timestamp(self.since)} if self.since else {}

    def as_dict(self) -> Json:
        return {"state": self.state, **self.blockage}


def read_state(arguments: Arguments, default: str) -> tuple[str, str | None]:
    """A reported state and its reason."""
    state = arguments.choice("state", REPORTED_STATES) or default
    reason = arguments.choice("reason", REASONS)
    if state == "blocked" and not reason:
        raise InvalidArgument(f"A blocked state needs a reason: one of {', '.join(REASONS)}.")
    return state, reason
