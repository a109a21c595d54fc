"""An alert, its words, and which alerts are news. The server and the watcher both need this."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from chatd.common.formats import Json
from chatd.common.names import plain

WORDS = {
    "message": "wrote to you",
    "user": "is waiting for you",
    "error": "is stuck: its last turn failed",
    "paused": "is paused at its hourly cap",
}
# A session that drops out and comes back, as at a restart, is not news again. Of such sessions,
# this many are remembered.
MOST_ABSENT = 100


class Alert(NamedTuple):
    """It holds nothing that an agent wrote, but for the safe form of a name."""

    tag: str
    session_name: str
    reason: str
    # None for a session that is blocked.
    seq: int | None
    text: str

    @classmethod
    def of(cls, tag: str, session_name: str, reason: str, seq: int | None) -> Self:
        name = plain(session_name) or "agent"
        return cls(tag, name, reason, seq, f"{name} {WORDS[reason]}")

    def as_dict(self) -> Json:
        return self._asdict()


class Told(NamedTuple):
    """How far someone has been told: of messages by number, and of blocked sessions by tag."""

    through: int
    tags: Sequence[str] = ()

    def news(self, alerts: Sequence[Alert]) -> list[Alert]:
        tags = set(self.tags)
        return [a for a in alerts if (a.seq > self.through if a.seq else a.tag not in tags)]

    def after(self, alerts: Sequence[Alert]) -> "Told":
        """`alerts` are all that there are now."""
        present = [alert.tag for alert in alerts if not alert.seq]
        absent = [tag for tag in self.tags if tag not in present]
        through = max([self.through, *(alert.seq for alert in alerts if alert.seq)])
        return Told(through, present + absent[:MOST_ABSENT])
