"""Which messages a tool's result has given to the model."""

import re

# How a message begins in JSON. Inside a body the quotes would be escaped.
START = r'\{\s*"seq":\s*(\d{1,18}),\s*"topic":\s*"[^"]*",\s*"session_name"'
READER = re.compile(r"""\bchatd['"]?\s+(read|wait|tail|ask)\s(?=.*--session)""", re.DOTALL)
# Of a longer output, some clients show the model only a part.
LONGEST_OUTPUT = 10_000


def messages_in(result: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(START, result)))


def reader_in(arguments: object) -> str | None:
    """The chatd command that a tool was asked to run, if it prints messages."""
    found = READER.search(text_in(arguments))
    return found[1] if found else None


def printed_by(reader: str, response: object) -> tuple[int, ...]:
    """Those that the command printed whole, although the model may have piped it to `head`."""
    # Clients trim the output, and only `ask` prints nothing after its last message.
    end = "" if reader == "ask" else r"\n\n"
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
