"""Which Markdown a body is read as: the common kind, less what would misquote an agent."""

import re
from collections.abc import Callable

from markdown_it import MarkdownIt, rules_block, rules_inline
from markdown_it.parser_block import RuleFuncBlockType
from markdown_it.renderer import RendererProtocol
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

from chatd.web.pages import emphasis, layout, links

# Each of these would hide something that was written: a link's definition, `&amp;`, the brackets
# of `<a@b.c>`, a line of `=`, the spaces that start a line, and the `>` of a diff or of pytest.
LEFT_OUT = ["image", "reference", "entity", "autolink", "lheading", "newline", "blockquote"]
# Where an inline rule may apply. The rest is passed over in one step, which keeps a log cheap.
INLINE_MARKUP = re.compile(
    rf"(?=[*`\\~h\[])(?:[*`\\]|~~|https?://|{links.LABELLED.pattern})", re.IGNORECASE
)
BACKSLASH = re.compile(r"\\(?:[\\`~\[\]]|\*(?!\*))?")

# How a line must start to begin each kind of block, and what it is more likely to be otherwise.
BLOCK_STARTS = {
    # A compiler's `~~~^^^`.
    "fence": (rules_block.fence, r"`|~++ *+\w*+ *$"),
    # The stars of a crontab.
    "hr": (rules_block.hr, r"\S+ *$"),
    # The same, or a sign or a number by itself, such as the answer "8080.".
    "list": (rules_block.list_block, r"(?!\* +\*(?!\S))\S+\s+\S"),
}
# A body may make a token for each character, and this many more, for a short but dense table.
SPARE_TOKENS = 1000


class TooSparse(Exception):
    """A table's short rows are filled up with empty cells, which can take seconds."""


class Dialect(MarkdownIt):
    def __init__(self, renderer: Callable[[MarkdownIt], RendererProtocol]) -> None:
        super().__init__("js-default", {"maxNesting": 20}, renderer_cls=renderer)
        self.disable(LEFT_OUT)
        self.inline.ruler.at("text", _skip_to_markup)
        self.inline.ruler.at("escape", _keep_backslash)
        self.inline.ruler.at("emphasis", emphasis.stars)
        self.inline.ruler.at("strikethrough", emphasis.tildes)
        self.inline.ruler.at("link", links.labelled)
        self.inline.ruler.before("link", "bare_link", links.bare)

        # A rule's `alt` lists the blocks that it may end. A table asks those that end a quote.
        blocks = self.block.ruler
        for name, (rule, start) in BLOCK_STARTS.items():
            ends = ["paragraph", "blockquote", *(["list"] if name != "list" else [])]
            blocks.at(name, _only_at(re.compile(start), rule), {"alt": ends})
        blocks.before("paragraph", "sparse_table", _refuse_sparse_table, {"alt": ["blockquote"]})
        self.core.ruler.after("block", "layout", layout.keep_layout)

    def validateLink(self, url: str) -> bool:
        return bool(links.OUTWARD.match(url))

    def normalizeLink(self, url: str) -> str:
        """A token holds an address as it was written. The renderer encodes it."""
        return url


def _skip_to_markup(state: StateInline, silent: bool) -> bool:
    if silent:
        # The parser is looking for the end of a link's label, and must stop at each bracket.
        return rules_inline.text(state, silent)
    markup = INLINE_MARKUP.search(state.src, state.pos, state.posMax)
    text = state.src[state.pos : markup.start() if markup else state.posMax]
    state.append_pending(text)
    state.pos += len(text)
    return bool(text)


def _keep_backslash(state: StateInline, silent: bool) -> bool:
    """It keeps the next character from being markup, but stays, as in a path or a pattern."""
    if not (escape := BACKSLASH.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.append_pending(escape[0])
    state.pos = escape.end()
    return True


def _only_at(start: re.Pattern[str], rule: RuleFuncBlockType) -> RuleFuncBlockType:
    def guarded(state: StateBlock, line: int, end: int, silent: bool) -> bool:
        first = state.bMarks[line] + state.tShift[line]
        fits = start.match(state.src, first, state.eMarks[line])
        return bool(fits) and rule(state, line, end, silent)

    return guarded


def _refuse_sparse_table(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    if state.parentType == "table" and len(state.tokens) > len(state.src) + SPARE_TOKENS:
        raise TooSparse
    return False
