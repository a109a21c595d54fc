"""Marks a search's words in a text. Nothing here does I/O."""

import re
from collections.abc import Sequence
from itertools import pairwise

from markupsafe import Markup, escape

from chatd.common.names import fold

# A letter with the accents that follow it, which folding may join into one character.
LETTER = re.compile(r".[\u0300-\u036f]*", re.DOTALL)


def mark(text: str, words: Sequence[str]) -> Markup:
    """Escape the text, and put `<mark>` around the words, which are folded as search folds them."""
    folded = fold(text) if words else ""
    if not any(word in folded for word in words):
        return escape(text)
    letters: Sequence[str] = text
    source: Sequence[int] = range(len(text))
    if not text.isascii():
        # Folding can change the length, as from ß to ss, so note where each character came from.
        letters = LETTER.findall(text)
        pieces = [fold(letter) for letter in letters]
        source = [number for number, piece in enumerate(pieces) for _ in piece]
        folded = "".join(pieces)
    hit = {
        number
        for word in words
        for found in re.finditer(re.escape(word), folded)
        for number in source[found.start() : found.end()]
    }
    edges = [0, *sorted(hit ^ {number + 1 for number in hit}), len(letters)]
    runs = [escape("".join(letters[start:end])) for start, end in pairwise(edges)]
    # Text and hits take turns, beginning with text.
    return Markup("".join(f"<mark>{run}</mark>" if n % 2 else run for n, run in enumerate(runs)))
