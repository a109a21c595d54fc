"""Where the tables and keys of a TOML text stand. The text is known to be valid."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

import tomlkit

STRING = r""""(?:\\.|[^"\\])*"|'[^']*'"""
LONG_STRING = r'''"""(?:\\.|[^\\])*?"{3,5}|'{3}.*?'{3,5}'''
NAME = re.compile(rf"{STRING}|[\w-]+")
KEY = rf"(?:[ \t.]*(?:{NAME.pattern}))++[ \t]*"
HEADING = re.compile(rf"\[+({KEY})\]+")
ASSIGNMENT = re.compile(rf"({KEY})=[ \t]*")
# A space may stand between a date and its time.
SCALAR = re.compile(rf"{LONG_STRING}|{STRING}|[\w:.+-]+(?: \d[\w:.+-]*)?", re.DOTALL)
GAP = re.compile(r"(?:\s+|#[^\r\n]*)*+")
SEPARATOR = re.compile(f"{GAP.pattern},?{GAP.pattern}")

Keys = tuple[str, ...]


class Entry(NamedTuple):
    """A key with its value. Its `keys` lead to it from the top of the file."""

    keys: Keys
    start: int
    value_start: int
    end: int


@dataclass
class Table:
    """The top of the file, what stands under a heading, or an inline table."""

    keys: Keys
    # Where its heading or its opening brace is.
    start: int
    heading_end: int = 0
    is_inline: bool = False
    entries: list[Entry] = field(default_factory=list)

    def last_line(self) -> tuple[int, int]:
        """Where its last entry starts and ends, or its heading if it has none."""
        if self.entries:
            return self.entries[-1].start, self.entries[-1].end
        return self.start, self.heading_end


def tables(text: str) -> list[Table]:
    found = [table := Table((), 0)]
    position = match(GAP, text, 0).end()
    while position < len(text):
        if heading := HEADING.match(text, position):
            found.append(table := Table(_keys(heading[1]), *heading.span()))
            position = heading.end()
        else:
            position = _read_entry(text, position, table, found)
        position = match(GAP, text, position).end()
    return found


def match(pattern: re.Pattern[str], text: str, position: int) -> re.Match[str]:
    if not (found := pattern.match(text, position)):
        raise ValueError(f"{text[position : position + 20]!r} is not TOML")
    return found


def _keys(key: str) -> Keys:
    names = NAME.findall(key)
    return tuple(tomlkit.value(name).unwrap() if name[0] in "\"'" else name for name in names)


def _read_entry(text: str, start: int, table: Table, found: list[Table]) -> int:
    assignment = match(ASSIGNMENT, text, start)
    keys = table.keys + _keys(assignment[1])
    end = _read_value(text, assignment.end(), keys, found)
    table.entries.append(Entry(keys, start, assignment.end(), end))
    return end


def _read_value(text: str, start: int, keys: Keys, found: list[Table]) -> int:
    """Return where it ends. A list is only ever replaced whole, so its tables are not noted."""
    if not text.startswith(("[", "{"), start):
        return match(SCALAR, text, start).end()
    table = Table(keys, start, is_inline=True) if text[start] == "{" else None
    if table:
        found.append(table)
    position = start + 1
    while not text.startswith(("]", "}"), position := match(SEPARATOR, text, position).end()):
        if table:
            position = _read_entry(text, position, table, found)
        else:
            position = _read_value(text, position, keys, [])
    return position + 1
