"""Following the chat by long poll, through restarts, from one cursor."""

from collections.abc import Callable, Mapping
from typing import Any

from chatd.client.api import Server
from chatd.client.patience import Deadline, patiently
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
        while True:
            page = patiently(self._poll, self._report, self._deadline)
            self.cursor = page["next_after_seq"]
            if page["messages"] or not self._deadline.next_poll():
                return page if "expired_through" in page else page | expired
            # The cursor moves past the gap, so no later page would tell of it.
            if "expired_through" in page:
                expired = {"expired_through": page["expired_through"]}

    def confirm(self, page: Json) -> None:
        """Say that the last page has been written out."""
        if name := self._query["session_name"]:
            got = {"after_seq": self.cursor, "messages": [each["seq"] for each in page["messages"]]}
            self._server.post("/chat/seen", {"session_name": name, **got})

    def _default_start(self) -> int:
        if not (name := self._query["session_name"]):
            return int(self._server.get("/chat/overview", {})["latest_seq"])
        backlog = self._server.backlog(name)
        if backlog["read_through"] is not None:
            return int(backlog["after_seq"])
        # A name that has only sent so far is waiting for an answer, and not for its own words.
        # This look passes no name, so it marks nothing as read.
        look = {"after_seq": backlog["after_seq"], "exclude_session": name, "timeout_seconds": 0}
        page = self._server.get("/chat", {**look, "limit": 1})
        return int(page["messages"][0]["seq"] - 1 if page["messages"] else page["next_after_seq"])

    def _poll(self) -> Json:
        position = {"after_seq": self.cursor, "timeout_seconds": self._deadline.next_poll()}
        return self._server.get("/chat", {**self._query, **position})
