"""JSON with comments, edited in place: whatever does not change keeps its very characters."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any, NoReturn

from chatd.agents.install import lines

# White space and comments. What it has taken it never gives back, which would take for ever.
GAP = re.compile(r"(?:\s+|//[^\r\n]*|/\*.*?\*/)*+", re.DOTALL)
# Comments that end the line, and so belong to what stands before them.
REST_OF_LINE = re.compile(r"(?>[ \t]+|//[^\r\n]*|/\*[^\r\n]*?\*/)*+(?=[\r\n])|")
CLOSERS = {"{": "}", "[": "]"}

Keys = tuple[str | int, ...]


@dataclass
class Node:
    value: Any
    start: int
    end: int
    children: "list[Node]" = field(default_factory=list)
    # In its parent: its key or index, where that key begins, and where its comma is.
    key: str | int = 0
    lead: int = 0
    comma: int | None = None


def loads(text: str) -> Any:
    """Raises ValueError."""
    return _find(_with_a_value(text), ()).value


def rewrite(text: str, value: Any) -> str:
    """Change only the members and items in which the text differs from `value`."""
    return _change(_with_a_value(text), (), loads(text), value)


def _with_a_value(text: str) -> str:
    """A file that is empty, or only comments, holds no settings."""
    if not GAP.fullmatch(text):
        return text
    newline = lines.newline(text)
    return text + newline * (lines.start(text, len(text)) < len(text)) + "{}" + newline


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


STRICT = json.JSONDecoder(parse_constant=_refuse)


def _find(text: str, keys: Keys) -> Node:
    node = _parse(text, _skip(text, 0))
    if (end := _skip(text, node.end)) < len(text):
        raise json.JSONDecodeError("Extra data", text, end)
    for key in keys:
        # Of two members with one name, the last counts.
        node = _parse(text, {child.key: child for child in node.children}[key].start)
    return node


def _skip(text: str, position: int, pattern: re.Pattern[str] = GAP) -> int:
    match = pattern.match(text, position)
    assert match
    return match.end()


def _whole(text: str, start: int) -> Node:
    """Without children, and so at the speed that a ~/.claude.json of megabytes needs."""
    value, end = STRICT.raw_decode(text, start)
    return Node(value, start, end)


def _child(text: str, start: int) -> Node:
    with suppress(json.JSONDecodeError):
        return _whole(text, start)
    return _parse(text, start)


def _parse(text: str, start: int) -> Node:
    if not (closer := CLOSERS.get(text[start : start + 1])):
        return _whole(text, start)
    children: list[Node] = []
    position = _skip(text, start + 1)
    while not text.startswith(closer, position):
        if children and children[-1].comma is None:
            raise json.JSONDecodeError("Expecting ',' delimiter", text, position)
        lead, key = position, len(children)
        if closer == "}":
            name = _parse(text, position)
            key, position = name.value, _skip(text, name.end)
            if not isinstance(name.value, str) or not text.startswith(":", position):
                raise json.JSONDecodeError("Expecting a name and ':'", text, lead)
            position = _skip(text, position + 1)
        child = _child(text, position)
        child.key, child.lead, position = key, lead, _skip(text, child.end)
        if text.startswith(",", position):
            child.comma, position = position, _skip(text, position + 1)
        children.append(child)
    value = {c.key: c.value for c in children} if closer == "}" else [c.value for c in children]
    return Node(value, start, position + 1, children)


def _change(text: str, keys: Keys, old: Any, new: Any) -> str:
    """It walks the two values once, so it ends whatever the edits make of the text."""
    if old == new and isinstance(old, bool) == isinstance(new, bool):
        return text
    if isinstance(old, dict) and isinstance(new, dict):
        return _change_members(text, keys, old, new)
    if isinstance(old, list) and isinstance(new, list):
        return _change_items(text, keys, old, new)
    node = _find(text, keys)
    return text[: node.start] + _spell(text, new, lines.indent(text, node.start)) + text[node.end :]


def _change_members(text: str, keys: Keys, old: dict[str, Any], new: dict[str, Any]) -> str:
    for key, value in new.items():
        if key in old:
            text = _change(text, (*keys, key), old[key], value)
        else:
            parent = _find(text, keys)
            text = _insert(text, parent, len(parent.children), f"{_dumps(key)}: ", value)
    if gone := old.keys() - new.keys():
        for index, child in reversed(list(enumerate(_find(text, keys).children))):
            if child.key in gone:
                text = _remove(text, _find(text, keys), index)
    return text


def _change_items(text: str, keys: Keys, old: list[Any], new: list[Any]) -> str:
    before, after = ([json.dumps(item, sort_keys=True) for item in items] for items in (old, new))
    stretches = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    # From the end, so that the indexes still to come stay right.
    for _, start, end, new_start, new_end in reversed(stretches):
        items = new[new_start:new_end]
        for index in reversed(range(start + len(items), end)):
            text = _remove(text, _find(text, keys), index)
        for index, item in enumerate(items, start):
            if index < end:
                text = _change(text, (*keys, index), old[index], item)
            else:
                text = _insert(text, _find(text, keys), index, "", item)
    return text


def _insert(text: str, parent: Node, index: int, label: str, value: Any) -> str:
    """Laid out like its neighbour, and after the comments on that one's line."""
    newline, outer = lines.newline(text), lines.indent(text, parent.start)
    if not parent.children:
        inner, end = outer + _unit(text), _skip(text, parent.start + 1, REST_OF_LINE)
        entry = newline + inner + label + _spell(text, value, inner)
        on_one_line = lines.start(text, parent.end) <= parent.start
        return text[:end] + entry + (newline + outer) * on_one_line + text[end:]
    neighbour = parent.children[max(index - 1, 0)]
    inner = lines.indent(text, neighbour.lead)
    has_own_line = lines.start(text, neighbour.lead) + len(inner) == neighbour.lead
    if has_own_line:
        entry = newline + inner + label + _spell(text, value, inner)
    else:
        entry = " " + label + _dumps(value)
    if (mark := neighbour.comma if index else parent.start) is None:
        mark, text = neighbour.end, f"{text[: neighbour.end]},{text[neighbour.end :]}"
    else:
        entry += ","
    end = _skip(text, mark + 1, REST_OF_LINE) if has_own_line else mark + 1
    return text[:end] + entry + text[end:]


def _remove(text: str, parent: Node, index: int) -> str:
    """The reverse of `_insert`. Comments around the child stay."""
    child = parent.children[index]
    # The comma or the bracket before it.
    mark = parent.children[index - 1].comma if index else parent.start
    assert mark is not None
    gap, after = text[mark + 1 : child.lead], text[child.end :]
    if child.comma is not None:
        after = text[child.end : child.comma] + text[child.comma + 1 :]
    if len(parent.children) == 1 and not gap.strip() and after.lstrip()[0] in "}]":
        return text[: mark + 1] + after.lstrip()
    shorter = re.sub(rf"(?:{lines.END}[ \t]*| )\Z", "", gap, count=1)
    # What follows on the child's line must not slip into a comment on the line above.
    ends_in_comment = GAP.fullmatch(f"{shorter}x")
    if not ends_in_comment or after.lstrip(" \t")[0] in "\r\n":
        gap = shorter
    loses_comma = index and child.comma is None
    return text[: mark if loses_comma else mark + 1] + gap + after


def _spell(text: str, value: Any, indent: str) -> str:
    return _dumps(value, _unit(text)).replace("\n", lines.newline(text) + indent)


def _dumps(value: Any, unit: str | None = None) -> str:
    """Python reads a number that is too large as Infinity, which JSON has no word for."""
    spelled = json.dumps(value, indent=unit, ensure_ascii=False)
    return re.sub(r'("(?:\\.|[^"\\])*")|Infinity', lambda match: match[1] or "1e999", spelled)


def _unit(text: str) -> str:
    """One level of the file's own indentation."""
    return match[1] if (match := re.search(r'[\r\n]([ \t]+)"', text)) else "  "
