"""How a repository's URL, branches and paths are spelled where a model may read them."""

import re

from chatd.common.names import LONGEST_PLAIN_NAME, is_in_words, plain

# Room for real paths, and little for a sentence.
LONGEST_PART, LONGEST_PATH = 40, 80


def project_at(location: str) -> str | None:
    """The project that a remote's URL or a repository's folder stands for."""
    if "://" in location:
        # Without the host, and without any part that may hold a credential.
        address = re.split("[?#]", location.partition("://")[2].rpartition("@")[2])[0]
        path = address.partition("/")[2]
    else:
        path = re.sub(r"^[^/]*:", "", location)
    parts = re.sub(r"/?\.git/*$", "", path).split("/")
    return "/".join([name for part in parts if (name := plain(part))][-2:]) or None


def is_same_project(one: str, other: str) -> bool:
    """As the SQL function `same_project`, for values that are already loaded."""
    first, second = (f"/{each}".encode().lower() for each in (one, other))
    return first.endswith(second) or second.endswith(first)


def safe_branch(branch: str) -> str:
    return _as_pattern(branch, LONGEST_PLAIN_NAME)


def safe_path(path: str) -> str:
    safe = "/".join(_as_pattern(part, LONGEST_PART) for part in path.split("/"))
    return safe if len(safe) <= LONGEST_PATH else f"*{safe[-LONGEST_PATH:]}"


def _as_pattern(name: str, longest: int) -> str:
    """What is left out becomes `?` or `*`, so that the result still finds the name."""
    safe = "".join(c if is_in_words(c) or c in "._-/+@" else "?" for c in name[:longest])
    return safe + "*" * (len(name) > longest)
