"""What may be sent and asked for. Nothing here does I/O."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from chatd.chat.arguments import Arguments, quoted
from chatd.common.caller import OWNER_NAME
from chatd.common.formats import to_json
from chatd.errors import InvalidArgument, TooLarge

# With these two, any one message fits a page.
MAX_BODY_BYTES = 16_384
MAX_ESCAPED_BODY_BYTES = 22_000
# For topics, session names and idempotency keys.
MAX_NAME_LENGTH = 100
MAX_EXCLUSIONS = 100
DEFAULT_LIMIT = 50
MAX_LIMIT = 200
# Inside the shortest tool timeout of a known client, 30 s.
DEFAULT_WAIT_SECONDS = 25
MAX_WAIT_SECONDS = 86_400

DEFAULT_TOPIC = "general"
TOPIC = re.compile(r"[a-z0-9][a-z0-9._/-]{0,99}")
# Letters and symbols by category, which draw nothing.
BLANK_LETTERS = re.compile("[\u115f\u1160\u2800]")
CONTROL = re.compile("[\0-\x1f\x7f-\x9f]")

SEND_ARGUMENTS = ("session_name", "body", "topic", "reply_to", "idempotency_key")
READ_ARGUMENTS = ("after_seq", "limit", "exclude_topics", "exclude_sessions", "session_name")
WAIT_ARGUMENTS = (*READ_ARGUMENTS, "timeout_seconds")


@dataclass(frozen=True, slots=True)
class Draft:
    """A message that is fit to store."""

    session_name: str
    body: str
    topic: str
    reply_to: int | None
    idempotency_key: str | None

    @classmethod
    def parse(cls, values: Mapping[str, object], *, from_owner: bool = False) -> Self:
        arguments = Arguments(values, SEND_ARGUMENTS)
        name = OWNER_NAME if from_owner else required_session_name(arguments)
        body = _check_body(arguments.verbatim("body"))
        reply_to = arguments.integer("reply_to") or None
        topic = arguments.text("topic")
        # A reply takes its parent's topic, whatever was passed.
        topic = check_topic(topic) if topic and not reply_to else DEFAULT_TOPIC
        key = arguments.text("idempotency_key")
        return cls(name, body, topic, reply_to, key and _check_length("idempotency_key", key))


@dataclass(frozen=True, slots=True)
class Query:
    """Which messages a reader wants."""

    after_seq: int | None = None
    limit: int = DEFAULT_LIMIT
    exclude_topics: tuple[str, ...] = ()
    exclude_sessions: tuple[str, ...] = ()
    session_name: str | None = None

    @classmethod
    def parse(cls, arguments: Arguments) -> Self:
        return cls(
            arguments.integer("after_seq"),
            read_limit(arguments),
            _exclusions(arguments, "exclude_topics"),
            _exclusions(arguments, "exclude_sessions"),
            _session_name(arguments),
        )


def read_limit(arguments: Arguments) -> int:
    limit = arguments.integer("limit")
    if limit == 0:
        raise InvalidArgument(f"limit must be at least 1. Leave it out for {DEFAULT_LIMIT}.")
    return min(limit or DEFAULT_LIMIT, MAX_LIMIT)


def read_timeout(arguments: Arguments, longest: float = MAX_WAIT_SECONDS) -> float:
    seconds = arguments.number("timeout_seconds")
    return DEFAULT_WAIT_SECONDS if seconds is None else min(seconds, longest)


def require_cursor(query: Query) -> Query:
    if query.after_seq is None:
        raise InvalidArgument(
            "after_seq is required for a wait. Read first (over HTTP, with timeout_seconds=0), "
            "then pass the page's next_after_seq."
        )
    return query


def required_session_name(arguments: Arguments) -> str:
    name = _session_name(arguments)
    if name is None:
        raise InvalidArgument("session_name is required. Choose a name that no other agent has.")
    return name


def check_topic(topic: str) -> str:
    if not TOPIC.fullmatch(topic):
        letters = unicodedata.normalize("NFKD", topic[: 2 * MAX_NAME_LENGTH].casefold())
        plain = "".join(c for c in letters if not unicodedata.combining(c))
        suggestion = re.sub(r"[^a-z0-9._/-]+", "-", plain).strip("._/-")[:MAX_NAME_LENGTH]
        raise InvalidArgument(
            f"topic {quoted(topic)} is not valid: use up to {MAX_NAME_LENGTH} of a-z, 0-9 and "
            f"._/-, starting with a letter or digit. Try '{suggestion or DEFAULT_TOPIC}'."
        )
    return topic


def fold(text: str) -> str:
    """Take the case out of text in any script. Turkish dotted and dotless i count as i."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFC", text.casefold().replace("i\u0307", "i").replace("ı", "i"))


def _session_name(arguments: Arguments) -> str | None:
    name = arguments.text("session_name")
    if name is None:
        return None
    _check_length("session_name", name)
    if CONTROL.search(name):
        raise InvalidArgument("session_name holds a control character. Use plain text on one line.")
    if _as_seen(name) in ("", OWNER_NAME):
        raise InvalidArgument(
            f"session_name {quoted(name)} is blank or reserved for the account's owner. "
            "Choose another name."
        )
    return name


def _as_seen(name: str) -> str:
    """The name without case, width, padding or invisible characters."""
    if not name.isascii():
        name = unicodedata.normalize("NFKC", name)
        name = "".join(c for c in name if unicodedata.category(c) not in ("Cf", "Mn"))
        name = BLANK_LETTERS.sub("", name)
    return name.strip().casefold()


def _check_length(argument: str, text: str) -> str:
    if len(text) > MAX_NAME_LENGTH:
        raise InvalidArgument(
            f"{argument} has {len(text)} characters. Use at most {MAX_NAME_LENGTH}."
        )
    return text


def _check_body(body: str | None) -> str:
    if body is None or body.isspace():
        raise InvalidArgument("body is required and must not be blank. Write the message in it.")
    advice = "Split it, or pass a file's path or a commit id instead."
    if (size := len(body.encode())) > MAX_BODY_BYTES:
        raise TooLarge(f"body is {size} bytes, and the limit is {MAX_BODY_BYTES}. {advice}")
    if (size := len(to_json(body).encode()) - len('""')) > MAX_ESCAPED_BODY_BYTES:
        raise TooLarge(
            f"body is {size} bytes once JSON-escaped, and the limit is "
            f"{MAX_ESCAPED_BODY_BYTES}. {advice}"
        )
    return body


def _exclusions(arguments: Arguments, argument: str) -> tuple[str, ...]:
    names = arguments.texts(argument)
    if len(names) > MAX_EXCLUSIONS:
        raise InvalidArgument(f"{argument} has {len(names)} entries. Use at most {MAX_EXCLUSIONS}.")
    return tuple(_check_length(f"An entry of {argument}", name) for name in names)
