"""Picks what is chatd's from a backup. An earlier release saved other programs' objects too."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from chatd.db import dump_tools, migrate, ownership
from chatd.errors import CommandError

# Of `pg_restore --list --verbose`.
ENTRY = re.compile(r"(?m)^(\d+); \d+ \d+ (.+)$(?:\n;\tdepends on:(.+))?")
MIGRATIONS = re.compile(r"(?m)^[\d; ]+ TABLE (?!DATA )(.+) _yoyo_migration (.+)$")
# What is no object of its own, but belongs to those that it depends on.
PART = re.compile(
    r"(TABLE DATA|SEQUENCE SET|SEQUENCE OWNED BY|(FK |CHECK )?CONSTRAINT|DEFAULT|INDEX|TRIGGER"
    r"|RULE|POLICY|ROW SECURITY) "
)
SCHEMAS_AND_SPACES = re.compile(r'(?:\w+|"[^"]*")\.| ')


@dataclass(frozen=True)
class Contents:
    schema: str
    names: frozenset[str]
    # The ids of the entries to restore, in order, as `--use-list` takes them.
    selection: str


def read(pg_restore: Path, source: Path, failure: str) -> Contents:
    listing = dump_tools.run([pg_restore, "--list", "--verbose", "--", source], failure)
    if not (found := MIGRATIONS.search(listing)):
        raise CommandError(f"{failure}: it is not a backup of chatd")
    schema, owner = found.groups()
    only_migrations = ["--data-only", f"--schema={schema}", "--table=_yoyo_migration"]
    rows = dump_tools.run([pg_restore, *only_migrations, "--file=-", "--", source], failure)
    names = ownership.names_after([each for each in migrate.known() if each in rows])
    return Contents(schema, names, "".join(_select(listing, schema, owner, names)))


def _select(listing: str, schema: str, owner: str, names: Collection[str]) -> Iterator[str]:
    entries = ENTRY.findall(listing)
    named = _named(entries, schema, owner, names)
    schemas = {number for number, text, _ in entries if text.startswith("SCHEMA ")}
    ours: set[str] = set()
    for number, text, depends_on in entries:
        wholes = set(depends_on.split()) - schemas
        # A trigger needs its table and its function, and another's function may not be listed.
        enough = 2 if text.startswith("TRIGGER ") else 1
        if number in named or (PART.match(text) and len(wholes) >= enough and wholes <= ours):
            ours.add(number)
            yield f"{number}\n"


def _named(
    entries: Iterable[tuple[str, ...]], schema: str, owner: str, names: Collection[str]
) -> set[str]:
    """Nothing is quoted, so `accounts old chatd` could be either table. The usual owner's wins."""
    entry = re.compile(
        rf"(?:TABLE|VIEW|SEQUENCE|TYPE|FUNCTION) {re.escape(schema)} (\w+(?:\(.*\))?) (.+)"
    )
    numbers: dict[str, str] = {}
    for number, text, _ in entries:
        if found := entry.fullmatch(text):
            name = SCHEMAS_AND_SPACES.sub("", found[1])
            if name in names and (found[2] == owner or name not in numbers):
                numbers[name] = number
    return set(numbers.values())
