"""The lines of a settings file, whichever way they end."""

import re

END = r"(?:\r\n|\r(?!\n)|\n)"


def newline(text: str) -> str:
    """What ends the first line also ends the lines that chatd adds."""
    return match[0] if (match := re.search(END, text)) else "\n"


def start(text: str, position: int) -> int:
    """Where the line that holds this position begins."""
    return max(text.rfind("\r", 0, position), text.rfind("\n", 0, position)) + 1


def indent(text: str, position: int) -> str:
    line = text[start(text, position) : position]
    return line[: len(line) - len(line.lstrip(" \t"))]
