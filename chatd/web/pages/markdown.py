"""Draws a body's Markdown, with no raw HTML, nothing that is fetched, and links only outward."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markdown_it.utils import EnvType, OptionsDict
from markupsafe import Markup, escape

from chatd.web.pages.dialect import Dialect, TooSparse
from chatd.web.pages.hits import mark

# Punctuation at its end belongs to the sentence.
BARE_ADDRESS = re.compile(r"(https?://[^\s<>]*[\w/=])")
WORD = re.compile(r"[^\W_]+")
# What fits into a list's usual margin.
LIST_DIGITS = 3
LINK = Markup('<a href="{0}" title="{0}" target="_blank" rel="noreferrer">')


class Renderer(RendererHTML):
    """Each method draws the kind of token that it is named after. `env` holds a search's words."""

    def text(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        text = tokens[idx].content
        parts = [text] if env["in_link"] else BARE_ADDRESS.split(text)
        drawn = [mark(part, env["words"]) for part in parts]
        for odd in range(1, len(parts), 2):
            drawn[odd] = LINK.format(parts[odd]) + drawn[odd] + Markup("</a>")
        return "".join(drawn)

    def code_inline(
        self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType
    ) -> str:
        return f"<code>{mark(tokens[idx].content, env['words'])}</code>"

    def fence(self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType) -> str:
        language = escape(tokens[idx].info.strip().partition(" ")[0])
        return f'<pre title="{language}">{self.code_inline(tokens, idx, options, env)}</pre>'

    code_block = fence

    def renderToken(
        self, tokens: Sequence[Token], idx: int, options: OptionsDict, env: EnvType
    ) -> str:
        """Every other kind."""
        token = tokens[idx]
        if token.tag == "a":
            env["in_link"] = token.type == "link_open"
            return str(LINK.format(token.attrs["href"])) if env["in_link"] else "</a>"
        if token.markup == "__":
            # Far more often part of __init__.py than bold.
            return "__"
        if token.type.startswith("heading"):
            # Not the page's own headings, for a screen reader either.
            token.tag, token.attrs = "p", {"class": "heading"} if token.nesting > 0 else {}
        if token.type == "list_item_open" and token.info:
            # The number as written, since an answer to points 2 and 5 is not one to 2 and 3.
            token.attrs["value"] = token.info
            if len(token.info) > LIST_DIGITS:
                token.attrs["class"] = "wide"
        if style := token.attrs.pop("style", None):
            # A column's alignment. The content security policy allows no inline style.
            token.attrs["class"] = str(style).removeprefix("text-align:")
        if token.tag == "p" and token.nesting > 0:
            token.attrs["dir"] = "auto"
        return super().renderToken(tokens, idx, options, env)


_parser = Dialect(Renderer)


def draw(body: str, words: Sequence[str] = ()) -> Markup:
    """Markdown drops some text, such as a row's surplus cells. Such a body is shown as it is."""
    with suppress(TooSparse):
        html = _parser.render(body, {"words": words, "in_link": False})
        if Counter(WORD.findall(body)) <= Counter(WORD.findall(re.sub("</?mark>", "", html))):
            return Markup(html)
    return Markup("<pre class='plain'>{}</pre>").format(mark(body, words))
