"""Draws a body's Markdown, with no raw HTML, nothing that is fetched, and links only outward."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from markdown_it.common.normalize_url import normalizeLink
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markdown_it.utils import EnvType, OptionsDict
from markupsafe import Markup, escape

from chatd.web.pages import links
from chatd.web.pages.dialect import Dialect, TooSparse
from chatd.web.pages.hits import mark

# Beyond ASCII each letter or symbol counts alone, since a link may end within a run of them.
WORD = re.compile(r"[A-Za-z0-9]+|[^\x00-\x7f\s]")
# What fits into a list's usual margin.
LIST_DIGITS = 3
# A cell of up to this many characters stays on one line.
SHORT_CELL = 20
# A list shows the sign that it was written with, which may be a change's or a number's.
SIGNS = {"-": "minus", "+": "plus", "*": "star", ".": "point", ")": "bracket"}
# How a terminal is told a colour, or where to put its cursor.
TERMINAL_CODES = re.compile(r"\x1b(?:\[[0-?]*[@-~]|\(B)")


class Renderer(RendererHTML):
    """Each method draws the kind of token that it is named after. `env` holds a search's words."""

    def text(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        return str(mark(tokens[idx].content, env["words"]))

    def code_inline(
        self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType
    ) -> str:
        return f'<code dir="ltr">{self.text(tokens, idx, options, env)}</code>'

    def fence(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        code = self.code_inline(tokens, idx, options, env)
        return f'<pre dir="ltr" title="{escape(_language(tokens[idx]))}">{code}</pre>'

    code_block = fence

    def renderToken(
        self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType
    ) -> str:
        """Every other kind."""
        token = tokens[idx]
        # A line's spaces are kept by the style of its paragraph, so an item needs one too.
        token.hidden = False
        if token.type.startswith("heading"):
            # Not the page's own headings, for a screen reader either.
            token.tag = "p"
        if token.nesting > 0:
            _set_attributes(token, tokens[idx + 1])
        # Far more often a script's comment than a title.
        sign = "# " if (token.type, token.markup) == ("heading_open", "#") else ""
        return super().renderToken(tokens, idx, options, env) + sign


def _language(fence: Token) -> str:
    return fence.info.strip().partition(" ")[0]


def _set_attributes(token: Token, content: Token) -> None:
    if token.block and not token.level:
        token.attrs["dir"] = "auto"
    match token.type:
        case "link_open":
            url = normalizeLink(str(token.attrs["href"]))
            token.attrs |= {"href": url, "title": url, "target": "_blank", "rel": "noreferrer"}
        case "heading_open":
            token.attrs["class"] = "heading"
        case "bullet_list_open" | "ordered_list_open":
            token.attrs["class"] = SIGNS[token.markup]
        case "list_item_open" if token.info:
            # The number as written, since an answer to points 2 and 5 is not one to 2 and 3.
            token.attrs["value"] = token.info
            if len(token.info) > LIST_DIGITS:
                token.attrs["class"] = "wide"
        case "th_open" | "td_open":
            if style := token.attrs.pop("style", None):
                # A column's alignment. The content security policy allows no inline style.
                token.attrs["class"] = str(style).removeprefix("text-align:")
            if len(content.content) > SHORT_CELL:
                token.attrJoin("class", "long")


_parser = Dialect(Renderer)


def draw(body: str, words: Sequence[str] = ()) -> Markup:
    """Markdown drops some text, such as a row's surplus cells. Such a body is shown as it is."""
    body = TERMINAL_CODES.sub("", body)
    with suppress(TooSparse):
        tokens = _parser.parse(body)
        if _holds_every_word(" ".join(_shown(tokens)), body):
            return Markup(_parser.renderer.render(tokens, _parser.options, {"words": words}))
    return Markup("<pre><code>{}</code></pre>").format(mark(body, words))


def _shown(tokens: Sequence[Token]) -> Iterator[str]:
    """What the owner can read of them, on the page or on hover."""
    for token in tokens:
        match token.type:
            case "inline":
                yield from _shown(token.children or ())
            case "link_open" if token.markup != links.BARE:
                # The parser has decoded any `&amp;` in it.
                yield str(token.attrs["href"]).replace("&", "&amp;")
            case "list_item_open":
                yield token.info
            case "fence":
                yield from (_language(token), token.content)
            case _:
                yield token.content


def _holds_every_word(shown: str, body: str) -> bool:
    # A log is mostly drawn in one piece, and then there is no need to count.
    return body.strip() in shown or _words(body) <= _words(shown)


def _words(text: str) -> Counter[str]:
    """A link may also begin in the middle of one, as after the `\\n` of a JSON string."""
    return Counter(WORD.findall(text.replace("http", " http")))
