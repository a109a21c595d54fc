"""Which stars and tildes in a body are markup. Underscores never are: they belong to names."""

import re

from markdown_it.rules_inline import StateInline, strikethrough
from markdown_it.rules_inline.state_inline import Delimiter

STARS = re.compile(r"\*+")
# As in src/*, **/x, *.py, "*", 2*3, *_test and test_*.
LITERAL = re.compile(
    r"""(?<=/)|\*+/|\*\.\w|(?<=(["']))\*+\1|(?<=\w)\*\w|\*[-_=]|(?<=[-_=])\*(?!\*)"""
)
# Markup stands at the edge of a word. Beyond ASCII that may be anywhere, since Chinese has no
# spaces, and Korean and Arabic join small words to the next.
OPENING = re.compile(r"""(?<![^\s(\["'~>:\-\x80-\U0010ffff])\*++[^\s)\]},;]""")
CLOSING = re.compile(r"(?<=[^\s(\[{])\*++(?![A-Za-z0-9_])|(?<=[:\x80-\U0010ffff])\*\*")
# Any other number of tildes, or a caret beside them, is how compilers underline.
UNDERLINE = re.compile(r"(?<=\^)~+|~+\^|~{3,}")


def stars(state: StateInline, silent: bool) -> bool:
    """Note what each star could do. The parser then pairs them, and leaves the rest as text."""
    if silent or not (run := STARS.match(state.src, state.pos, state.posMax)):
        return False
    literal, opens, closes = (
        bool(pattern.match(state.src, state.pos)) for pattern in (LITERAL, OPENING, CLOSING)
    )
    if literal or not (opens or closes):
        state.append_pending(run[0])
    else:
        for star in run[0]:
            state.push("text", "", 0).content = star
            place = len(state.tokens) - 1
            state.delimiters.append(Delimiter(ord(star), len(run[0]), place, -1, opens, closes))
    state.pos = run.end()
    return True


def tildes(state: StateInline, silent: bool) -> bool:
    if silent or not (underline := UNDERLINE.match(state.src, state.pos, state.posMax)):
        return strikethrough.tokenize(state, silent)
    state.append_pending(underline[0])
    state.pos = underline.end()
    return True
