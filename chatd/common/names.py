"""When two names are the same, and which are plain. The server and the hooks both need this."""

import re
import unicodedata

OWNER_NAME = "owner"
# In `to`, this means everyone.
EVERYONE = "all"
# Short enough to type, and too short to carry a sentence to a model.
LONGEST_PLAIN_NAME = 32
# Persian and the scripts of India spell with these two, which are neither letters nor marks.
JOINERS = "\u200c\u200d"


def fold(text: str) -> str:
    """Take the case out of text in any script. Turkish dotted and dotless i count as i."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFC", text.casefold().replace("i\u0307", "i").replace("ı", "i"))


def bare(name: str) -> str:
    """Without padding, or the @ by which people address a name."""
    return name.strip().removeprefix("@").lstrip()


def name_key(name: str) -> str:
    """Two names are the same if their keys are."""
    return bare(fold(name))


def is_form_of(name: str, base: str) -> bool:
    """Whether it is that name, perhaps with the number that a second session gets."""
    return name_key(base) in (name_key(name), name_key(without_number(name)))


def without_number(name: str) -> str:
    return re.sub(r"-[0-9]{1,6}\Z", "", name)


def is_in_words(character: str) -> bool:
    """Whether it is a letter, a mark or a digit, in any script."""
    return unicodedata.category(character)[0] in "LMN" or character in JOINERS


def plain(text: str) -> str:
    """The short, safe form of a folder's name or a title. It may be empty."""
    composed = unicodedata.normalize("NFC", text)
    words = "".join(c if is_in_words(c) or c in "._" else " " for c in composed).split()
    name = re.sub(r"^[-.]+|[-.]+$", "", "-".join(words)[:LONGEST_PLAIN_NAME])
    return f"{name}-agent" if name_key(name) in (OWNER_NAME, EVERYONE) else name
