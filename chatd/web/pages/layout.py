"""Finds the parts of a body that depend on their layout, such as a tool's output or a diff.

Markdown would misquote those in endless ways, so they are drawn exactly as written.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from markdown_it.rules_core import StateCore
from markdown_it.token import Token

# What prose does not have.
LAID_OUT = re.compile(
    r"""
    \t | ^[ ]+\S                                  # indentation
    | [^\s.?!][ ]{2}\S | \S[ ]{3,}+\S             # columns
    | ^(?:[-+]\S | [+<$][ ] | @@ | >> | <<)       # a sign in the margin
    | ^(?=.*[-^~=+|_*\#]{2})[^\w\n]++$ | ^\^$     # a line that only rules off or points
    """,
    re.MULTILINE | re.VERBOSE,
)
# A sign before an indented line, which a list would not keep.
SIGNED = re.compile(r"^(?:\+ |- {3,}\S)", re.MULTILINE)
# These keep their layout by themselves.
APART = ("fence", "table_open")


@dataclass
class Passage:
    """Blocks with no blank line between them."""

    start: int
    end: int
    tokens: list[Token]


def keep_layout(state: StateCore) -> None:
    """A rule for the parser, between its blocks and their text. One line has no layout."""
    lines = state.src.split("\n")
    passages = _passages(state.tokens, lines)
    tokens: list[Token] = []
    for is_laid_out, group in groupby(passages, lambda each: _is_laid_out(each, lines)):
        run = list(group)
        if is_laid_out and run[-1].end - run[0].start > 1:
            text = "\n".join(lines[run[0].start : run[-1].end])
            tokens.append(Token("code_block", "code", 0, content=text, block=True))
        else:
            tokens += [token for passage in run for token in passage.tokens]
    state.tokens[:] = tokens


def _passages(tokens: Sequence[Token], lines: Sequence[str]) -> list[Passage]:
    passages: list[Passage] = []
    for token in tokens:
        if token.map and not token.level:
            start, end = token.map
            # A list takes in the blank lines after it.
            while end - 1 > start and not lines[end - 1].strip():
                end -= 1
            last = passages[-1] if passages else None
            if last and last.end == start and {token.type, last.tokens[0].type}.isdisjoint(APART):
                last.end = end
            else:
                passages.append(Passage(start, end, []))
        passages[-1].tokens.append(token)
    return passages


def _is_laid_out(passage: Passage, lines: Sequence[str]) -> bool:
    if passage.tokens[0].type in APART:
        return False
    is_signed = SIGNED.search("\n".join(lines[passage.start : passage.end]))
    return bool(is_signed) or any(map(LAID_OUT.search, _texts(passage.tokens, lines)))


def _texts(tokens: Sequence[Token], lines: Sequence[str]) -> Iterator[str]:
    """As they were written, but for the signs and the indentation of lists."""
    for token, before in zip(tokens, [None, *tokens], strict=False):
        if token.map and not token.level and not token.type.endswith("list_open"):
            yield "\n".join(lines[slice(*token.map)])
        elif before and before.type == "paragraph_open" and before.level:
            yield re.sub(r"(?m)^\s+", "", token.content)
