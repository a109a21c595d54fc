"""Which name a session gets. Nothing here does I/O."""

import random
from collections.abc import Iterator, Mapping
from enum import StrEnum
from itertools import chain, count
from pathlib import PurePosixPath
from typing import NamedTuple

from chatd.chat.names import MAX_NAME_LENGTH, is_reserved
from chatd.common.names import EVERYONE, LONGEST_PLAIN_NAME, is_form_of, name_key, plain

# More names than a folder has usually had, besides those of its running sessions.
FEW = 12


class Source(StrEnum):
    """Where the name that a session asks for comes from."""

    # Its user gave it this name.
    CHOSEN = "chosen"
    # Its user gave this name to the session that started it.
    INHERITED = "inherited"
    # Its agent passed this name to a tool.
    PASSED = "passed"
    # It had this name. After a restore, the server may know it by an earlier one.
    REMEMBERED = "remembered"


class Place(NamedTuple):
    machine: str
    folder: str


class Use(NamedTuple):
    """Who has a name. Without a holder, no session has had it."""

    name: str
    holder: str | None
    place: Place | None
    client: str | None
    # That session is running.
    is_live: bool
    is_kept: bool
    has_claims: bool
    # A wait or a watcher is open for it.
    is_followed: bool


class Asker(NamedTuple):
    holder: str
    place: Place
    client: str | None
    # Empty for its folder's.
    name: str
    source: Source
    # The name that it had when it last joined.
    own: str | None = None

    def can_take(self, use: Use) -> bool:
        """As a name that its user has chosen."""
        is_special = name_key(use.name) == EVERYONE or is_reserved(use.name)
        return not is_special and (use.holder == self.holder or not use.is_live)

    def can_have(self, use: Use) -> bool:
        """As a name that it knows, under which a wait or a watcher may be its own."""
        is_elsewhere = use.is_kept and use.place not in (None, self.place)
        is_claimed = use.has_claims and self.is_another_clients(use)
        return self.can_take(use) and not (is_elsewhere or is_claimed)

    def can_get(self, use: Use) -> bool:
        """As a name that is new to it."""
        return self.can_have(use) and (use.place == self.place or not use.is_followed)

    def can_get_instead(self, use: Use) -> bool:
        """In place of its folder's name. No other client's messages come with it."""
        return self.can_get(use) and not (use.is_kept and self.is_another_clients(use))

    def is_another_clients(self, use: Use) -> bool:
        return bool(use.client and self.client) and use.client != self.client


def considered(asker: Asker) -> list[str]:
    """The names whose uses `choose` needs, besides those that were given in the place."""
    return [name for name in (asker.name, asker.own, *_folder_forms(asker)) if name]


def choose(asker: Asker, uses: Mapping[str, Use]) -> tuple[str, bool]:
    """Return a name, and whether it is taken and so needs a number. `uses` is by key."""

    def use(name: str) -> Use:
        return uses[name_key(name)]

    name, own, source = asker.name, asker.own, asker.source
    if source is Source.CHOSEN:
        if own and is_form_of(own, name) and asker.can_have(use(own)):
            return own, False
        if asker.can_take(use(name)):
            return name, False
    for known in (name if source in (Source.PASSED, Source.REMEMBERED) else None, own):
        if known and asker.can_have(use(known)):
            return known, False
    if name and source in (Source.CHOSEN, Source.INHERITED):
        return name, True

    forms = short, long, *_ = _folder_forms(asker)
    for had in sorted(uses.values(), key=lambda use: (len(use.name), use.name)):
        is_its_own = had.is_kept and had.place == asker.place and asker.can_get_instead(had)
        if is_its_own and any(is_form_of(had.name, form) for form in forms):
            return had.name, False
    is_short = asker.can_get(use(short)) and use(long).place != asker.place
    folders = short if is_short or use(short).place == asker.place else long
    if asker.can_get(use(folders)):
        return folders, False
    clients = _with_client(folders, asker)
    if asker.is_another_clients(use(folders)) and asker.can_get_instead(use(clients)):
        return clients, False
    return folders, True


def numbered(name: str, running: int = 0) -> Iterator[str]:
    """shop-2, shop-3… and then numbers at random, so that no crowd of old names slows a join."""
    at_random = (random.randrange(100_000, 1_000_000) for _ in count())
    for number in chain(range(2, 2 + FEW + running), at_random):
        yield f"{name[: MAX_NAME_LENGTH - len(f'-{number}')]}-{number}"


def _folder_forms(asker: Asker) -> list[str]:
    """`api`, `blog-api`, `api-codex` and `blog-api-codex`, for Codex in ~/blog/api."""
    folder = PurePosixPath(asker.place.folder)
    short = plain(folder.name) or "agent"
    parent = plain(folder.parent.name)[: max(0, LONGEST_PLAIN_NAME - len(f"-{short}"))]
    long = plain(f"{parent} {short}")
    return [short, long, _with_client(short, asker), _with_client(long, asker)]


def _with_client(name: str, asker: Asker) -> str:
    """A client goes by the first word of its title, which is its command too."""
    client = plain((asker.client or "").partition(" ")[0]).lower()
    return plain(f"{name[: max(1, LONGEST_PLAIN_NAME - len(f'-{client}'))]} {client}")
