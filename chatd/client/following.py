"""Following the chat by long poll, through restarts, from one cursor."""

from collections.abc import Callable, Mapping
from typing import Any

from chatd.client.api import Server
from chatd.client.patience import Deadline, long_polls, patiently
from chatd.common.formats import Json


class Follower:
    def __init__(
        self,
        server: Server,
        query: Mapping[str, Any],
        report: Callable[[str], None],
        seconds: float | None = None,
    ) -> None:
        self.cursor: int | None = query["after_seq"]
        self._server = server
        self._query = query
        self._report = report
        self._deadline = Deadline(seconds)

    def next_page(self) -> Json:
        """The next page that has messages, or an empty one at the deadline."""
        if self.cursor is None:
            self.cursor = patiently(self._default_start, self._report, self._deadline)
        expired: Json = {}
        for page in long_polls(self._poll, self._report, self._deadline):
            self.cursor = page["next_after_seq"]
            # The cursor moves past the gap, so no later page would tell of it.
            if "expired_through" in page:
                expired = {"expired_through": page["expired_through"]}
            if page["messages"]:
                break
        return page | expired

    def _default_start(self) -> int:
        name = {key: self._query[key] for key in ("session_name", "for_me")}
        return int(self._server.get("/chat/start", name)["after_seq"])

    def _poll(self, seconds: float) -> Json:
        position = {"after_seq": self.cursor, "timeout_seconds": seconds}
        return self._server.get("/chat", {**self._query, **position})


def confirm(server: Server, query: Mapping[str, Any], page: Json) -> None:
    """Say that a page has been written out. If that fails, its messages only come again."""
    if query["session_name"]:
        got = {
            "after_seq": page["next_after_seq"],
            "messages": [m["seq"] for m in page["messages"]],
        }
        server.post("/chat/seen", {key: query[key] for key in ("session_name", "for_me")} | got)
