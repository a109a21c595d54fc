"""TOML, edited in place by tomlrt: whatever does not change keeps its very characters."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import tomlrt

from chatd.agents.install import lines
from chatd.common.formats import Json

# A receipt is JSON, which has no dates, and nan does not equal itself. So each of these is read as
# its spelling behind this mark, which no string in TOML can hold.
VERBATIM = "\ud800"


def loads(text: str) -> Json:
    """Raises ValueError."""
    try:
        content: Json = _plain(tomlrt.loads(text.replace("\r\n", "\n")).to_dict())
    except tomlrt.TOMLError as error:
        raise ValueError(str(error)) from None
    return content


def rewrite(text: str, value: Json) -> str:
    """Change only the keys in which the text differs from `value`.

    tomlrt deletes comments with their key, so those go to the end of the file.
    """
    document = tomlrt.loads(text)
    orphans = "".join(
        f"{lines.newline(text)}# {comment}" for comment in _change(document, loads(text), value)
    )
    edited = tomlrt.dumps(document)
    end = len(edited.rstrip("\r\n"))
    return edited[:end] + orphans + edited[end:]


def _change(table: Any, old: Json, new: Json) -> Iterator[str]:
    """Yields the comments of what it has removed."""
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            yield from _change(table[key], old[key], value)
        elif key not in old or repr(value) != repr(old[key]):
            table[key] = _rich(value, isinstance(table, tomlrt.Table) and table.is_inline)
    for key in [key for key in old if key not in new]:
        yield from filter(None, _comments(table, key))
        del table[key]


def _comments(table: Any, key: str) -> Iterator[str | None]:
    yield from (*table.leading_block.get(key, ()), table.comments.get(key))
    if isinstance(inner := table[key], tomlrt.Table):
        with suppress(tomlrt.TOMLError):
            yield from (*inner.header_leading_block, inner.header_comment)
        for each in inner:
            yield from _comments(inner, each)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, str | int | float) and value == value:
        return value
    return VERBATIM + tomlrt.dumps({"v": value}).removeprefix("v = ").strip()


def _rich(value: Any, is_inline: bool) -> Any:
    if isinstance(value, dict):
        members = {key: _rich(item, is_inline) for key, item in value.items()}
        return members if is_inline else tomlrt.Table.section(members)
    if isinstance(value, list):
        return [_rich(item, True) for item in value]
    if isinstance(value, str) and value.startswith(VERBATIM):
        return tomlrt.loads(f"v = {value.removeprefix(VERBATIM)}")["v"]
    return value
