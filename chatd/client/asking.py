"""Asking through restarts. The draft's idempotency key makes each long poll the same message."""

import time
from collections.abc import Callable, Mapping
from typing import Any

from chatd.client.api import Server
from chatd.client.patience import RESTART_SECONDS, Deadline, patiently
from chatd.common.formats import Json

# With no time at all, the server would take it for a send that wants no replies.
SHORTEST_POLL_SECONDS = 0.01
# A server may answer at once, as when it has no room for another wait.
SPACING_SECONDS = 1.0


def ask(
    server: Server, draft: Mapping[str, Any], seconds: float | None, report: Callable[[str], None]
) -> Json:
    """Return the last receipt, once nobody is awaited or the time is up."""
    deadline = Deadline(seconds)
    outages_end = Deadline(None if seconds is None else max(seconds, RESTART_SECONDS))

    def attempt() -> Json:
        poll = max(deadline.next_poll(), SHORTEST_POLL_SECONDS)
        return server.post("/chat", {**draft, "timeout_seconds": poll})

    spacing, receipt = Deadline(SPACING_SECONDS), patiently(attempt, report, outages_end)
    was_repeated = "duplicate" in receipt
    while "still_awaited" in receipt and "paused" not in receipt and deadline.next_poll():
        time.sleep(min(spacing.seconds_left(), deadline.seconds_left()))
        spacing, receipt = Deadline(SPACING_SECONDS), patiently(attempt, report, outages_end)
    return {name: value for name, value in receipt.items() if name != "duplicate" or was_repeated}
