"""Which messages an address of the chat page shows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from chatd.chat.arguments import Arguments
from chatd.chat.message import Message
from chatd.chat.messages.search import Found, Search
from chatd.common.paths import is_same_project
from chatd.errors import InvalidArgument, MessageNotFound
from chatd.web.pages.addresses import link
from chatd.web.pages.visit import Visit
from chatd.web.pages.wording import reword

# A browser has no context window to spare, so its pages may be larger than an agent's.
PAGE_BYTES = 400_000
# How many messages are shown before the one that an address names.
BEFORE = 25
# The place of someone who follows the chat, which an address gives as `place=end`.
END = -1

TEXTS = ("query", "topic", "mark", "project", "sender")
NUMBERS = ("thread", "at", "place", "before_seq", "after_seq")
KNOWN = (*TEXTS, *NUMBERS, "list")
LIST_TITLES = {"you": "For you", "questions": "Open questions"}


@dataclass(frozen=True)
class View:
    """An address's query."""

    query: str | None
    topic: str | None
    # Words to mark without searching for them.
    mark: str | None
    project: str | None
    sender: str | None
    # One of the owner's lists.
    listed: str | None
    thread: int | None
    # The message that is pointed out.
    at: int | None
    # The message that the owner had scrolled to.
    place: int | None
    before_seq: int | None
    after_seq: int | None

    @classmethod
    def of(cls, visit: Visit) -> Self:
        given = {k: v for k, v in visit.request.query.items() if k in KNOWN}
        if at_end := given.get("place") == "end":
            del given["place"]
        arguments = Arguments(given, KNOWN)
        query, topic, mark, project, sender = map(arguments.text, TEXTS)
        listed = arguments.choice("list", [*LIST_TITLES])
        thread, at, place, before_seq, after_seq = map(arguments.integer, NUMBERS)
        if thread and not (at or query or before_seq or after_seq is not None):
            at = thread
        place = END if at_end else place
        return cls(
            query, topic, mark, project, sender, listed, thread, at, place, before_seq, after_seq
        )

    @property
    def scope(self) -> dict[str, object]:
        """The parts of its address that narrow it, other than a search."""
        parts = {name: getattr(self, name) for name in ("topic", "thread", "project", "sender")}
        return {name: value for name, value in (parts | {"list": self.listed}).items() if value}

    @property
    def title(self) -> str:
        parts = [LIST_TITLES.get(self.listed or ""), self.thread and f"Thread of #{self.thread}"]
        parts += [self.project, self.sender and f"From {self.sender}", self.topic]
        return " · ".join(str(part) for part in parts if part)

    def holds(self, message: Message) -> bool:
        """For a message that has just come. A list takes in none until it is loaded again."""
        return (
            self.topic in (None, message.topic)
            and self.thread in (None, message.thread)
            and self.sender in (None, message.session_name)
            and (not self.project or is_same_project(self.project, message.project or ""))
        )

    def link(self, **position: object) -> str:
        """The address of another stretch of the same messages."""
        return link("/", **self.scope, query=self.query, **position)


@dataclass(frozen=True)
class Window:
    """Neighbouring messages of a view, oldest first."""

    messages: Sequence[Message]
    # Where the stretches on either side begin. None means that there is none.
    before_seq: int | None
    after_seq: int | None
    latest_seq: int
    expired_through: int
    words: Sequence[str]

    def has(self, seq: int) -> bool:
        return any(message.seq == seq for message in self.messages)


async def message(visit: Visit, seq: int) -> Message | None:
    search = Search(after_seq=seq - 1, limit=1)
    found = await visit.services.chat.search(visit.owner.caller, search, PAGE_BYTES)
    return next((each for each in found.messages if each.seq == seq), None)


async def load(visit: Visit, view: View) -> Window:
    try:
        return await _load(visit, view)
    except InvalidArgument as error:
        raise reword(error) from None
    except MessageNotFound:
        raise MessageNotFound(
            f"There is no thread of #{view.thread}. Its messages have expired, or never existed."
        ) from None


async def _load(visit: Visit, view: View) -> Window:
    wanted = Search.parse({"query": view.query, "topic": view.topic, "thread": view.thread})
    wanted = replace(wanted, from_session=view.sender, project=view.project, listed=view.listed)
    words = wanted.words or Search.parse({"query": view.mark}).words

    async def find(search: Search) -> Found:
        return await visit.services.chat.search(visit.owner.caller, search, PAGE_BYTES)

    if (centre := view.place or view.at) and centre != END:
        older = await find(replace(wanted, before_seq=centre + 1, limit=BEFORE + 1))
        # Not from `centre`, which may be past the end: messages could then fall in between.
        last = await find(replace(wanted, after_seq=min(centre, older.latest_seq)))
        messages = older.messages[::-1] + last.messages
        before_seq, after_seq = older.resume_at, last.resume_at
    elif view.after_seq is not None:
        last = await find(replace(wanted, after_seq=view.after_seq))
        messages, before_seq, after_seq = last.messages, view.after_seq + 1, last.resume_at
        before_seq = before_seq if view.after_seq else None
    else:
        last = await find(replace(wanted, before_seq=view.before_seq))
        messages, before_seq = last.messages[::-1], last.resume_at
        after_seq = view.before_seq - 1 if view.before_seq else None
    return Window(messages, before_seq, after_seq, last.latest_seq, last.expired_through, words)
