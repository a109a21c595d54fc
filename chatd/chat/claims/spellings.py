"""One file is one key, and one repository one project, however a caller spells them."""

import re
from dataclasses import replace
from typing import NamedTuple

from chatd.chat.access import Access
from chatd.chat.claims.keys import ClaimRequest, ReleaseRequest, tidy
from chatd.common.names import name_key
from chatd.common.paths import is_same_project, project_at

# `port:8080` and `rows:1-9` are no files, and `db.local:5432` is more likely a host.
FILE = r"(?![^/]*:\d{4,}$)(.*(?:/[^/:#]+|\.[A-Za-z]\w*|file))"
WITH_LINES = re.compile(rf"{FILE}(?::\d+(?:[-:,]\d+)*|#L\d+(?:-L?\d+)?)")


class Tree(NamedTuple):
    root: str
    project: str | None
    # These two are empty unless it is the caller's own, and that started below the root.
    folder: str
    entries: list[str]
    is_own: bool


async def respell_claim(access: Access, request: ClaimRequest) -> ClaimRequest:
    """What is known of a tree changes, so a key is refused in its other spellings too."""
    trees = await _trees(access, request)
    folders = [tree.folder for tree in trees if tree.folder]
    below = [tidy(f"{folder}/{key}") for folder in folders for key in request.keys]
    # The path of a file says which project it is in.
    implied = {_project_at(key, trees) for key in request.keys}
    project = _project(request.project, trees) or (implied.pop() if len(implied) == 1 else None)
    keys = tuple(dict.fromkeys(_key(key, trees) for key in request.keys))
    return replace(request, keys=keys, project=project, aliases=(*request.keys, *below))


async def respell_release(access: Access, request: ReleaseRequest) -> ReleaseRequest:
    trees = await _trees(access, request)
    keys = (*request.keys, *(_key(key, trees) for key in request.keys))
    return replace(request, keys=keys, project=_project(request.project, trees))


async def _trees(access: Access, request: ClaimRequest | ReleaseRequest) -> list[Tree]:
    """The caller's own, and those that it may mean. One that lies inside another comes first."""
    rows = await access.fetch(
        """
        SELECT root, project, folder, entries, true FROM trees
        WHERE account_id = $1 AND holder = (record_of($1, $2)).holder
        UNION SELECT root, project, '', '{}', false FROM trees
        WHERE account_id = $1 AND (cardinality($3::text[]) > 0 OR $4::text IS NOT NULL) AND (
            EXISTS (SELECT FROM unnest($3) AS path WHERE covers(root, path))
            OR same_project(project, $4) OR same_project(root, rtrim($4, '/'))
        )
        """,
        name_key(request.session_name),
        [each for each in (*request.keys, request.project or "") if each.startswith("/")],
        request.project,
    )
    return sorted(map(Tree._make, rows), key=lambda tree: (-len(tree.root), not tree.is_own))


def _key(key: str, trees: list[Tree]) -> str:
    key = found[1] if (found := WITH_LINES.fullmatch(key)) else key
    for tree in trees:
        if tree.folder and key.partition("/")[0] in ("..", *tree.entries):
            return tidy(f"{tree.folder}/{key}")
        if _is_inside(key, tree.root):
            return tidy(f".{key.removeprefix(tree.root)}")
    return key


def _project(given: str | None, trees: list[Tree]) -> str | None:
    """A folder's name means the same whoever passes it, or equal claims would both be granted."""
    if not given:
        return None
    if given.startswith(("/", "~")):
        return _project_at(given, trees) or project_at(given)
    if given == ".":
        return next((tree.project for tree in trees if tree.is_own), None)
    if any(is_same_project(given, tree.project or "") for tree in trees):
        return given
    meant = {tree.project for tree in trees if is_same_project(given.rstrip("/"), tree.root)}
    return meant.pop() if len(meant) == 1 else given


def _project_at(path: str, trees: list[Tree]) -> str | None:
    return next((tree.project for tree in trees if _is_inside(path, tree.root)), None)


def _is_inside(path: str, root: str) -> bool:
    return f"{path}/".startswith(f"{root}/")
