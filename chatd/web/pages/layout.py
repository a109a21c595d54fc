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
    \t | [ ](?<=\S[ ])[ ]{2,}+\S         # columns
    | ^(?:
        [ ]++\S                          # indentation
        | [+<$][ ] | @@ | >> | <<        # a sign in the margin
        | (?=.*\^)[\^~ ]++$              # a line that only points
        | [\d,]++[acd][\d,]++$           # where a plain diff is
    )
    """,
    re.MULTILINE | re.VERBOSE,
)
# What prose may have once: a narrow gap, a start such as `+1`, and a line that only rules off.
SUSPECT = re.compile(
    r"[^\s.?!][ ]{2}\S | ^(?:[-+]\S | (?=.*[-~=+|_*\#]{2})[^\w\n]++$)", re.MULTILINE | re.VERBOSE
)
# A sign before an indented line, which a list would not keep.
SIGNED = re.compile(r"^(?:\+ |- {3,}\S)", re.MULTILINE)
HUNK = re.compile(r"@@ -\d+(?:,(\d{1,6}))? \+\d+(?:,(\d{1,6}))? @@")
IN_DIFF = re.compile(r"[-+ ]|@@|$")
# These keep their layout by themselves.
APART = ("fence", "table_open")


@dataclass
class Passage:
    """Blocks with no blank line between them, or all those of a diff."""

    start: int
    end: int
    tokens: list[Token]
    is_diff: bool = False
    # The old and new lines that its last hunk still lacks, going by that hunk's head.
    to_come: tuple[int, int] = (0, 0)

    def extend(self, end: int, lines: Sequence[str]) -> None:
        old, new = self.to_come
        for line in lines[self.end : end]:
            if head := HUNK.match(line):
                old, new = int(head[1] or 1), int(head[2] or 1)
            else:
                old, new = old - (line[:1] != "+"), new - (line[:1] != "-")
        self.end, self.to_come = end, (old, new)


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
            own = lines[start:end]
            if not (passages and _goes_on(passages[-1], token, start, own)):
                passages.append(Passage(start, start, []))
            passages[-1].extend(end, lines)
            passages[-1].is_diff |= token.type != "fence" and any(each[:2] == "@@" for each in own)
        passages[-1].tokens.append(token)
    return passages


def _goes_on(passage: Passage, block: Token, start: int, lines: Sequence[str]) -> bool:
    if passage.is_diff and all(IN_DIFF.match(line) for line in lines):
        return passage.end == start or lines[0].startswith("@@") or passage.to_come != (0, 0)
    return passage.end == start and {block.type, passage.tokens[0].type}.isdisjoint(APART)


def _is_laid_out(passage: Passage, lines: Sequence[str]) -> bool:
    if passage.tokens[0].type in APART:
        return False
    if SIGNED.search("\n".join(lines[passage.start : passage.end])):
        return True
    text = "\n".join(_texts(passage.tokens, lines))
    return bool(LAID_OUT.search(text)) or len(SUSPECT.findall(text)) > 1


def _texts(tokens: Sequence[Token], lines: Sequence[str]) -> Iterator[str]:
    """As they were written, but for the signs and the indentation of lists."""
    for token, before in zip(tokens, [None, *tokens], strict=False):
        if token.map and not token.level and not token.type.endswith("list_open"):
            yield "\n".join(lines[slice(*token.map)])
        elif before and before.type == "paragraph_open" and before.level:
            yield re.sub(r"(?m)^\s+", "", token.content)
