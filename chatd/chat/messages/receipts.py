"""What a sender is told: its message's number, its own unread counts, and who will hear."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from chatd.chat.message import Message
from chatd.chat.messages.appending import Result
from chatd.chat.model import Draft
from chatd.chat.sessions.states import Standing
from chatd.common.formats import Json
from chatd.common.names import name_key


class Addressee(NamedTuple):
    key: str
    session_name: str
    standing: Standing
    # Its project, if that is not the message's.
    elsewhere: str | None


class Unread(NamedTuple):
    unread: int = 0
    for_you: int = 0


NOTHING = Unread()


@dataclass(frozen=True, slots=True)
class Receipt:
    draft: Draft
    result: Result
    # The account's, at the commit.
    latest_seq: int
    # For a message to everyone, some of the live names that it is for.
    addressees: Sequence[Addressee] = ()
    unread: Unread = NOTHING
    # The live sessions that it is not for, because they are in other projects.
    other_projects: int = 0
    # If the sender has waited: the replies, how many more there are than fit, and the keys of the
    # addressees that may yet reply.
    replies: Sequence[Message] | None = None
    omitted: int = 0
    still_awaited: Sequence[str] = ()
    # So it may not wait for them.
    is_paused: bool = False
    # The owner has closed the question, or has had a name forgotten that it awaited.
    is_dismissed: bool = False

    @property
    def seq(self) -> int:
        return self.result.seq

    def as_dict(self) -> Json:
        names = {each.key: each.session_name for each in self.addressees}
        names |= {name_key(name): name for name in self.draft.to}
        to = {names[each.key]: each.standing for each in self.addressees}
        extras = {
            "duplicate": self.result.outcome == "duplicate",
            **self.unread._asdict(),
            "to": {name: standing.state for name, standing in to.items()},
            "blocked": {name: each.blockage for name, each in to.items() if each.blockage},
            "elsewhere": {names[a.key]: a.elsewhere for a in self.addressees if a.elsewhere},
            "other_projects": self.other_projects,
            "still_awaited": [names.get(key, key) for key in self.still_awaited],
            # A model may answer under the name that it had before.
            "renamed": {
                reply.session_name: names.get(reply.sender, reply.sender)
                for reply in self.replies or ()
                if reply.sender != name_key(reply.session_name)
            },
            "paused": self.is_paused,
            "dismissed": self.is_dismissed,
            "omitted": self.omitted and {"replies": self.omitted},
        }
        told = {"seq": self.seq, "topic": self.result.topic}
        told |= {name: value for name, value in extras.items() if value}
        if self.replies is not None:
            told["replies"] = [reply.as_dict() for reply in self.replies]
        return told
