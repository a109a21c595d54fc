"""`chatd watch --session owner`: run a command once for each alert."""

import math
from collections import Counter
from typing import NoReturn

from chatd.client import rendering
from chatd.client.patience import patiently
from chatd.client.watch import Backlogs, Watcher
from chatd.common.alerts import Alert, Told
from chatd.common.formats import Json

# About what a phone's notification shows.
MOST_NAMED = 5


class OwnerWatcher(Watcher):
    _told: Told

    def watch(self) -> NoReturn:
        """Messages from before now are no news. A session that is blocked now is."""
        start = patiently(lambda: self._server.get("/chat/start", {}), self._report)
        self._told = Told(start["after_seq"])
        backlogs = Backlogs(self._server, "/chat/alerts", {}, self._report)
        while True:
            self._told = self._told.after(_alerts_in(self._wake_once(backlogs, self._notice)))
            self._watch.history.count(self._clock.now())

    def _seconds_until_due(self, backlog: Json) -> float:
        if not self._told.news(_alerts_in(backlog)):
            return math.inf
        return max(0.0, self._watch.history.paused_until - self._clock.now())

    def _notice(self, backlog: Json) -> str:
        # The blocked sessions first, and then the newest messages.
        counts = Counter(alert.text for alert in reversed(self._told.news(_alerts_in(backlog))))
        parts = [
            text if count == 1 else f"{text} ({rendering.counted(count, 'new')})"
            for text, count in counts.items()
        ]
        if rest := parts[MOST_NAMED:]:
            parts[MOST_NAMED:] = [f"and {len(rest)} more"]
        return f"chatd: {'; '.join(parts)}. See {self._server.url}/"


def _alerts_in(backlog: Json) -> list[Alert]:
    return [Alert(*(each[name] for name in Alert._fields)) for each in backlog["alerts"]]
