"""Whether two trees' changes to a file would conflict in a merge. Nothing here does I/O."""

from chatd.common.edits import Hunk, Lines


def collide(one: Lines, other: Lines) -> bool:
    """As in git, two hunks conflict if they touch, unless they are the same."""
    ours, theirs = lacking(other, one) or (), lacking(one, other) or ()
    return any(a.start <= b.end and b.start <= a.end for a in ours for b in theirs)


def lacking(one: Lines, other: Lines) -> list[Hunk] | None:
    """The other's hunks that `one` does not have. None if that is not known.

    After a squash merge or a cherry-pick it has them in a version that the other never had.
    """
    if not (ages := _newest_in_common(one, other)):
        return None
    ours, theirs = one[ages[0]].hunks or (), other[ages[1]].hunks
    same = {(hunk.start, hunk.end, hunk.digest) for hunk in ours}
    had = {digest for version in one[: ages[0] + 1] for digest in version.steps}
    return theirs and [
        hunk
        for hunk in theirs
        if (hunk.start, hunk.end, hunk.digest) not in same
        and had.isdisjoint([hunk.digest, hunk.step])
    ]


def _newest_in_common(one: Lines, other: Lines) -> tuple[int, int] | None:
    """Its place in each."""
    ages = {version.id: age for age, version in enumerate(other)}
    pairs = [(age, ages[version.id]) for age, version in enumerate(one) if version.id in ages]
    return min(pairs, key=lambda pair: (sum(pair), max(pair), one[pair[0]].id), default=None)
