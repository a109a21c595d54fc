"""One file is one key, and one repository one project, however a caller spells them."""

import posixpath
import re
from dataclasses import replace
from typing import NamedTuple, TypeVar

from chatd.chat.access import Access
from chatd.chat.claims.keys import ClaimRequest, ReleaseRequest, tidy
from chatd.common.names import name_key
from chatd.common.paths import project_at

# A key such as `port:8080` has neither a folder nor a suffix, and so is no file.
WITH_LINES = re.compile(r"(.*(?:/[^/:#]+|\.[A-Za-z]\w*))(?::\d+(?:[-:,]\d+)*|#L\d+(?:-L?\d+)?)")

Request = TypeVar("Request", ClaimRequest, ReleaseRequest)


class Tree(NamedTuple):
    root: str
    project: str | None
    # These two are empty unless it is the caller's own, and that started below the root.
    folder: str
    entries: list[str]
    is_own: bool


async def respelled(access: Access, request: Request) -> Request:
    paths = [each for each in (*request.keys, request.project or "") if each.startswith("/")]
    rows = await access.fetch(
        """
        SELECT root, project, folder, entries, true FROM trees
        WHERE account_id = $1 AND holder = (record_of($1, $2)).holder
        UNION SELECT root, project, '', '{}', false FROM trees
        WHERE account_id = $1 AND cardinality($3::text[]) > 0
            AND EXISTS (SELECT FROM unnest($3) AS path WHERE covers(root, path))
        """,
        *(name_key(request.session_name), paths),
    )
    # A worktree may lie inside another.
    trees = sorted(map(Tree._make, rows), key=lambda tree: (-len(tree.root), not tree.is_own))
    keys = [_key(key, trees) for key in request.keys]
    if isinstance(request, ReleaseRequest):
        # It may have been claimed before its tree was known.
        keys += request.keys
    project = request.project and _project(request.project, trees)
    return replace(request, keys=tuple(dict.fromkeys(keys)), project=project)


def _key(key: str, trees: list[Tree]) -> str:
    key = found[1] if (found := WITH_LINES.fullmatch(key)) else key
    for tree in trees:
        if tree.folder and key.partition("/")[0] in ("..", *tree.entries):
            return tidy(f"{tree.folder}/{key}")
        if _is_inside(key, tree.root):
            return tidy(f".{key.removeprefix(tree.root)}")
    return key


def _project(given: str, trees: list[Tree]) -> str | None:
    for tree in trees:
        own = (tree.root, posixpath.join(tree.root, tree.folder)) if tree.is_own else ()
        is_own = any(given == "." or f"{each}/".endswith(f"/{given.rstrip('/')}/") for each in own)
        if tree.project and (is_own or _is_inside(given, tree.root)):
            return tree.project
    return project_at(given) if given.startswith(("/", "~")) else given


def _is_inside(path: str, root: str) -> bool:
    return f"{path}/".startswith(f"{root}/")
