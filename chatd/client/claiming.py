"""Claiming and releasing through restarts. Both are safe to repeat."""

from collections.abc import Callable, Mapping
from typing import Any

from chatd.client.api import Server
from chatd.client.patience import RESTART_SECONDS, Deadline, long_polls, patiently
from chatd.common.formats import Json


def claim(
    server: Server, wanted: Mapping[str, Any], seconds: float, report: Callable[[str], None]
) -> Json:
    """Wait for the keys in as many long polls as `seconds` takes."""

    def poll(timeout: float) -> Json:
        return server.post("/chat/claim", {**wanted, "timeout_seconds": timeout})

    for answer in long_polls(poll, report, Deadline(seconds), RESTART_SECONDS):
        if answer["granted"]:
            break
    return answer


def release(server: Server, unwanted: Mapping[str, Any], report: Callable[[str], None]) -> Json:
    return patiently(
        lambda: server.post("/chat/release", unwanted), report, Deadline(RESTART_SECONDS)
    )
