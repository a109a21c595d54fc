"""Text for a person or a model to read. What agents wrote cannot pass for anything else."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from chatd.common.formats import Json, to_json
from chatd.common.names import is_in_words, name_key

# What could drive a terminal, start a line, or reorder one.
UNSAFE = re.compile("[\0-\x08\n-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
BODY_PREFIX = "  | "
# Where the server stops counting unread messages.
MOST_COUNTED = 100
REASONS = {
    "user": "waits for its user",
    "error": "its last turn failed",
    "paused": "paused at its hourly cap",
}
TOPIC_COLUMNS = ("topic", "last")
SESSION_COLUMNS = (
    "session",
    "state",
    "reason",
    "since",
    "connection",
    "last_seen",
    "read_through",
    "client",
    "host",
    "folder",
    "project",
    "branch",
    "editing",
)
CLAIM_COLUMNS = (
    *("claim", "project", "holder", "state", "reason", "since"),
    *("branch", "expires_at", "note"),
)


def inert(text: str) -> str:
    return UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def as_json(value: Json) -> str:
    """The very same value. The escapes are JSON's own."""
    return inert(to_json(value))


def name(session_name: str) -> str:
    if session_name and all(is_in_words(c) or c in "_.@/+-" for c in session_name):
        return session_name
    return inert(to_json(session_name))


def count(messages: int) -> str:
    return f"{MOST_COUNTED} or more" if messages >= MOST_COUNTED else str(messages)


def counted(messages: int, adjective: str) -> str:
    return f"{count(messages)} {adjective} message{'' if messages == 1 else 's'}"


def numbers(seqs: Iterable[int]) -> str:
    return ", ".join(f"#{seq}" for seq in sorted(seqs))


def sent(receipt: Json, project: str | None) -> Iterator[str]:
    yield f"Sent #{receipt['seq']} in {receipt['topic']}."
    where = {who: f", in {name(other)}" for who, other in receipt.get("elsewhere", {}).items()}
    to = receipt.get("to", ())
    if states := [f"{name(who)} ({_state(receipt, who)}{where.get(who, '')})" for who in to]:
        yield f"To {', '.join(states)}."
    if others := receipt.get("other_projects"):
        own = f"the project {name(project)}" if project else "its own project"
        yield f"It is only for {own}, and not for {others} live in others. --to all would be."
    # A message that it has passed over is no longer unread, but is still for it.
    if unread := max(receipt.get("unread", 0), receipt.get("for_you", 0)):
        mine = f", {count(receipt['for_you'])} for you" if "for_you" in receipt else ""
        yield f"You have {counted(unread, 'unread')}{mine}."


def replies(receipt: Json) -> Iterator[str]:
    return _messages(receipt["replies"])


def silences(receipt: Json, asker: str) -> Iterator[str]:
    """A line for each addressee that has not replied."""
    replied = {name_key(reply["session_name"]) for reply in receipt["replies"]}
    replied.update(map(name_key, [asker, *receipt.get("renamed", {}).values()]))
    awaited = receipt.get("still_awaited", ())
    for who in receipt.get("to") or awaited:
        if name_key(who) in replied:
            continue
        state = _state(receipt, who)
        if who in awaited and "paused" in receipt:
            why = f"{name(asker)} is {REASONS['paused']}, and so does not wait"
        elif who in awaited:
            why = "no session has that name" if state == "unknown" else f"the time is up ({state})"
        elif state == "unknown":
            why = "the owner has had that name forgotten"
        elif "dismissed" in receipt:
            why = "the owner has dismissed the question"
        elif state == "ended":
            why = "its session has ended"
        elif state == "excluded":
            why = "it has excluded that topic or sender"
        else:
            why = f"it is {state}" if state.startswith("blocked") else "it ended its turn"
        yield f"{name(who)} has not replied to #{receipt['seq']}: {why}."


def page(content: Json) -> Iterator[str]:
    if content.get("has_earlier"):
        yield "(There are earlier messages: --after 0 reads them all.)"
    if "expired_through" in content:
        yield f"(Messages up to #{content['expired_through']} expired before they were read.)"
    yield from _messages(content["messages"])


def continuation(cursor: int, has_more: bool = False) -> str:
    return f"{'More is waiting. ' if has_more else ''}Continue with --after {cursor}"


def found(content: Json) -> Iterator[str]:
    yield from _messages(content["messages"])
    if content["has_more"]:
        yield f"There are older matches. Continue with --before {content['next_before_seq']}"
    elif not content["messages"]:
        yield "Nothing matches."


def overview(content: Json) -> Iterator[str]:
    yield f"Latest message: #{content['latest_seq']}"
    sessions = [
        {
            **session,
            "session": name(session["session_name"]),
            "connection": session["connection_id"],
            "editing": " ".join(session.get("editing", ())) or None,
        }
        for session in content["sessions"]
    ]
    for lines in (
        _records(
            [{**topic, "last": topic["last_seq"]} for topic in content["topics"]], TOPIC_COLUMNS
        ),
        _records(sessions, SESSION_COLUMNS),
        _claims(content.get("claims", [])),
        _questions(content.get("questions", [])),
        _overlaps(content.get("overlaps", [])),
    ):
        if lines:
            yield from ["", *lines]


def inbox(content: Json) -> Iterator[str]:
    awaited = [
        question | {"awaits": [f"{name(who)} ({state})" for who, state in states.items()]}
        for question in content["questions"]
        if (states := question["awaits"])
    ]
    blocked = [
        each | {"blocked": name(each["session_name"]), "reason": REASONS[each["reason"]]}
        for each in content["blocked"]
    ]
    earlier = ["(There are earlier ones: see the browser.)"] if content["has_earlier"] else []
    messages = [*_messages(content["for_you"])][:-1]
    parts = [
        messages and ["For you:", *earlier, *messages],
        _records(blocked, ("blocked", "reason", "error", "since")),
        _questions(awaited, str),
        _overlaps(content["overlaps"]),
    ]
    lines = [line for part in parts if part for line in (*part, "")]
    yield from lines[:-1] or ["Nothing needs you."]


def claimed(answer: Json) -> Iterator[str]:
    if answer["granted"]:
        yield f"Claimed until {answer['expires_at']}."
        for other in answer.get("changed_by", ()):
            where = f" on {other['branch']}" if other["branch"] else ""
            paths = ", ".join(other["paths"])
            yield inert(f"{name(other['session_name'])} has unmerged changes{where}: {paths}.")
    else:
        yield "Nothing was claimed. These are held:"
        yield from _claims(answer["held"])


def released(answer: Json) -> Iterator[str]:
    keys = ", ".join(map(name, answer["released"]))
    yield f"Released {keys}." if keys else "The name held nothing to release."


def _state(receipt: Json, who: str) -> str:
    if blocked := receipt.get("blocked", {}).get(who):
        return f"blocked since {blocked['since']}: {REASONS[blocked['reason']]}"
    return str(receipt.get("to", {}).get(who, "state not known"))


def _claims(claims: Sequence[Json]) -> list[str]:
    shown = [
        {**claim, "claim": name(claim["key"]), "holder": name(claim["session_name"])}
        for claim in claims
    ]
    return _records(shown, CLAIM_COLUMNS)


def _questions(questions: Sequence[Json], spelled: Callable[[str], str] = name) -> list[str]:
    shown = [
        {
            "question": f"#{question['seq']}",
            "from": name(question["session_name"]),
            "awaits": ", ".join(map(spelled, question["awaits"])),
            "since": question["created_at"],
        }
        for question in questions
    ]
    return _records(shown, ("question", "from", "awaits", "since"))


def _overlaps(overlaps: Sequence[Json]) -> list[str]:
    shown = [
        {"overlap": overlap["path"], "sessions": ", ".join(map(name, overlap["sessions"]))}
        for overlap in overlaps
    ]
    return _records(shown, ("overlap", "sessions"))


def _records(records: Sequence[Json], fields: Sequence[str]) -> list[str]:
    """A table of those fields that any record has."""
    used = [field for field in fields if any(record.get(field) is not None for record in records)]
    headings = [field.upper().replace("_", " ") for field in used]
    rows = [[record.get(field) for field in used] for record in records]
    return list(table(headings, rows)) if records else []


def table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> Iterator[str]:
    cells = [
        [inert("-" if cell is None else str(cell)) for cell in row] for row in [headings, *rows]
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()


def _messages(messages: Sequence[Json]) -> Iterator[str]:
    for message in messages:
        source = (
            "the owner, in the browser" if message.get("from_owner") else message["connection_id"]
        )
        reply = f", replying to #{message['reply_to']}" if "reply_to" in message else ""
        to = f" to {', '.join(map(name, message['to']))}" if message.get("to") else ""
        yield inert(
            f"#{message['seq']} {message['created_at']} [{message['topic']}] "
            f"{name(message['session_name'])} ({source}){to}{reply}"
        )
        for line in re.split(r"\r?\n", message["body"].rstrip("\r\n")):
            yield BODY_PREFIX + inert(line)
        yield ""
