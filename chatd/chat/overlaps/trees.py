"""Stores a keeper's report of its working tree, and finds whose work that meets.

An overlap is stored for each of its two sessions. Whether both are live, and whether each owns its
side, is left to the view `live_overlaps`, since that changes with no report.
"""

import re
from itertools import islice
from typing import NamedTuple, Self

from pydantic import TypeAdapter, ValidationError

from chatd.chat.access import Access
from chatd.chat.overlaps.rule import collide
from chatd.common.edits import MAX_FILES, MAX_HUNKS, MAX_PATH_LENGTH, MAX_VERSIONS, File, Tree
from chatd.common.formats import to_json
from chatd.common.names import name_key
from chatd.common.paths import safe_branch
from chatd.db.listener import CHANNEL
from chatd.db.pool import Connection
from chatd.errors import InvalidArgument

TREE, FILE = TypeAdapter(Tree), TypeAdapter(File)
MAX_PLACE_LENGTH = 200
COMMIT = re.compile("[0-9a-f]{7,16}")
# After two runs of a formatter, more would tell nobody anything new.
MAX_PER_PAIR = 25


class Meeting(NamedTuple):
    other: str
    path: str
    kind: str
    # The ids of both sides' files.
    contents: str
    # Whether a call of each session's wrote the file.
    is_written: bool
    is_written_by_other: bool

    @classmethod
    def of(cls, other: str, kind: str, mine: File, its: File) -> Self:
        contents = " ".join(sorted(file.lines[0].id for file in (mine, its) if file.lines))
        return cls(other, its.path, kind, contents, bool(mine.written_at), bool(its.written_at))


def parse(value: object) -> Tree:
    try:
        tree = TREE.validate_json(text := to_json(value))
    except ValidationError:
        tree = None
    if not tree or "\\u0000" in text.replace("\\\\", "") or not _is_within_limits(tree):
        raise InvalidArgument("tree is not as chatd's hooks send it. Run chatd connect.")
    commits = [commit for commit in tree.commits if COMMIT.fullmatch(commit)]
    return tree._replace(branch=tree.branch and safe_branch(tree.branch), commits=commits)


def _is_within_limits(tree: Tree) -> bool:
    histories = [file.lines for file in tree.files if file.lines]
    return (
        len(tree.place) <= MAX_PLACE_LENGTH
        and len({file.path for file in tree.files}) == len(tree.files) <= MAX_FILES
        and all(len(file.path) <= MAX_PATH_LENGTH for file in tree.files)
        and all(len(versions) <= MAX_VERSIONS + 1 for versions in histories)
        and all(len(each.hunks or ()) <= MAX_HUNKS for versions in histories for each in versions)
    )


async def store(
    access: Access, holder: str, revision: int, tree: Tree, tree_id: str | None
) -> None:
    """Reports take turns, so that the later of two sees the earlier."""
    own = access.caller.account_id, holder
    async with access.one_at_a_time() as connection:
        if (before := await _replace(connection, own, revision, tree, tree_id)) is None:
            return
        await _note_claims(connection, own, tree, before)
        await _note_meetings(connection, own, await _meetings(connection, own, tree))


async def end(access: Access, holder: str) -> None:
    """Its root and branch stay, for the claims that it leaves."""
    async with access.one_at_a_time() as connection:
        await connection.execute(
            """
            WITH ended AS (
                UPDATE trees
                SET place = NULL, paths = '{}', written = '{}', dirty = '{}', files = '{}'
                WHERE account_id = $1 AND holder = $2
            )
            DELETE FROM edit_overlaps
            WHERE account_id = $1 AND (holder = $2 OR other = $2 AND kind <> 'claim')
            """,
            *(access.caller.account_id, holder),
        )


async def note_told(access: Access, holder: str, ids: list[int]) -> None:
    async with access.one_at_a_time() as connection:
        await connection.execute(
            "UPDATE edit_overlaps SET is_told = true "
            "WHERE account_id = $1 AND holder = $2 AND id = ANY ($3)",
            *(access.caller.account_id, holder, ids),
        )


async def _replace(
    connection: Connection, own: tuple[int, str], revision: int, tree: Tree, tree_id: str | None
) -> int | None:
    """Return the time of the latest change before it. None if a later report came first."""
    files = [file for file in tree.files if not file.is_inherited]
    row = tree._asdict() | {
        "account_id": own[0],
        "holder": own[1],
        "tree_id": tree_id,
        "paths": [file.path for file in files],
        "written": [file.path for file in files if file.written_at],
        "dirty": [file.path for file in files if file.dirty_on],
        "files": {file.path: file for file in tree.files},
        "changed_at": max((file.changed_at for file in files), default=0),
    }
    columns = sorted(row.keys() - {"claimants", "changed_at"})
    before: int | None = await connection.fetchval(
        f"""
        INSERT INTO trees SELECT new.* FROM hooked_sessions AS own,
            json_populate_record(NULL::trees, $4) AS new
        WHERE own.account_id = $1 AND own.holder = $2 AND revision <= $3 AND state <> 'ended'
        ON CONFLICT (account_id, holder)
        DO UPDATE SET changed_at = greatest(trees.changed_at, excluded.changed_at),
            {", ".join(f"{column} = excluded.{column}" for column in columns)}
        RETURNING coalesce((SELECT changed_at FROM trees WHERE account_id = $1 AND holder = $2), 0)
        """,
        *(*own, revision, to_json(row)),
    )
    return before


async def _note_claims(
    connection: Connection, own: tuple[int, str], tree: Tree, before: int
) -> None:
    """Only a file that has just changed counts, so a claim says nothing of earlier work."""
    await connection.execute(
        """
        WITH over AS (
            DELETE FROM edit_overlaps WHERE account_id = $1 AND holder = $2 AND kind = 'claim' AND (
                path <> ALL ($3) OR other NOT IN (SELECT claimants_of($1, $6, path))
            )
        )
        INSERT INTO edit_overlaps (account_id, holder, other, path, kind)
        SELECT $1, $2, claimant, path, 'claim' FROM named_trees AS own,
            unnest(CASE WHEN is_alone THEN $4::text[] ELSE $5 END) AS path,
            claimants_of($1, $6, path) AS claimant
        WHERE account_id = $1 AND holder = $2 AND claimant <> ALL (name_key || $7::text[])
        ON CONFLICT DO NOTHING
        """,
        *own,
        [file.path for file in tree.files],
        [file.path for file in tree.files if file.changed_at > before],
        [file.path for file in tree.files if file.written_at > before],
        tree.project,
        [*map(name_key, tree.claimants)],
    )


async def _meetings(connection: Connection, own: tuple[int, str], tree: Tree) -> list[Meeting]:
    """All who share a tree report all of its changes. There, only what both wrote is looked at."""
    files = {file.path: file for file in tree.files if not file.is_inherited}
    rows = await connection.fetch(
        """
        SELECT holder, place = $3, ARRAY(
            SELECT value::text FROM jsonb_each(files)
            WHERE key = ANY (mine) AND key = ANY (its) ORDER BY key
        ) FROM named_trees, LATERAL (
            SELECT CASE place WHEN $3 THEN $6::text[] ELSE $5 END,
                CASE place WHEN $3 THEN written ELSE paths END
        ) AS compared (mine, its)
        WHERE account_id = $1 AND holder <> $2 AND place IS NOT NULL AND mine && its
            AND (place = $3 OR same_project(project, $4)) AND has_hooks($1, name_key)
        """,
        *(*own, tree.place, tree.project, [*files]),
        [path for path, file in files.items() if file.is_own_edit],
    )
    meetings: list[Meeting] = []
    for other, is_shared, texts in rows:
        pairs = ((files[its.path], its) for its in map(FILE.validate_json, texts))
        met = (
            Meeting.of(other, kind, *pair) for pair in pairs if (kind := _kind(*pair, is_shared))
        )
        meetings += islice(met, MAX_PER_PAIR)
    return meetings


def _kind(mine: File, its: File, is_shared: bool) -> str | None:
    if is_shared:
        # If they are on different versions, one report is from before a commit.
        is_open = mine.is_own_edit and its.is_own_edit and mine.dirty_on == its.dirty_on
        return "tree" if is_open else None
    return "lines" if mine.lines and its.lines and collide(mine.lines, its.lines) else None


async def _note_meetings(
    connection: Connection, own: tuple[int, str], meetings: list[Meeting]
) -> None:
    """Whoever came second to the pair's first overlap is to build on the other's work."""
    await connection.execute(
        """
        WITH met AS (
            SELECT *, coalesce((
                SELECT bool_or(yields) FROM edit_overlaps AS old
                WHERE account_id = $1 AND holder = $2 AND old.other = met.other AND kind = met.kind
                    AND (NOT is_over OR (path, contents) = (met.path, met.contents))
            ), true) AS yields
            FROM json_to_recordset($3) AS met (
                other text, path text, kind text, contents text,
                is_written bool, is_written_by_other bool
            )
        ), sides (holder, other, path, kind, contents, yields, is_written, is_written_by_other) AS (
            SELECT $2, other, path, kind, contents, yields, is_written, is_written_by_other FROM met
            UNION ALL
            SELECT other, $2, path, kind, contents, NOT yields, is_written_by_other, is_written
            FROM met
        ), over AS (
            UPDATE edit_overlaps SET is_over = true
            WHERE account_id = $1 AND (holder = $2 OR other = $2) AND kind <> 'claim'
                AND NOT is_over
                AND (holder, other, path, kind) NOT IN (SELECT holder, other, path, kind FROM sides)
            RETURNING holder, is_told
        ), kept AS (
            INSERT INTO edit_overlaps AS old (
                account_id, holder, other, path, kind, contents, yields,
                is_written, is_written_by_other
            ) SELECT $1, * FROM sides ON CONFLICT (account_id, holder, other, path, kind)
            DO UPDATE SET is_over = false, contents = excluded.contents, yields = excluded.yields,
                is_written = excluded.is_written,
                is_written_by_other = excluded.is_written_by_other,
                id = CASE WHEN old.is_over THEN excluded.id ELSE old.id END,
                is_told = old.is_told AND (NOT old.is_over OR old.contents = excluded.contents)
            RETURNING holder, is_told
        )
        SELECT pg_notify($4, $1 || ' reader ' || name_key) FROM hooked_sessions
        WHERE account_id = $1 AND holder <> $2 AND holder = ANY (ARRAY(
            SELECT holder FROM (TABLE over UNION TABLE kept) AS touched WHERE NOT is_told
        ))
        """,
        *(*own, to_json([meeting._asdict() for meeting in meetings]), CHANNEL),
    )
