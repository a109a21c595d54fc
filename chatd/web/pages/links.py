"""Which parts of a body are links."""

import re

from linkify_it import LinkifyIt
from markdown_it.rules_inline import StateInline, link

# A relative link would resolve under the sign-in's secret path.
OUTWARD = re.compile(r"https?://|mailto:", re.IGNORECASE)
# Not after a name, as in `handlers[i](…)`. Trying every bracket of a log would take seconds.
LABELLED = re.compile(
    rf"(?<![A-Za-z0-9_\])])\[((?:[^\[\]]|\[[^\[\]]*+\])++)\]\(\s*<?(?:{OUTWARD.pattern})",
    re.IGNORECASE,
)
# Scripts that put no space after an address, and emoji.
UNSPACED = "\u0e00-\u0eff\u2190-\u2bff\u2e80-\ua4cf\uac00-\ud7af\uff00-\uffef\U0001f000-\U0003ffff"
# As far as an address could reach, before markup, a string's end or such a script begins. The last
# counts only where it is a whole part of the path. The linkifier decides within this.
REACH = re.compile(
    rf"""https?://(?:
        [^\s`"'*~\\{UNSPACED}] | '(?=\w) | [*~](?![*~\s]|$) | (?<=[/=\#_-])[{UNSPACED}]+
    )*+""",
    re.IGNORECASE | re.VERBOSE,
)
# The `markup` of a link whose text is its address.
BARE = "bare"

_linkifier = LinkifyIt({"fuzzy_email": False, "url_auth": True}).add("ftp:").add("//")


def labelled(state: StateInline, silent: bool) -> bool:
    """An address in a label would hide the real one, so such a link is shown as written."""
    found = LABELLED.match(state.src, state.pos, state.posMax)
    return found is not None and not OUTWARD.search(found[1]) and link(state, silent)


def bare(state: StateInline, silent: bool) -> bool:
    """The parser's own rule would decode the address that it shows."""
    if silent or state.linkLevel or not (reach := REACH.match(state.src, state.pos, state.posMax)):
        return False
    text, done = reach[0], 0
    for found in _linkifier.match(text.rstrip(":")) or ():
        state.append_pending(text[done : found.index])
        opening = state.push("link_open", "a", 1)
        opening.attrs, opening.markup = {"href": found.raw, "dir": "ltr"}, BARE
        state.append_pending(found.raw)
        state.push("link_close", "a", -1)
        done = found.last_index
    if not done or len(OUTWARD.findall(text, done)) > 1:
        # Or what is left would be searched again from each address in it, in quadratic time.
        state.append_pending(text[done:])
        done = len(text)
    state.pos += done
    return True
