"""Whom the entries of `to` mean: a name, or else the end of a session's folder."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from chatd.chat.arguments import quoted
from chatd.chat.model import Draft
from chatd.chat.names import MAX_RECIPIENTS, folder_key
from chatd.chat.snapshot import Fetch
from chatd.common.formats import to_json
from chatd.common.names import OWNER_NAME
from chatd.errors import AmbiguousName, ChatError, InvalidArgument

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


class Entry(NamedTuple):
    """One of `to`, with what its meaning depends on."""

    key: str
    sender: str
    project: str | None


class Audience(NamedTuple):
    """The keys of the names that a draft means, unless there is a refusal."""

    keys: list[str]
    refusal: ChatError | None = None


async def audiences(fetch: Fetch, account_id: int, drafts: Sequence[Draft]) -> list[Audience]:
    names, sessions = await _look_up(fetch, account_id, drafts)

    async def meaning(entry: Entry, draft: Draft) -> str:
        if entry.key in names:
            return _by_name(entry.key, sessions[entry], draft.named)
        if found := _by_folder(entry.key, sessions[entry]):
            return found
        if "/" in entry.key:
            await _require_name(fetch, account_id, entry)
        # An agent of that name may yet start.
        return entry.key

    async def audience(draft: Draft) -> Audience:
        try:
            meant = [await meaning(entry, draft) for entry in _entries(draft)]
        except (AmbiguousName, InvalidArgument) as refusal:
            return Audience(draft.named, refusal)
        return Audience([*dict.fromkeys(meant)])

    return [await audience(draft) for draft in drafts]


def _entries(draft: Draft) -> list[Entry]:
    return [Entry(key, draft.sender, draft.project) for key in draft.named]


async def _look_up(
    fetch: Fetch, account_id: int, drafts: Sequence[Draft]
) -> tuple[set[str], defaultdict[Entry, list[Session]]]:
    """For the entries that may mean a folder: which are names, and the sessions in question."""
    sessions: defaultdict[Entry, list[Session]] = defaultdict(list)
    entries = [
        {
            "entry": key,
            "sender": sender,
            "its_project": project,
            "ending": folder_key(re.sub(r"^[~.]?/+|^", "/", key).rstrip("/")),
        }
        for key, sender, project in {entry for draft in drafts for entry in _entries(draft)}
    ]
    if not entries:
        return set(), sessions
    rows = await fetch(
        """
        WITH entries AS MATERIALIZED (
            SELECT *, ARRAY(SELECT names_in_folder($1, ending)) AS inside
            FROM json_to_recordset($2) AS (entry text, sender text, its_project text, ending text)
        )
        SELECT entry, sender, its_project, state_of($1, entry) <> 'unknown',
            other.name_key, other.session_name, other.machine, other.home,
            (SELECT live FROM named_sessions WHERE account_id = $1 AND name_key = key) IS TRUE,
            key = ANY (inside), other.home_key ^@ ending,
            same_project(coalesce(its_project, own.project), other.project) IS TRUE OR coalesce(
                own.machine = other.machine
                AND substring(other.home, '(.*)/') IN (own.home, substring(own.home, '(.*)/')),
                false
            )
        FROM entries
        CROSS JOIN LATERAL (SELECT unnest(inside) UNION SELECT entry) AS keys (key)
        -- A name has a place even if its session has taken another name.
        CROSS JOIN LATERAL (
            SELECT given.name_key, given.session_name, machine, home, home_key, given.project
            FROM known_names AS given JOIN hooked_sessions USING (account_id, holder)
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
    for key, sender, project, _, *session in rows:
        sessions[Entry(key, sender, project)].append(Session(*session))
    return {key for key, _, _, is_name, *_ in rows if is_name}, sessions


async def _require_name(fetch: Fetch, account_id: int, entry: Entry) -> None:
    """No session is ever given a name with a slash, so nobody would get the message."""
    [(is_name, live)] = await fetch(
        f"""
        SELECT state_of($1, $2) <> 'unknown', ARRAY(
            SELECT min(session_name) FROM live_attendance
            WHERE account_id = $1 AND name_key <> ALL ($3)
            GROUP BY name_key ORDER BY name_key LIMIT {MAX_RECIPIENTS}
        )
        """,
        account_id,
        entry.key,
        [entry.sender, OWNER_NAME],
    )
    if not is_name:
        choices = ", ".join(map(quoted, live)) or "no other session"
        raise InvalidArgument(
            f"{quoted(entry.key)} is no other session's name or folder, so nothing was sent. "
            f"Give a name instead. Live now: {choices}."
        )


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


def _by_folder(key: str, sessions: list[Session]) -> str | None:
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
    return found[0].key if found else None


def _first(sessions: list[Session]) -> Session:
    """`api` before `api-2`."""
    return min(sessions, key=lambda session: (len(session.key), session.key))
