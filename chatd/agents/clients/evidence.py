"""What a client's reports show: which messages a result has given the model, and what failed."""

import re

# How a message begins in JSON. Inside a body the quotes would be escaped.
START = r'\{\s*"seq":\s*(\d{1,18}),\s*"topic":\s*"[^"]*",\s*"session_name"'
READER = re.compile(r"""\bchatd['"]?\s+(read|wait|tail|ask)\s(.*--session.*)""", re.DOTALL)
# What the output is piped to, if it is. These few leave the lines that they pass as they are.
PIPE = re.compile(r"(?<!\|)\|(?!\|)\s*(\S*)")
KEEP_LINES = {"cat", "head", "tail", "tee"}
# After these, nothing shows where a message was cut: the output goes to a file, or another
# command's follows what `head` has left of it.
HIDES_CUT = re.compile(r"(?<!\s2)(?<!-)>(?!&)|\|\s*head\b.*(;|&&|\n)\s*\S")
# Of a longer output, some clients show the model only a part.
LONGEST_OUTPUT = 10_000


def messages_in(result: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(START, result)))


def seq_of_receipt(result: str) -> int:
    found = re.search(r'"seq":\s*(\d{1,18})', result)
    return int(found[1]) if found else 0


def is_error(result: str) -> bool:
    """A client may put words of its own before the result."""
    return result.partition('{"')[2].startswith('error":')


def kind_of(error: object) -> str:
    """A client's word for an error, without its message, which may quote anything."""
    if isinstance(error, dict):
        error = error.get("type") or error.get("name") or next(iter(error), "")
    return error if isinstance(error, str) and re.fullmatch(r"[\w.-]{1,100}", error) else ""


def reader_in(command: object) -> str | None:
    """The chatd command in a line for a shell, if it prints messages."""
    found = READER.search(text_in(command))
    return found[1] if found else None


def printed_by(command: object, response: object) -> tuple[int, ...]:
    """The messages that such a line has printed whole."""
    reader = READER.search(text_in(command))
    if not reader or HIDES_CUT.search(reader[2]):
        return ()
    if not KEEP_LINES.issuperset(filters := PIPE.findall(reader[2])):
        return ()
    # Without a filter it is whole, even if the client has trimmed the blank line at its end.
    end = r"\n\n" if filters else ""
    as_text = rf"(?m)^(?!  \| ).*?#(\d{{1,18}}) [\dT:-]+Z \[.*(?:\n  \|.*)+{end}"
    as_json = rf'{START}.*?"body":"(?:[^"\\]|\\.)*"\}}'
    found = []
    for text in _texts_in(response):
        if len(text) <= LONGEST_OUTPUT:
            found += re.findall(as_text, text.replace("\r\n", "\n"))
            found += re.findall(as_json, re.sub(r"(?m)^  \|.*", "", text))
    return tuple(sorted(set(map(int, found))))


def text_in(response: object) -> str:
    return "\n".join(_texts_in(response))


def _texts_in(response: object) -> list[str]:
    """Each client wraps a tool's result in lists and objects of its own."""
    texts, unopened = [], [response]
    while unopened:
        if isinstance(part := unopened.pop(), str):
            texts.append(part)
        elif isinstance(part, dict | list):
            unopened += reversed(part.values() if isinstance(part, dict) else part)
    return texts
