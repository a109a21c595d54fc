"""Messages as readers get them, and how a snapshot is cut into pages. Nothing here does I/O."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from chatd.chat.model import Query
from chatd.common.caller import OWNER_CONNECTION, Caller
from chatd.common.formats import timestamp, to_json
from chatd.errors import ChatDisabled, InvalidToken

# Codex removes the middle of a result past about 10,000 tokens.
MAX_PAGE_BYTES = 24_000
# Room for a page's own fields: three 19-digit numbers and an account name of 64 wide characters.
HEADER_BYTES = 450


@dataclass(frozen=True)
class Message:
    seq: int
    topic: str
    session_name: str
    connection_id: str
    reply_to: int | None
    thread: int
    created_at: datetime
    body: str

    @property
    def from_owner(self) -> bool:
        return self.connection_id == OWNER_CONNECTION

    @cached_property
    def json(self) -> str:
        """Encoded once, however many waiters get it."""
        fields: dict[str, object] = {
            "seq": self.seq,
            "topic": self.topic,
            "session_name": self.session_name,
            "connection_id": self.connection_id,
        }
        if self.reply_to:
            fields["reply_to"] = self.reply_to
        fields["created_at"] = timestamp(self.created_at)
        if self.from_owner:
            fields["from_owner"] = True
        fields["body"] = self.body
        return to_json(fields)

    @cached_property
    def size(self) -> int:
        return len(self.json.encode())


def fit(
    messages: Iterable[Message], limit: int, budget: int = MAX_PAGE_BYTES
) -> tuple[list[Message], bool]:
    """Take what one page holds, and say whether any was left over."""
    taken: list[Message] = []
    budget -= HEADER_BYTES
    for message in messages:
        budget -= message.size + len(",")
        if taken and (budget < 0 or len(taken) == limit):
            return taken, True
        taken.append(message)
    return taken, False


def json_array(messages: Iterable[Message]) -> str:
    return f"[{','.join([message.json for message in messages])}]"


@dataclass(frozen=True)
class Page:
    next_after_seq: int
    has_more: bool
    latest_seq: int
    account: str
    messages: Sequence[Message]
    expired_through: int | None = None
    has_earlier: bool = False

    @cached_property
    def json(self) -> str:
        expired = f',"expired_through":{self.expired_through}' if self.expired_through else ""
        earlier = ',"has_earlier":true' if self.has_earlier else ""
        return (
            f'{{"next_after_seq":{self.next_after_seq},'
            f'"has_more":{"true" if self.has_more else "false"},'
            f'"latest_seq":{self.latest_seq}{expired}{earlier},'
            f'"account":{to_json(self.account)},"messages":{json_array(self.messages)}}}'
        )


@dataclass(frozen=True, slots=True)
class Snapshot:
    """One account at one instant: who may use it, and its messages after `after_seq`."""

    chat_enabled: bool = False
    # Those of the credentials asked about that are valid. None is, once the account is deleted.
    live: Collection[str] = ()
    latest_seq: int = 0
    expired_through: int = 0
    after_seq: int = 0
    messages: Sequence[Message] = ()
    # False when more messages may follow than were fetched.
    complete: bool = True
    # Waiters that want the same messages share a page, which is then encoded once.
    _pages: dict[object, Page] = field(default_factory=dict, init=False, compare=False)

    def admit(self, caller: Caller, *, sending: bool = False) -> None:
        """The rule of access. With the chat off, the owner may still read."""
        if caller.credential not in self.live:
            raise InvalidToken
        if not self.chat_enabled and (sending or not caller.is_owner):
            raise ChatDisabled

    def page(self, caller: Caller, query: Query, cursor: int) -> Page:
        """The page for a reader that has passed everything up to `cursor`."""
        wanted = [
            message
            for message in self.messages
            if message.seq > cursor
            and message.topic not in query.exclude_topics
            and message.session_name not in query.exclude_sessions
        ]
        missed = query.after_seq is not None and query.after_seq < self.expired_through
        key = (query.limit, missed, *map(id, wanted))
        if key not in self._pages:
            messages, has_more = fit(wanted, query.limit)
            self._pages[key] = Page(
                next_after_seq=messages[-1].seq if has_more else self.latest_seq,
                has_more=has_more,
                latest_seq=self.latest_seq,
                account=caller.account,
                messages=messages,
                expired_through=self.expired_through if missed else None,
            )
        return self._pages[key]
