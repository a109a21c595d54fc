"""How the user wrote what chatd's edits replace, so that it comes back to the byte.

Taking an edit back gives the old values in chatd's plain spelling. That loses the layout and the
comments of a server that was replaced, or the space inside brackets that were empty.
"""

from difflib import SequenceMatcher

# Pairs of some lines as chatd would write them back, and as the user wrote them.
Spellings = list[tuple[str, str]]


def between(plain: str, theirs: str) -> Spellings:
    if plain == theirs:
        return []
    old, new = plain.splitlines(keepends=True), theirs.splitlines(keepends=True)
    context = 1
    while True:
        spellings = [
            ("".join(old[group[0][1] : group[-1][2]]), "".join(new[group[0][3] : group[-1][4]]))
            for group in SequenceMatcher(None, old, new).get_grouped_opcodes(context)
        ]
        # Each takes only as many lines around it as it needs to be found again.
        if context > len(old) or apply(plain, spellings) == theirs:
            return spellings
        context *= 2


def apply(text: str, spellings: Spellings) -> str:
    for plain, theirs in spellings:
        if text.count(plain) == 1:
            text = text.replace(plain, theirs)
    return text
