"""JSON with comments, edited in place: whatever does not change keeps its very characters."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

# White space and comments. What it has taken it never gives back, which would take for ever.
GAP = re.compile(r"(?:\s+|//[^\r\n]*|/\*.*?\*/)*+", re.DOTALL)
# A comment that ends the line, and so belongs to what stands before it.
REST_OF_LINE = re.compile(r"[ \t]*//[^\r\n]*|")
CLOSERS = {"{": "}", "[": "]"}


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
    """Raises json.JSONDecodeError."""
    return _root(text).value


def rewrite(text: str, value: Any) -> str:
    """Change the text, one member or item at a time, until it holds `value`."""
    while (root := _root(text)).value != value:
        text = _step(text, root, value)
    return text


def _root(text: str) -> Node:
    root = _parse(text, _skip(text, 0))
    if (end := _skip(text, root.end)) < len(text):
        raise json.JSONDecodeError("Extra data", text, end)
    return root


def _skip(text: str, position: int, pattern: re.Pattern[str] = GAP) -> int:
    match = pattern.match(text, position)
    assert match
    return match.end()


def _parse(text: str, start: int) -> Node:
    if not (closer := CLOSERS.get(text[start : start + 1])):
        value, end = json.JSONDecoder(parse_constant=str).raw_decode(text, start)
        return Node(value, start, end)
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
        child = _parse(text, position)
        child.key, child.lead, position = key, lead, _skip(text, child.end)
        if text.startswith(",", position):
            child.comma, position = position, _skip(text, position + 1)
        children.append(child)
    value = {c.key: c.value for c in children} if closer == "}" else [c.value for c in children]
    return Node(value, start, position + 1, children)


def _step(text: str, node: Node, wanted: Any) -> str:
    if isinstance(wanted, dict) and isinstance(node.value, dict):
        # Of two members with one name, the last counts.
        for child in {child.key: child for child in node.children}.values():
            if child.key not in wanted:
                return _remove(text, node, child)
            if child.value != wanted[child.key]:
                return _step(text, child, wanted[child.key])
        key = next(key for key in wanted if key not in node.value)
        return _append(text, node, f"{json.dumps(key)}: ", wanted[key])
    if isinstance(wanted, list) and isinstance(node.value, list):
        for index, child in enumerate(node.children):
            if child.value not in wanted[index : index + 1]:
                return _remove(text, node, child)
        return _append(text, node, "", wanted[len(node.children)])
    return text[: node.start] + _spell(text, wanted, _indent(text, node.start)) + text[node.end :]


def _append(text: str, parent: Node, label: str, value: Any) -> str:
    newline, outer = _newline(text), _indent(text, parent.start)
    on_one_line = "\n" not in text[parent.start : parent.end]
    if not parent.children:
        inner, inside = outer + _unit(text), parent.start + 1
        entry = newline + inner + label + _spell(text, value, inner)
        return text[:inside] + entry + (newline + outer) * on_one_line + text[inside:]
    last = parent.children[-1]
    inner = _indent(text, last.lead)
    if on_one_line:
        entry = " " + label + json.dumps(value, ensure_ascii=False)
    else:
        entry = newline + inner + label + _spell(text, value, inner)
    if last.comma is None:
        end = _skip(text, last.end, REST_OF_LINE)
        return f"{text[: last.end]},{text[last.end : end]}{entry}{text[end:]}"
    end = _skip(text, last.comma + 1, REST_OF_LINE)
    return f"{text[:end]}{entry},{text[end:]}"


def _remove(text: str, parent: Node, child: Node) -> str:
    """The reverse of `_append`. Comments around the child stay."""
    start = len(text[: child.lead].rstrip())
    after = text[child.end :]
    if child.comma is not None:
        after = text[child.end : child.comma] + text[child.comma + 1 :]
    # A line comment before the child needs its line's end.
    if "\n" in text[start : child.lead] and not re.match(r"[ \t]*\r?\n", after):
        start = child.lead
    before = text[:start]
    if child.comma is None and len(parent.children) > 1:
        comma = parent.children[-2].comma
        assert comma
        before = before[:comma] + before[comma + 1 :]
    if len(before.rstrip()) == parent.start + 1 and after.lstrip()[0] in "}]":
        return before.rstrip() + after.lstrip()
    return before + after


def _spell(text: str, value: Any, indent: str) -> str:
    spelled = json.dumps(value, indent=_unit(text), ensure_ascii=False)
    return spelled.replace("\n", _newline(text) + indent)


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _unit(text: str) -> str:
    """One level of the file's own indentation."""
    return match[1] if (match := re.search(r'\n([ \t]+)"', text)) else "  "


def _indent(text: str, position: int) -> str:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip(" \t"))]
