"""A stored message, as readers get it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from functools import cached_property

from chatd.common.caller import OWNER_CONNECTION
from chatd.common.formats import Json, json_size, timestamp


@dataclass(frozen=True)
class Message:
    """The fields are columns of `messages`."""

    seq: int
    topic: str
    session_name: str
    connection_id: str
    reply_to: int | None
    thread: int
    created_at: datetime
    body: str
    # The key of `session_name`, or of the name that has replaced it.
    sender: str
    # `to`, as the sender wrote it.
    recipients: Sequence[str] | None = None
    # The keys of the names that it is for, or None for everyone.
    audience: Sequence[str] | None = None
    # That of the sender.
    project: str | None = None

    @property
    def from_owner(self) -> bool:
        return self.connection_id == OWNER_CONNECTION

    def may_be_for(self, key: str | None, project: str | None = None) -> bool:
        """This only saves looks. The SQL function `messages_for` decides whom a message is for."""
        if self.audience is not None:
            return self.sender != key and key in self.audience
        ends = {each.rpartition("/")[2].lower() for each in (project, self.project) if each}
        return self.sender != key and (bool(self.recipients) or len(ends) < 2)

    def as_dict(self) -> Json:
        return {
            "seq": self.seq,
            "topic": self.topic,
            "session_name": self.session_name,
            "connection_id": self.connection_id,
            **({"project": self.project} if self.project else {}),
            **({"to": list(self.recipients)} if self.recipients else {}),
            **({"reply_to": self.reply_to} if self.reply_to else {}),
            "created_at": self._timestamp,
            **({"from_owner": True} if self.from_owner else {}),
            "body": self.body,
        }

    @cached_property
    def size(self) -> int:
        return json_size(self.as_dict())

    @cached_property
    def _timestamp(self) -> str:
        return timestamp(self.created_at)


COLUMN_NAMES = [field.name for field in fields(Message)]
COLUMNS = ", ".join(COLUMN_NAMES)
