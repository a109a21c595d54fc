"""TOML, edited in place: whatever does not change keeps its very characters.

tomlkit only reads it, and spells values. In its own edits, a comment above a table belongs to the
table before, and is deleted with that one.
"""

import re
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from chatd.agents.install import lines
from chatd.agents.install.toml_layout import GAP, Keys, Table, match, tables
from chatd.common.formats import Json

# A receipt is JSON, which has no dates, and nan does not equal itself. So each of these is read as
# its spelling behind this mark, which no string in TOML can hold.
VERBATIM = "\ud800"
REST_OF_LINE = re.compile(r"[^\r\n]*")


def loads(text: str) -> Json:
    """Raises ValueError."""
    if "\r" in (text := text.replace("\r\n", "\n")):
        raise ValueError("a line ends with CR alone, where TOML needs LF or CRLF")
    try:
        content: Json = _plain(tomlkit.parse(text).unwrap())
    except TOMLKitError as error:
        raise ValueError(str(error)) from None
    return content


def rewrite(text: str, value: Json) -> str:
    """Change only the keys in which the text differs from `value`."""
    return _change(text, (), loads(text), value)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, str | int | float) and value == value:
        return value
    return VERBATIM + tomlkit.item(value).as_string()


def _change(text: str, keys: Keys, old: Json, new: Json) -> str:
    # New keys come first, while the old ones still show where and how the table is written.
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            text = _change(text, (*keys, key), old[key], value)
        elif key not in old or _spell(value) != _spell(old[key]):
            text = _put(text, (*keys, key), value)
    for key in old:
        if key not in new:
            text = _remove(text, (*keys, key))
    return text


def _put(text: str, keys: Keys, value: Any) -> str:
    for entry in (entry for table in tables(text) for entry in table.entries):
        if entry.keys == keys:
            return text[: entry.value_start] + _spell(value) + text[entry.end :]
    text = _remove(text, keys)
    above = (table for table in tables(text) if _is_under(keys, table.keys))
    table = max(above, key=lambda table: len(table.keys))
    assignment = f"{_name(keys[len(table.keys) :])} = {_spell(value)}"
    if table.is_inline:
        end = table.entries[-1].end if table.entries else table.start + 1
        return text[:end] + ", " * bool(table.entries) + assignment + text[end:]
    # A table that is written with dotted keys may not get a heading as well.
    if dotted := [e for e in table.entries if _is_under(e.keys, keys[: len(table.keys) + 1])]:
        return _add_line(text, dotted[-1].start, dotted[-1].end, assignment)
    if isinstance(value, dict):
        if not (value and all(isinstance(item, dict) for item in value.values())):
            text = _add_heading(text, keys)
        return _change(text, keys, {}, value)
    if table.keys != keys[:-1]:
        return _put(_add_heading(text, keys[:-1]), keys, value)
    if table.entries or table.keys:
        return _add_line(text, *table.last_line(), assignment)
    return assignment + lines.newline(text) + text


def _add_line(text: str, start: int, end: int, line: str) -> str:
    """Below what stands from `start` to `end`, and indented like it."""
    end = match(REST_OF_LINE, text, end).end()
    return text[:end] + lines.newline(text) + lines.indent(text, start) + line + text[end:]


def _add_heading(text: str, keys: Keys) -> str:
    """After the last of the tables that are most like it, or else at the end."""
    heading, newline, end = f"[{_name(keys)}]", lines.newline(text), len(lines.without_end(text))
    headed = [table for table in tables(text) if not table.is_inline]
    for depth in range(1, len(keys)):
        for table in headed:
            if _is_under(table.keys, keys[:depth]):
                end = match(REST_OF_LINE, text, table.last_line()[1]).end()
    return text[:end] + newline * 2 + heading + text[end:] if text else heading + newline


def _remove(text: str, keys: Keys) -> str:
    """Only its headings and keys go. Comments between and beside them stay."""
    doomed = []
    for table in tables(text):
        if table.is_inline:
            if _is_under(keys[:-1], table.keys):
                for index, entry in enumerate(table.entries):
                    if _is_under(entry.keys, keys):
                        return _remove(_remove_member(text, table, index), keys)
            continue
        if _is_under(table.keys, keys):
            doomed.append((table.start, table.heading_end, True))
        doomed += [(e.start, e.end, False) for e in table.entries if _is_under(e.keys, keys)]
    for start, end, is_heading in reversed(doomed):
        text = _remove_line(text, start, end, is_heading)
    return text


def _remove_line(text: str, start: int, end: int, is_heading: bool) -> str:
    """The reverse of `_add_line` and of `_add_heading`."""
    rest = match(REST_OF_LINE, text, end)
    if comment := rest[0].lstrip():
        return text[:start] + comment + text[rest.end() :]
    before, after = text[: lines.start(text, start)], text[rest.end() :]
    if not before:
        return after.removeprefix("\r").removeprefix("\n")
    before = lines.without_end(before)
    return (lines.without_end(before) if is_heading else before) + after


def _remove_member(text: str, table: Table, index: int) -> str:
    """It takes the comma before it along, or the first takes the one after it."""
    entry = table.entries[index]
    comma = match(GAP, text, table.entries[max(index - 1, 0)].end).end()
    if index:
        return text[:comma] + text[comma + 1 : entry.start].rstrip(" ") + text[entry.end :]
    if text[comma] == ",":
        return text[: entry.start] + text[entry.end : comma] + text[comma + 1 :].lstrip(" ")
    return text[: entry.start] + text[entry.end :]


def _is_under(keys: Keys, parent: Keys) -> bool:
    return keys[: len(parent)] == parent


def _name(keys: Keys) -> str:
    return ".".join(tomlkit.key(key).as_string() for key in keys)


def _spell(value: Any) -> str:
    if isinstance(value, dict):
        members = ", ".join(f"{_name((key,))} = {_spell(item)}" for key, item in value.items())
        return f"{{ {members} }}" if members else "{}"
    if isinstance(value, list):
        return f"[{', '.join(map(_spell, value))}]"
    if isinstance(value, str) and value.startswith(VERBATIM):
        return value.removeprefix(VERBATIM)
    return str(tomlkit.item(value).as_string())
