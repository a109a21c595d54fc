"""Looks messages up, newest first.

Bodies are folded by chatd when they are stored, so a search is a plain substring test on each row,
and the same in every database locale. It goes in steps, each of which is one short statement.
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from chatd.chat.access import Access
from chatd.chat.arguments import Arguments
from chatd.chat.message import COLUMNS, Message
from chatd.chat.model import DEFAULT_LIMIT, read_limit
from chatd.chat.names import check_topic
from chatd.chat.paging import fit
from chatd.common.formats import Json
from chatd.common.names import fold
from chatd.errors import InvalidArgument, MessageNotFound

SEARCH_ARGUMENTS = ("query", "topic", "from_session", "thread", "before_seq", "limit")
# Each word is one more test on a matching row.
MAX_WORDS = 32
MAX_QUERY_LENGTH = 1000
# Even of the largest bodies, this many take only tens of milliseconds.
STEP_MESSAGES = 500
# Then a search answers with what it has and where to go on, well inside any client's timeout.
LONGEST_SECONDS = 5.0
# What two spellings of a project have in common, as `messages_by_project` has it.
_LAST_PART = """lower(split_part({}, '/', -1) COLLATE "C")"""
_OPEN = (
    "SELECT seq FROM questions WHERE account_id = $1 AND answer IS NULL AND addressee {} 'owner'"
)
# The numbers of the messages on each of the owner's lists. One may come twice.
LISTS = {
    "you": f"""{_OPEN.format("=")}
        UNION ALL SELECT seq FROM messages WHERE account_id = $1 AND NOT owner_has_seen""",
    "questions": _OPEN.format("<>"),
}


@dataclass(frozen=True)
class Search:
    words: Sequence[str] = ()
    topic: str | None = None
    from_session: str | None = None
    thread: int | None = None
    before_seq: int | None = None
    limit: int = DEFAULT_LIMIT
    # For the chat page: search forward from here, oldest first.
    after_seq: int | None = None
    # For that page too: only one project's messages, or those on one of `LISTS`.
    project: str | None = None
    listed: str | None = None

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
    # The next `before_seq`, or `after_seq` for a forward search. None at the end.
    resume_at: int | None
    # Nothing above this was looked at.
    latest_seq: int
    expired_through: int

    @property
    def has_more(self) -> bool:
        return self.resume_at is not None

    def as_dict(self) -> Json:
        return {
            "messages": [message.as_dict() for message in self.messages],
            "has_more": self.has_more,
            "next_before_seq": self.resume_at,
        }


async def search(access: Access, wanted: Search, budget: int) -> Found:
    deadline = time.monotonic() + LONGEST_SECONDS
    root = wanted.thread and await _root(access, wanted.thread)
    after = max(wanted.after_seq or 0, access.expired_through)
    before = min(wanted.before_seq or access.latest_seq + 1, access.latest_seq + 1)
    messages: list[Message] = []
    scan = bool(wanted.words)
    while True:
        more, edge = await _step(access, wanted, root, after, before, scan=scan)
        messages, has_more = fit([*messages, *more], wanted.limit, budget)
        if has_more or edge is None or time.monotonic() > deadline:
            resume_at = messages[-1].seq if has_more else edge
            return Found(messages, resume_at, access.latest_seq, access.expired_through)
        after, before = (after, edge) if wanted.after_seq is None else (edge, before)
        scan = True


async def _step(
    access: Access, wanted: Search, root: int | None, after: int, before: int, *, scan: bool
) -> tuple[list[Message], int | None]:
    """The matches among the next messages, and the last seq of those. None means no more."""
    values: list[object] = []

    def bind(value: object) -> str:
        values.append(value)
        return f"${len(values) + 1}"

    source = "messages"
    if root:
        source = f"""(
            SELECT * FROM messages WHERE thread = {bind(root)} AND reply_to IS NOT NULL
            UNION ALL SELECT * FROM messages WHERE seq = {bind(root)}
        ) AS tree"""
    if wanted.listed:
        # Kept apart, or a plan might pass every message to find the few on the list.
        source = f"""(
            SELECT * FROM {source}
            WHERE account_id = $1 AND seq = ANY (ARRAY({LISTS[wanted.listed]})) OFFSET 0
        ) AS listed"""
    indexed, tests = [], []
    if wanted.topic:
        indexed.append(f"topic <> '' AND topic = {bind(wanted.topic)}")
    if wanted.from_session:
        indexed.append(f'session_name COLLATE "C" = {bind(wanted.from_session)}')
    if wanted.project:
        project = bind(wanted.project)
        indexed.append(f"{_LAST_PART.format('project')} = {_LAST_PART.format(project)}")
        tests.append(f"same_project(project, {project})")
    tests += [f"strpos(coalesce(folded_body, body), {bind(word)}) > 0" for word in wanted.words]
    # A step is counted in the messages that one index gives. `IS TRUE` keeps the others out.
    tests = [f"({test}) IS TRUE" for test in indexed[1:]] + tests
    stretch = f"{source} WHERE account_id = $1 AND seq > {bind(after)} AND seq < {bind(before)}"
    candidates = " AND ".join([stretch, *indexed[:1]])
    order, up_to = ("DESC", ">=") if wanted.after_seq is None else ("ASC", "<=")
    far_end = bind(after if wanted.after_seq is None else before)
    rows = await access.fetch(
        f"""
        SELECT found.*, edge FROM coalesce((
            SELECT seq FROM {candidates} ORDER BY seq {order} OFFSET {STEP_MESSAGES} LIMIT 1
        )) AS edge LEFT JOIN LATERAL (
            SELECT {COLUMNS} FROM {" AND ".join([candidates, *tests])}
                AND seq {up_to} coalesce(edge, {far_end})
            ORDER BY seq {order} LIMIT {bind(wanted.limit + 1)}
        ) AS found ON true
        ORDER BY seq {order}
        """,
        *values,
        scan=scan,
    )
    return [Message(*row[:-1]) for row in rows if row["seq"]], rows[0]["edge"]


async def _root(access: Access, seq: int) -> int:
    """The root of the thread that holds `seq`. If that has expired, its replies still tell."""
    rows = await access.fetch(
        "SELECT thread FROM messages WHERE account_id = $1 AND seq = $2", seq
    ) or await access.fetch(
        "SELECT thread FROM messages WHERE account_id = $1 AND seq > $2 "
        "AND reply_to IS NOT NULL AND $2 IN (reply_to, thread) LIMIT 1",
        seq,
        scan=True,
    )
    if not rows:
        raise MessageNotFound(
            f"thread is {seq}, and neither that message nor a reply to it is stored. "
            "Pass the seq of a message that you have seen."
        )
    return int(rows[0]["thread"])
