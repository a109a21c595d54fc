"""Asking through restarts. The draft's idempotency key makes each long poll the same message."""

from collections.abc import Callable, Mapping
from typing import Any

from chatd.client.api import Server
from chatd.client.patience import RESTART_SECONDS, Deadline, long_polls
from chatd.common.formats import Json

# With no time at all, the server would take it for a send that wants no replies.
SHORTEST_POLL_SECONDS = 0.01


def ask(
    server: Server, draft: Mapping[str, Any], seconds: float | None, report: Callable[[str], None]
) -> Json:
    """Return the last receipt, once nobody is awaited or the time is up."""

    def poll(seconds: float) -> Json:
        timeout = max(seconds, SHORTEST_POLL_SECONDS)
        return server.post("/chat", {**draft, "timeout_seconds": timeout})

    is_own_repeat = False
    for receipt in long_polls(poll, report, Deadline(seconds), RESTART_SECONDS):
        is_own_repeat |= "duplicate" not in receipt
        if "still_awaited" not in receipt or "paused" in receipt:
            break
    return {k: value for k, value in receipt.items() if k != "duplicate" or not is_own_repeat}
