"""Which name a session gets. Nothing here does I/O."""

import itertools
from collections.abc import Iterator, Sequence
from enum import StrEnum
from pathlib import PurePosixPath
from typing import NamedTuple

from chatd.chat.names import MAX_NAME_LENGTH, is_reserved
from chatd.common.names import EVERYONE, LONGEST_PLAIN_NAME, name_key, plain

# A number may replace the end of a long name, but never this much of it.
PREFIX_LENGTH = 80


class Source(StrEnum):
    """Where the name that a session asks for comes from."""

    # Its user gave it this name.
    CHOSEN = "chosen"
    # Its user gave this name to the session that started it.
    INHERITED = "inherited"
    # Its agent passed this name to a tool.
    PASSED = "passed"
    # It had this name, which matters only if the server has no record of it.
    REMEMBERED = "remembered"


class Place(NamedTuple):
    machine: str
    folder: str


class Asker(NamedTuple):
    holder: str
    # None for a hook that follows a name alone.
    place: Place | None
    # Empty for its folder's.
    name: str
    source: Source


class Use(NamedTuple):
    """A name that someone has. Without a holder, that is a wait or a watcher."""

    name: str
    holder: str | None
    place: Place | None
    is_kept: bool
    is_live: bool


def prefixes(asker: Asker, own: str | None) -> list[str]:
    """How the key of every name that `choose` may consider begins."""
    names = [asker.name, own, *(_folder_names(asker.place) if asker.place else ())]
    return [name_key(name[:PREFIX_LENGTH]) for name in names if name]


def choose(asker: Asker, own: str | None, uses: Sequence[Use]) -> str:
    """`own` is the name that the session had when it last joined."""
    others = [use for use in uses if use.holder != asker.holder]
    here = {name_key(use.name) for use in uses if use.place and use.place == asker.place}
    live = {name_key(use.name) for use in others if use.holder and use.is_live}
    taken = live | {name_key(use.name) for use in uses if use.is_kept} - here
    # A wait or a watcher may be this very session's, unless the name is new to it.
    busy = taken | {name_key(use.name) for use in others if use.is_live} - here

    def candidates() -> Iterator[tuple[str, set[str]]]:
        """The names in order of preference, each with the keys that rule it out."""
        if not asker.place:
            if asker.source is Source.CHOSEN:
                yield asker.name, set()
            if own and (len(others) < len(uses) or name_key(own) == name_key(asker.name)):
                yield own, taken
            yield from ((name, busy) for name in numbered(asker.name))
            return
        if asker.source in (Source.CHOSEN, Source.PASSED):
            yield asker.name, live if asker.source is Source.CHOSEN else taken
        if former := own or (asker.source is Source.REMEMBERED and asker.name):
            yield former, taken
        if asker.source in (Source.CHOSEN, Source.INHERITED):
            yield from ((name, busy) for name in itertools.islice(numbered(asker.name), 1, None))
        short, long = _folder_names(asker.place)
        kept = [use.name for use in uses if use.is_kept and use.place == asker.place]
        for name in sorted(kept, key=lambda name: (len(name), name)):
            if _is_numbered(name, short) or _is_numbered(name, long):
                yield name, live
        has_short = name_key(short) in here or here.isdisjoint([name_key(long)])
        base = short if has_short and name_key(short) not in busy - here else long
        yield from ((name, busy) for name in numbered(base))

    return next(
        name
        for name, ruled_out in candidates()
        if name_key(name) not in (EVERYONE, *ruled_out) and not is_reserved(name)
    )


def numbered(name: str) -> Iterator[str]:
    """shop, shop-2, shop-3…"""
    yield name
    for number in itertools.count(2):
        yield f"{name[: MAX_NAME_LENGTH - len(f'-{number}')]}-{number}"


def _is_numbered(name: str, base: str) -> bool:
    stem, _, number = name_key(name).rpartition("-")
    return name_key(base) in (name_key(name), number.isdecimal() and stem)


def _folder_names(place: Place) -> tuple[str, str]:
    """`api` and `blog-api` for ~/blog/api."""
    folder = PurePosixPath(place.folder)
    name = plain(folder.name) or "agent"
    parent = plain(folder.parent.name)[: max(0, LONGEST_PLAIN_NAME - len(f"-{name}"))]
    return name, plain(f"{parent} {name}")
