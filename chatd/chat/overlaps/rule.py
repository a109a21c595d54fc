"""Whether two trees' changes to a file would conflict in a merge. Nothing here does I/O."""

from chatd.common.edits import Hunk, Lines, Version


def collide(one: Lines, other: Lines) -> bool:
    """As in git, two hunks conflict if they touch, unless they are the same."""
    ours, theirs = lacking(other, one) or (), lacking(one, other) or ()
    return any(a.start <= b.end and b.start <= a.end for a in ours for b in theirs)


def lacking(one: Lines, other: Lines) -> list[Hunk] | None:
    """The other's hunks that `one` does not have. None if that is not known.

    After a squash merge or a cherry-pick it has them in a version that the other never had.
    """
    if not (common := _newest_in_common(one, other)) or common[1].hunks is None:
        return None
    same, had = {hunk[:3] for hunk in common[0].hunks or ()}, set(one.had)
    return [
        hunk
        for hunk in common[1].hunks
        if hunk[:3] not in same and had.isdisjoint([hunk.digest, hunk.step])
    ]


def _newest_in_common(one: Lines, other: Lines) -> tuple[Version, Version] | None:
    ages = {version.id: age for age, version in enumerate(other.versions)}
    pairs = [(age, ages[each.id]) for age, each in enumerate(one.versions) if each.id in ages]
    if not pairs:
        return None
    ours, theirs = min(pairs, key=lambda p: (sum(p), max(p), one.versions[p[0]].id))
    return one.versions[ours], other.versions[theirs]
