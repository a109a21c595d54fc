"""Which Markdown a body is read as: the common kind, less what would misquote an agent."""

import re
from collections.abc import Callable

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererProtocol
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline

# A relative link would resolve under the sign-in's secret path.
OUTWARD = re.compile(r"https?://|mailto:", re.IGNORECASE)
# As in src/*, **/x, *.py and 2*3.
LITERAL_STARS = re.compile(r"(?<=/)\*+|\*+(?=/)|\*(?=\.\w)|(?<=\w)\*+(?=\w)", re.ASCII)
# A body may make a token for each character, and this many more, for a short but dense table.
SPARE_TOKENS = 1000


class TooSparse(Exception):
    """A table's short rows are filled up with empty cells, which can take seconds."""


class Dialect(MarkdownIt):
    def __init__(self, renderer: Callable[[MarkdownIt], RendererProtocol]) -> None:
        super().__init__("js-default", {"breaks": True, "maxNesting": 20}, renderer_cls=renderer)
        # A link reference's definition would not be shown.
        self.disable(["image", "reference"])
        self.inline.ruler.before("emphasis", "literal_stars", _keep_literal_stars)
        # Rules of this group are asked whether a line ends a quote or a table.
        for rule in (_end_quote, _refuse_sparse_table):
            self.block.ruler.before("paragraph", rule.__name__, rule, {"alt": ["blockquote"]})

    def validateLink(self, url: str) -> bool:
        return bool(OUTWARD.match(url))


def _keep_literal_stars(state: StateInline, silent: bool) -> bool:
    if not (stars := LITERAL_STARS.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.pending += stars[0]
    state.pos = stars.end()
    return True


def _end_quote(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """A line without `>` is its writer's own. Looking further for the end takes quadratic time."""
    return silent and state.parentType == "blockquote"


def _refuse_sparse_table(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    if state.parentType == "table" and len(state.tokens) > len(state.src) + SPARE_TOKENS:
        raise TooSparse
    return False
