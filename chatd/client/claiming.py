"""Claiming and releasing through restarts. Both are safe to repeat."""

from collections.abc import Callable, Mapping
from typing import Any

from chatd.client.api import Server
from chatd.client.patience import RESTART_SECONDS, Deadline, patiently
from chatd.common.formats import Json


def claim(
    server: Server, wanted: Mapping[str, Any], seconds: float, report: Callable[[str], None]
) -> Json:
    """Wait for the keys in as many long polls as `seconds` takes."""
    deadline, outages_end = Deadline(seconds), Deadline(max(seconds, RESTART_SECONDS))

    def attempt() -> Json:
        return server.post("/chat/claim", {**wanted, "timeout_seconds": deadline.next_poll()})

    while True:
        answer = patiently(attempt, report, outages_end)
        if answer["granted"] or not deadline.next_poll():
            return answer


def release(server: Server, unwanted: Mapping[str, Any], report: Callable[[str], None]) -> Json:
    return patiently(
        lambda: server.post("/chat/release", unwanted), report, Deadline(RESTART_SECONDS)
    )
