"""What may be sent and asked for. Nothing here does I/O."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from chatd.chat import names
from chatd.chat.arguments import Arguments, check_length
from chatd.chat.names import DEFAULT_TOPIC, MAX_NAME_LENGTH, check_topic
from chatd.common.formats import json_size
from chatd.common.names import EVERYONE, OWNER_NAME, name_key
from chatd.errors import InvalidArgument, TooLarge

# Room for a long diff. Anything larger is better passed as a path or a commit id.
MAX_BODY_BYTES = 16_384
MAX_ESCAPED_BODY_BYTES = 22_000
# Each is one more test on every message that a read passes.
MAX_EXCLUSIONS = 100
DEFAULT_LIMIT = 50
MAX_LIMIT = 200
# Of unread messages. Nobody acts differently on more, and counting on would grow with the chat.
MAX_COUNT = 100
# Inside the shortest tool timeout of a known client, 30 s.
DEFAULT_WAIT_SECONDS = 25
MAX_WAIT_SECONDS = 86_400

NOBODY_ASKED = (
    "A wait for replies needs to know whose, so nothing was sent. Name others in to, without "
    f"{EVERYONE}, or send with no timeout."
)

SEND_ARGUMENTS = (
    *("session_name", "body", "to", "topic", "reply_to"),
    *("idempotency_key", "timeout_seconds"),
)
READ_ARGUMENTS = (
    *("after_seq", "limit", "exclude_topics", "exclude_sessions"),
    *("session_name", "for_me"),
)
WAIT_ARGUMENTS = (*READ_ARGUMENTS, "timeout_seconds")


@dataclass(frozen=True)
class Draft:
    """A message that is fit to store."""

    session_name: str
    body: str
    topic: str
    reply_to: int | None
    idempotency_key: str | None
    to: tuple[str, ...]
    # How long the sender waits for replies.
    timeout_seconds: float = 0
    # In place of that of the sender's session.
    project: str | None = None

    @classmethod
    def parse(
        cls,
        values: Mapping[str, object],
        longest_wait: float = MAX_WAIT_SECONDS,
        *,
        from_owner: bool = False,
        valid: Sequence[str] = SEND_ARGUMENTS,
    ) -> Self:
        arguments = Arguments(values, valid)
        name = OWNER_NAME if from_owner else names.required_session_name(arguments)
        body = _check_body(arguments.verbatim("body"))
        reply_to = arguments.integer("reply_to") or None
        topic = arguments.text("topic")
        # A reply takes its parent's topic, whatever was passed.
        topic = check_topic(topic) if topic and not reply_to else DEFAULT_TOPIC
        key = arguments.text("idempotency_key")
        key = key and check_length("idempotency_key", key, MAX_NAME_LENGTH)
        to, seconds = names.read_recipients(arguments), read_timeout(arguments, longest_wait, 0)
        draft = cls(name, body, topic, reply_to, key, to, seconds, names.read_project(arguments))
        others = not draft.is_for_all and set(draft.named) - {draft.sender}
        if seconds and not (others or (reply_to and not to)):
            raise InvalidArgument(NOBODY_ASKED)
        return draft

    @cached_property
    def sender(self) -> str:
        return name_key(self.session_name)

    @cached_property
    def named(self) -> list[str]:
        """The keys of the entries of `to`, other than `all`."""
        return [key for key in map(name_key, self.to) if key != EVERYONE]

    @property
    def is_for_all(self) -> bool:
        """Unless it is a reply, one without `to` is too."""
        return not self.to or len(self.named) < len(self.to)


@dataclass(frozen=True, slots=True)
class Query:
    """Which messages a reader wants."""

    after_seq: int | None = None
    limit: int = DEFAULT_LIMIT
    exclude_topics: tuple[str, ...] = ()
    exclude_sessions: tuple[str, ...] = ()
    session_name: str | None = None
    # Only the messages that are for that name.
    for_me: bool = False
    # Of those, only what it has yet to receive.
    only_inbox: bool = False

    @classmethod
    def parse(cls, arguments: Arguments) -> Self:
        name, for_me = names.optional_session_name(arguments), arguments.flag("for_me")
        if for_me and not name:
            raise InvalidArgument("for_me needs session_name. Pass your own name.")
        topics = arguments.texts("exclude_topics", most=MAX_EXCLUSIONS)
        sessions = arguments.texts("exclude_sessions", most=MAX_EXCLUSIONS)
        return cls(
            arguments.integer("after_seq"),
            read_limit(arguments),
            tuple(check_topic(topic, "exclude_topics:") for topic in topics),
            tuple(
                check_length("An entry of exclude_sessions", name, MAX_NAME_LENGTH)
                for name in sessions
            ),
            name,
            for_me,
        )

    @property
    def key(self) -> str | None:
        return self.session_name and name_key(self.session_name)


def read_limit(arguments: Arguments) -> int:
    limit = arguments.integer("limit")
    if limit == 0:
        raise InvalidArgument(f"limit must be at least 1. Leave it out for {DEFAULT_LIMIT}.")
    return min(limit or DEFAULT_LIMIT, MAX_LIMIT)


def read_timeout(
    arguments: Arguments, longest: float = MAX_WAIT_SECONDS, default: float = DEFAULT_WAIT_SECONDS
) -> float:
    seconds = arguments.number("timeout_seconds")
    return default if seconds is None else min(seconds, longest)


def require_cursor(query: Query) -> Query:
    if query.after_seq is None:
        raise InvalidArgument(
            "after_seq is required for a wait. Read first (over HTTP, with timeout_seconds=0), "
            "then pass the page's next_after_seq."
        )
    return query


def _check_body(body: str | None) -> str:
    if body is None or body.isspace():
        raise InvalidArgument("body is required and must not be blank. Write the message in it.")
    advice = "Split it, or pass a file's path or a commit id instead."
    if (size := len(body.encode())) > MAX_BODY_BYTES:
        raise TooLarge(f"body is {size} bytes, and the limit is {MAX_BODY_BYTES}. {advice}")
    if (size := json_size(body) - len('""')) > MAX_ESCAPED_BODY_BYTES:
        raise TooLarge(
            f"body is {size} bytes once JSON-escaped, and the limit is "
            f"{MAX_ESCAPED_BODY_BYTES}. {advice}"
        )
    return body
