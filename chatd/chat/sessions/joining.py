"""Finds a name for a session: its folder's, for a hook, or a random one, for an agent."""

import itertools
import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

from chatd.chat.access import Access
from chatd.chat.arguments import Arguments
from chatd.chat.names import EVERYONE, MAX_NAME_LENGTH, is_reserved, name_key, required_session_name
from chatd.chat.snapshot import STEP_MESSAGES
from chatd.chat.waiting.listeners import MAX_DETAIL_LENGTH
from chatd.config import MAX_SECONDS
from chatd.errors import InvalidArgument

JOIN_ARGUMENTS = ("session_name", "holder", "exact", "age_seconds")
# Time for a slow client to start the hook that listens.
RESERVATION_SECONDS = 30

QUALITIES = (
    "amber bold brisk calm clear coral crisp deft eager fair fleet frank glad hazel ivory jade "
    "keen lively lucid mellow merry noble olive plucky quiet rapid ruby sage silver steady tidy"
)
ANIMALS = (
    "badger beaver bison crane dingo dolphin egret falcon ferret finch gecko heron ibis koala lark "
    "lemur lynx marten moose newt orca otter owl panda puffin quail raven seal stoat tapir wren yak"
)


@dataclass(frozen=True)
class Joiner:
    wanted: str
    # A random id that tells this session from others.
    holder: str
    exact: bool
    # How long the session has tried to join. What came meanwhile is not older than it.
    age_seconds: float

    @classmethod
    def parse(cls, values: Mapping[str, object]) -> Self:
        arguments = Arguments(values, JOIN_ARGUMENTS)
        holder, exact = arguments.line("holder", MAX_DETAIL_LENGTH), arguments.flag("exact")
        if not holder:
            raise InvalidArgument("holder is required. Pass a random id, the same for one session.")
        # A folder may well be called "owner". It then gets a number, like any name that is taken.
        wanted = None if exact else (arguments.line("session_name", MAX_NAME_LENGTH) or "").strip()
        age_seconds = min(arguments.number("age_seconds") or 0, MAX_SECONDS)
        return cls(wanted or required_session_name(arguments), holder, exact, age_seconds)


async def join(access: Access, joiner: Joiner) -> str:
    """Reserve the first of shop, shop-2, shop-3… that no other live session has."""
    if joiner.exact:
        await _reserve(access, joiner.wanted, joiner.holder)
        return joiner.wanted
    rows = await access.fetch(
        """
        SELECT name_key, session_name, holder FROM live_attendance WHERE account_id = $1
        UNION SELECT name_key, session_name, holder FROM reservations
        WHERE account_id = $1 AND expires_at > now()
        """
    )
    if own := next((row["session_name"] for row in rows if row["holder"] == joiner.holder), None):
        return str(own)
    taken = {EVERYONE, *(row["name_key"] for row in rows)}
    free = (n for n in _numbered(joiner.wanted) if name_key(n) not in taken and not is_reserved(n))
    while not await _reserve(access, name := next(free), joiner.holder):
        pass
    return name


async def as_it_began(access: Access, joiner: Joiner) -> Access:
    """The chat as it stood when the session began."""
    [(latest_seq,)] = await access.fetch(
        f"""
        SELECT least($2, min(seq) - 1) FROM (
            SELECT seq, created_at FROM messages WHERE account_id = $1
            ORDER BY seq DESC LIMIT {STEP_MESSAGES}
        ) AS newest WHERE created_at > now() - make_interval(secs => $3)
        """,
        access.latest_seq,
        joiner.age_seconds,
    )
    return replace(access, latest_seq=latest_seq)


async def free_name(access: Access) -> str:
    """A short, random, readable name that nobody has."""
    chosen = f"{random.choice(QUALITIES.split())}-{random.choice(ANIMALS.split())}"
    rows = await access.fetch(
        """
        SELECT name_key FROM (
            SELECT account_id, name_key FROM readers
            UNION ALL SELECT account_id, name_key FROM attendance
            UNION ALL SELECT account_id, name_key FROM reservations
        ) AS known WHERE account_id = $1 AND name_key >= $2 AND name_key < $2 || '.'
        """,
        chosen,
    )
    taken = {row["name_key"] for row in rows}
    return next(name for name in _numbered(chosen) if name not in taken)


def _numbered(name: str) -> Iterator[str]:
    yield name
    for number in itertools.count(2):
        yield f"{name[: MAX_NAME_LENGTH - len(f'-{number}')]}-{number}"


async def _reserve(access: Access, name: str, holder: str) -> bool:
    """The primary key decides between sessions that join at once."""
    rows = await access.fetch(
        """
        INSERT INTO reservations AS old VALUES ($1, $2, $3, $4, now() + make_interval(secs => $5))
        ON CONFLICT (account_id, name_key) DO UPDATE SET
            session_name = $3, holder = $4, expires_at = excluded.expires_at
        WHERE old.expires_at <= now() OR old.holder = $4
        RETURNING true
        """,
        name_key(name),
        name,
        holder,
        RESERVATION_SECONDS,
    )
    return bool(rows)
