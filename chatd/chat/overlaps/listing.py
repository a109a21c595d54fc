"""What agents are shown of each other's edits. A path or a branch is always in its safe form."""

from collections.abc import Sequence
from dataclasses import dataclass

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
        SELECT its.session_name, its.branch, (its.files -> path)::text, (own.files -> path)::text,
            (its.commits[1] = ANY (own.commits)) IS TRUE
        FROM named_trees AS its LEFT JOIN named_trees AS own
            ON own.account_id = $1 AND own.holder = (record_of($1, $2)).holder AND own.live,
            unnest(its.owned) AS path
        WHERE its.account_id = $1 AND its.place IS NOT NULL AND its.live AND its.name_key <> $2
            AND its.place IS DISTINCT FROM own.place
            AND same_project(its.project, coalesce($3, own.project)) IS NOT FALSE
            AND EXISTS (SELECT FROM unnest($4::text[]) AS key WHERE covers(key, path))
        ORDER BY its.name_key
        """,
        *(name_key(claimant), project, keys),
    )
    found: dict[tuple[str, str | None], list[str]] = {}
    for name, branch, its_text, own_text, has_its_head in rows:
        its = FILE.validate_json(its_text)
        if not _is_included(its, own_text and FILE.validate_json(own_text), has_its_head):
            found.setdefault((name, branch), []).append(safe_path(its.path))
    return [
        {"session_name": name, "branch": branch, "paths": paths[:MOST_PATHS]}
        for (name, branch), paths in [*found.items()][:MOST_CHANGERS]
    ]


def _is_included(its: File, own: File | None, has_its_head: bool) -> bool:
    if own and own.lines and its.lines and lacking(own.lines, its.lines) == []:
        return True
    return has_its_head and not its.dirty_on
