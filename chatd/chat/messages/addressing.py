"""Whom the entries of `to` mean: a name, or else the end of a session's folder."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from chatd.chat.arguments import quoted
from chatd.chat.model import Draft
from chatd.chat.names import folder_key
from chatd.chat.snapshot import Fetch
from chatd.common.formats import to_json
from chatd.errors import AmbiguousName

# An error names no more sessions than this.
MAX_CHOICES = 5


class Session(NamedTuple):
    key: str
    name: str
    machine: str
    home: str
    is_live: bool
    # The folder that it is in now, or the one that it started in, ends with the entry.
    is_in_folder: bool
    # The latter does.
    began_in_folder: bool
    # It is in the sender's project, or under the same parent folder.
    is_beside: bool


class Audience(NamedTuple):
    """As a message stores it, unless there is a refusal."""

    keys: list[str] | None
    refusal: AmbiguousName | None = None


async def audiences(fetch: Fetch, account_id: int, drafts: Sequence[Draft]) -> list[Audience]:
    names, sessions = await _look_up(fetch, account_id, drafts)

    def audience(draft: Draft) -> Audience:
        if not (named := draft.named):
            return Audience(None)
        try:
            meant = [
                _by_name(key, sessions[draft.sender, key], named)
                if key in names
                else _by_folder(key, sessions[draft.sender, key])
                for key in named
            ]
        except AmbiguousName as refusal:
            return Audience(named, refusal)
        return Audience([*dict.fromkeys(meant)])

    return [audience(draft) for draft in drafts]


async def _look_up(
    fetch: Fetch, account_id: int, drafts: Sequence[Draft]
) -> tuple[set[str], defaultdict[tuple[str, str], list[Session]]]:
    """For the entries that may mean a folder: which are names, and the sessions in question."""
    sessions: defaultdict[tuple[str, str], list[Session]] = defaultdict(list)
    pairs = {(draft.sender, key) for draft in drafts for key in draft.named or ()}
    entries = [
        {
            "sender": sender,
            "entry": key,
            "ending": folder_key(re.sub(r"^[~.]?/+|^", "/", key).rstrip("/")),
        }
        for sender, key in pairs
    ]
    if not entries:
        return set(), sessions
    rows = await fetch(
        """
        WITH entries AS MATERIALIZED (
            SELECT *, ARRAY(SELECT names_in_folder($1, ending)) AS inside
            FROM json_to_recordset($2) AS (sender text, entry text, ending text)
        )
        SELECT sender, entry, state_of($1, entry) <> 'unknown',
            other.name_key, other.session_name, other.machine, other.home,
            (SELECT live FROM named_sessions WHERE account_id = $1 AND name_key = key) IS TRUE,
            key = ANY (inside), other.home_key ^@ ending,
            coalesce(same_project(own.project, other.project), false) OR coalesce(
                own.machine = other.machine
                AND substring(other.home, '(.*)/') IN (own.home, substring(own.home, '(.*)/')),
                false
            )
        FROM entries
        CROSS JOIN LATERAL (SELECT unnest(inside) UNION SELECT entry) AS keys (key)
        -- A name has a place even if its session has taken another name.
        CROSS JOIN LATERAL (
            SELECT given.name_key, given.session_name, machine, home, home_key, project
            FROM given_names AS given JOIN hooked_sessions USING (account_id, holder)
            WHERE account_id = $1 AND given.name_key = key OFFSET 0
        ) AS other
        LEFT JOIN LATERAL (
            SELECT machine, home, project FROM named_sessions
            WHERE account_id = $1 AND name_key = sender OFFSET 0
        ) AS own ON true
        -- Most often nobody else is in such a folder, and there is nothing to decide.
        WHERE NOT inside <@ ARRAY[entry, sender] AND key <> sender
        """,
        account_id,
        to_json(entries),
    )
    for sender, key, _, *session in rows:
        sessions[sender, key].append(Session(*session))
    return {key for _, key, is_name, *_ in rows if is_name}, sessions


def _by_name(key: str, sessions: list[Session], all_named: list[str]) -> str:
    """Refuse a name from elsewhere while a session beside the sender is in a folder so named."""
    named = next((session for session in sessions if session.key == key), None)
    near = [s for s in sessions if s.is_live and s.is_beside and s.is_in_folder]
    if not named or named.is_beside or not near or any(s.key in all_named for s in near):
        return key
    parts = named.home.split("/")
    ends = ("/".join(parts[-length:]) for length in range(2, len(parts) + 1))
    others = [s.home for s in sessions if (s.machine, s.home) != (named.machine, named.home)]
    # With no other way to spell it, a refusal would leave the sender no way to reach it.
    if not (end := next((e for e in ends if not any(o.endswith(e) for o in others)), None)):
        return key
    nearest = _first(near)
    raise AmbiguousName(
        f"{quoted(key)} could mean two sessions, so nothing was sent. Put {nearest.name!r} in to "
        f"for the one beside you, in {nearest.home!r}, or {end!r} for the one in {named.home!r}."
    )


def _by_folder(key: str, sessions: list[Session]) -> str:
    """A key that matches nothing stays, since an agent of that name may yet start."""
    # Any session may pass through a folder with a common name, such as `docs`.
    meant = [
        s for s in sessions if s.began_in_folder or (s.is_live and (s.is_beside or "/" in key))
    ]
    places = defaultdict(list)
    for session in [s for s in meant if s.is_live] or meant:
        places[session.machine, session.home].append(session)
    found = sorted(map(_first, places.values()))
    if len(found) > 1:
        choices = ", ".join(f"{s.name!r} in {s.home!r}" for s in found[:MAX_CHOICES])
        raise AmbiguousName(
            f"{quoted(key)} is the folder of several sessions, so nothing was sent. Give a name, "
            f"or more of a folder: {choices}."
        )
    return found[0].key if found else key


def _first(sessions: list[Session]) -> Session:
    """`api` before `api-2`."""
    return min(sessions, key=lambda session: (len(session.key), session.key))
