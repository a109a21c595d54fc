"""Which name a session gets. Nothing here does I/O."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from itertools import chain, count, islice, repeat
from pathlib import PurePosixPath
from typing import NamedTuple

from chatd.chat.names import MAX_NAME_LENGTH, is_reserved
from chatd.common.names import EVERYONE, LONGEST_PLAIN_NAME, is_form_of, name_key, plain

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
    place: Place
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


class Keys(NamedTuple):
    """The keys of the names that are in the way, by how much."""

    # Given to the asker's own place.
    here: set[str]
    # Another session has it now.
    live: set[str]
    # It is live, or another place keeps it.
    taken: set[str]
    # It is taken, or a wait or a watcher has it. Under a name that it knows, that may be its own.
    busy: set[str]


# A name, and the keys that rule it out.
Choice = tuple[str, set[str]]


def prefixes(asker: Asker, own: str | None) -> list[str]:
    """How the key of every name that `choose` may consider begins."""
    names = [asker.name, own, *_folder_names(asker.place)]
    return [name_key(name[:PREFIX_LENGTH]) for name in names if name]


def choose(asker: Asker, own: str | None, uses: Sequence[Use]) -> str:
    """`own` is the name that the session had when it last joined."""
    others = [use for use in uses if use.holder != asker.holder]
    here = {name_key(use.name) for use in uses if use.place and use.place == asker.place}
    live = {name_key(use.name) for use in others if use.holder and use.is_live}
    taken = live | {name_key(use.name) for use in uses if use.is_kept} - here
    busy = taken | {name_key(use.name) for use in others if use.is_live} - here
    keys = Keys(here, live, taken, busy)
    choices = chain(_asked_for(asker, own, keys), _of_folder(asker.place, uses, keys))
    return next(
        name
        for name, ruled_out in choices
        if name_key(name) not in ruled_out and name_key(name) != EVERYONE and not is_reserved(name)
    )


def _asked_for(asker: Asker, own: str | None, keys: Keys) -> Iterator[Choice]:
    if asker.source is Source.CHOSEN:
        if own and is_form_of(own, asker.name):
            yield own, keys.taken
        yield asker.name, keys.live
    if asker.source is Source.PASSED:
        yield asker.name, keys.taken
    if former := own or (asker.source is Source.REMEMBERED and asker.name):
        yield former, keys.taken
    if asker.source in (Source.CHOSEN, Source.INHERITED):
        yield from zip(islice(numbered(asker.name), 1, None), repeat(keys.busy))


def _of_folder(place: Place, uses: Sequence[Use], keys: Keys) -> Iterator[Choice]:
    """First a name that has something waiting here, and then the place's own form, numbered."""
    short, long = _folder_names(place)
    kept = [use.name for use in uses if use.is_kept and use.place == place]
    for name in sorted(kept, key=lambda name: (len(name), name)):
        if is_form_of(name, short) or is_form_of(name, long):
            yield name, keys.live
    is_free = name_key(short) not in keys.busy and name_key(long) not in keys.here
    base = short if is_free or name_key(short) in keys.here else long
    yield from zip(numbered(base), repeat(keys.busy))


def numbered(name: str) -> Iterator[str]:
    """shop, shop-2, shop-3…"""
    yield name
    for number in count(2):
        yield f"{name[: MAX_NAME_LENGTH - len(f'-{number}')]}-{number}"


def _folder_names(place: Place) -> tuple[str, str]:
    """`api` and `blog-api` for ~/blog/api."""
    folder = PurePosixPath(place.folder)
    name = plain(folder.name) or "agent"
    parent = plain(folder.parent.name)[: max(0, LONGEST_PLAIN_NAME - len(f"-{name}"))]
    return name, plain(f"{parent} {name}")
