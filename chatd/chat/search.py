"""Looks messages up, newest first.

Bodies are folded by chatd when they are stored, so a search is a plain substring test on each row:
one scan at worst, and the same in every database locale.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from chatd.chat import reading
from chatd.chat.arguments import Arguments
from chatd.chat.model import DEFAULT_LIMIT, check_topic, fold, read_limit
from chatd.chat.paging import MAX_PAGE_BYTES, Message, fit, json_array
from chatd.common.caller import Caller
from chatd.common.formats import to_json
from chatd.db.pool import Database
from chatd.errors import InvalidArgument, MessageNotFound

SEARCH_ARGUMENTS = ("query", "topic", "from_session", "thread", "before_seq", "limit")
# Each word is one more test on a matching row.
MAX_WORDS = 32
MAX_QUERY_LENGTH = 1000


@dataclass(frozen=True)
class Search:
    words: Sequence[str] = ()
    topic: str | None = None
    from_session: str | None = None
    thread: int | None = None
    before_seq: int | None = None
    limit: int = DEFAULT_LIMIT

    @classmethod
    def parse(cls, values: Mapping[str, object]) -> Self:
        arguments = Arguments(values, SEARCH_ARGUMENTS)
        query = arguments.text("query") or ""
        words = list(dict.fromkeys(fold(query).split()))
        if len(query) > MAX_QUERY_LENGTH or len(words) > MAX_WORDS:
            raise InvalidArgument(
                f"query is too long. Use at most {MAX_WORDS} words and "
                f"{MAX_QUERY_LENGTH} characters."
            )
        topic = arguments.text("topic")
        return cls(
            words,
            topic and check_topic(topic),
            arguments.text("from_session"),
            arguments.integer("thread") or None,
            arguments.integer("before_seq") or None,
            read_limit(arguments),
        )


@dataclass(frozen=True)
class Found:
    messages: list[Message]
    has_more: bool
    # Nothing above this was looked at.
    latest_seq: int

    @property
    def next_before_seq(self) -> int | None:
        return self.messages[-1].seq if self.has_more else None

    def to_json(self) -> str:
        return (
            f'{{"messages":{json_array(self.messages)},"has_more":{to_json(self.has_more)},'
            f'"next_before_seq":{to_json(self.next_before_seq)}}}'
        )


async def search(
    db: Database, caller: Caller, wanted: Search, budget: int = MAX_PAGE_BYTES
) -> Found:
    head = await reading.admit(db, caller)
    before = min(wanted.before_seq or head.latest_seq + 1, head.latest_seq + 1)
    values: list[object] = [caller.account_id, head.expired_through, before, wanted.limit + 1]
    tests = ["account_id = $1", "seq > $2", "seq < $3"]

    def require(test: str, value: object) -> None:
        values.append(value)
        tests.append(test.format(f"${len(values)}"))

    if wanted.topic:
        require("topic <> '' AND topic = {}", wanted.topic)
    if wanted.from_session:
        require("session_name = {}", wanted.from_session)
    for word in wanted.words:
        require("strpos(coalesce(folded_body, body), {}) > 0", word)
    source = "messages"
    if wanted.thread:
        values.append(await _root(db, caller, wanted.thread))
        source = f"""(
            SELECT * FROM messages WHERE thread = ${len(values)} AND reply_to IS NOT NULL
            UNION ALL SELECT * FROM messages WHERE seq = ${len(values)}
        ) AS tree"""
    rows = await db.fetch(
        f"SELECT {reading.MESSAGE_COLUMNS} FROM {source} WHERE {' AND '.join(tests)} "
        "ORDER BY seq DESC LIMIT $4",
        *values,
    )
    messages, has_more = fit((Message(*row) for row in rows), wanted.limit, budget)
    return Found(messages, has_more, head.latest_seq)


async def _root(db: Database, caller: Caller, seq: int) -> int:
    """The root of the thread that holds `seq`. If that has expired, its replies still tell."""
    root: int | None = await db.fetchval(
        """
        SELECT thread FROM messages
        WHERE account_id = $1 AND seq >= $2 AND $2 IN (seq, reply_to, thread) ORDER BY seq LIMIT 1
        """,
        caller.account_id,
        seq,
    )
    if root is None:
        raise MessageNotFound(
            f"thread is {seq}, and neither that message nor a reply to it is stored. "
            "Pass the seq of a message that you have seen."
        )
    return root
