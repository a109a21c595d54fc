"""What agents are shown of each other's edits. A path or a branch is always in its safe form."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from chatd.chat.access import Access
from chatd.chat.overlaps.rule import lacking
from chatd.chat.overlaps.trees import FILE
from chatd.common.edits import File
from chatd.common.formats import Json
from chatd.common.names import name_key
from chatd.common.paths import safe_path

# Every agent that asks pays for these.
MOST_OVERLAPS = 20
MOST_CHANGERS, MOST_PATHS = 5, 10


@dataclass(frozen=True)
class Overlap:
    path: str
    sessions: list[str]


async def overlaps(access: Access) -> list[Overlap]:
    """The newest. Each lists a session, and all whose work it meets in that file."""
    rows = await access.fetch(
        f"""
        SELECT path, names FROM (
            SELECT path, max(id) AS id, ARRAY(
                SELECT DISTINCT unnest(array_agg(other_name) || session_name) COLLATE "C" ORDER BY 1
            ) AS names
            FROM live_overlaps WHERE account_id = $1 GROUP BY path, session_name
        ) AS sides GROUP BY path, names ORDER BY max(id) DESC LIMIT {MOST_OVERLAPS}
        """
    )
    return [
        Overlap(safe_path(path), names)
        for path, names in rows
        if not any(path == other and set(names) < set(more) for other, more in rows)
    ]


async def changed_by(
    access: Access, claimant: str, project: str | None, keys: Sequence[str]
) -> list[Json]:
    """Who has unmerged changes to these keys in another tree, which the claimant lacks."""
    rows = await access.fetch(
        """
        SELECT its.session_name, its.branch, (its.commits[1] = ANY (own.commits)) IS TRUE,
            its.holder, own.holder, ARRAY(
                SELECT path FROM unnest(its.owned) AS path
                WHERE EXISTS (SELECT FROM unnest($4::text[]) AS key WHERE covers(key, path))
            )
        FROM named_trees AS its LEFT JOIN named_trees AS own
            ON own.account_id = $1 AND own.holder = (record_of($1, $2)).holder AND has_hooks($1, $2)
        WHERE its.account_id = $1 AND its.place IS NOT NULL AND its.live AND its.name_key <> $2
            AND its.place IS DISTINCT FROM own.place
            AND same_project(its.project, coalesce($3, own.project)) IS NOT FALSE
        ORDER BY its.name_key
        """,
        *(name_key(claimant), project, keys),
    )
    found: list[Json] = []
    for name, branch, has_its_head, its_holder, own_holder, covered in rows:
        if covered and len(found) < MOST_CHANGERS:
            pairs = await _both_sides(access, its_holder, own_holder, covered)
            paths = (safe_path(a.path) for a, b in pairs if not _is_included(a, b, has_its_head))
            if shown := [*islice(paths, MOST_PATHS)]:
                found.append({"session_name": name, "branch": branch, "paths": shown})
    return found


async def _both_sides(
    access: Access, its_holder: str, own_holder: str | None, paths: list[str]
) -> Iterator[tuple[File, File | None]]:
    """These files as another's tree has them, and as the claimant's does."""
    rows = await access.fetch(
        """
        SELECT its.value::text, own.value::text
        FROM unnest($4::text[]) WITH ORDINALITY AS listed (key, number)
        JOIN jsonb_each((SELECT files FROM trees WHERE account_id = $1 AND holder = $2))
            AS its USING (key)
        LEFT JOIN jsonb_each((SELECT files FROM trees WHERE account_id = $1 AND holder = $3))
            AS own USING (key)
        ORDER BY number
        """,
        *(its_holder, own_holder, paths),
    )
    return ((FILE.validate_json(its), own and FILE.validate_json(own)) for its, own in rows)


def _is_included(its: File, own: File | None, has_its_head: bool) -> bool:
    if own and own.lines and its.lines and lacking(own.lines, its.lines) == []:
        return True
    return has_its_head and not its.dirty_on
