"""What happens when a session joins: it is stored, and gets its name.

`POST /chat/join` takes the fields of `Joiner`, and answers with `session_name`, `project` and
`holder`. A keeper of an earlier release may be running, so the route only ever gains fields.
"""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

from chatd.chat import names
from chatd.chat.access import Access
from chatd.chat.arguments import Arguments
from chatd.chat.sessions import naming
from chatd.chat.sessions.naming import Asker, Place, Source, Use
from chatd.chat.snapshot import STEP_MESSAGES
from chatd.common.formats import Json
from chatd.common.names import bare, name_key
from chatd.config import MAX_SECONDS
from chatd.db.pool import Connection
from chatd.errors import InvalidArgument

JOIN_ARGUMENTS = (
    *("session_name", "holder", "age_seconds", "after_seq", "source"),
    *("machine", "folder", "project", "client", "host", "running", "listed_at", "locks"),
)
# Time for a slow client to start the hook that listens.
RESERVATION_SECONDS = 30
# Every agent that asks for the overview pays for these.
MAX_DETAIL_LENGTH = 200
# The longest path on Linux.
MAX_FOLDER_LENGTH = 4096
# Far more sessions than one machine runs.
MAX_RUNNING = 5000
# So that one query most often finds a free number.
NAMES_AT_ONCE = 2 * naming.FEW


@dataclass(frozen=True)
class Joiner:
    asker: Asker
    project: str | None
    host: str | None
    # The sessions that were running on its machine, and when that was by the machine's clock.
    running: list[str]
    listed_at: float
    # Stands for the locks that showed it. A copy of the machine has others.
    locks: str | None
    # What came after this message, or while it was trying to join, is not older than the session.
    after_seq: int | None
    age_seconds: float

    @classmethod
    def parse(cls, values: Mapping[str, object]) -> Self:
        if not (values.get("machine") and values.get("folder")):
            raise InvalidArgument(
                "These hooks are too old for this server, since they give no machine and folder. "
                "Upgrade chatd on this machine, run chatd connect, and start the client again."
            )
        arguments = Arguments(values, JOIN_ARGUMENTS)
        return cls(
            _read_asker(arguments),
            names.read_project(arguments),
            arguments.line("host", MAX_DETAIL_LENGTH),
            arguments.texts("running", most=MAX_RUNNING),
            arguments.number("listed_at") or 0,
            arguments.line("locks", MAX_DETAIL_LENGTH),
            arguments.integer("after_seq"),
            min(arguments.number("age_seconds") or 0, MAX_SECONDS),
        )


def read_holder(arguments: Arguments) -> str:
    if not (holder := arguments.line("holder", MAX_DETAIL_LENGTH)):
        raise InvalidArgument("holder is required. Pass a random id, the same for one session.")
    return holder


def _read_asker(arguments: Arguments) -> Asker:
    machine = arguments.line("machine", MAX_DETAIL_LENGTH) or ""
    place = Place(machine, arguments.line("folder", MAX_FOLDER_LENGTH) or "")
    source = Source(arguments.choice("source", list(Source)) or Source.REMEMBERED)
    # A name that is only asked for may be "owner". It is passed over, like any that is taken.
    name = bare(arguments.line("session_name", names.MAX_NAME_LENGTH) or "")
    if source is Source.CHOSEN:
        name = names.required_session_name(arguments)
    client = arguments.line("client", MAX_DETAIL_LENGTH)
    return Asker(read_holder(arguments), place, client, name, source)


async def join(access: Access, joiner: Joiner) -> Json:
    account_id, began_after = access.caller.account_id, await _began_after(access, joiner)
    async with access.one_at_a_time() as connection:
        joiner = await _recognise(connection, account_id, joiner)
        asker, name = joiner.asker, await _choose(connection, account_id, joiner)
        former = asker.own and name_key(asker.own)
        is_renamed = former not in (None, name_key(name)) and (
            asker.source is Source.CHOSEN
            or (asker.source is Source.REMEMBERED and name == asker.name)
        )
        if former and former != name_key(name):
            await _move_work(connection, account_id, asker, name, is_renamed)
        project = await _store(connection, account_id, joiner, name, began_after)
        await connection.execute(
            "SELECT give_name($1, $2, $3, $4)", account_id, asker.holder, former, is_renamed
        )
    return {"session_name": name, "holder": asker.holder, "project": project}


async def _began_after(access: Access, joiner: Joiner) -> int:
    [(seq,)] = await access.fetch(
        f"""
        SELECT least($2::bigint, $3::bigint, min(seq) - 1) FROM (
            SELECT seq, created_at FROM messages WHERE account_id = $1
            ORDER BY seq DESC LIMIT {STEP_MESSAGES}
        ) AS newest WHERE created_at > now() - make_interval(secs => $4)
        """,
        access.latest_seq,
        joiner.after_seq,
        joiner.age_seconds,
    )
    return int(seq)


async def _recognise(connection: Connection, account_id: int, joiner: Joiner) -> Joiner:
    """With the name and the place that it is stored with, if it has joined before."""
    asker = joiner.asker
    stored = await connection.fetchrow(
        """
        SELECT session_name, machine, home, locks <> $3 AND (reserved_until > now() OR EXISTS (
            SELECT FROM live_attendance AS open
            WHERE account_id = $1 AND open.name_key = own.name_key AND holder = $2
                AND own.state <> 'ended'
        )) AS is_copy
        FROM hooked_sessions AS own WHERE account_id = $1 AND holder = $2
        """,
        account_id,
        asker.holder,
        joiner.locks,
    )
    if not stored:
        return joiner
    if stored["is_copy"]:
        # The conversation is open on a copy of its machine too, so this is another session.
        holder = hashlib.sha256(f"{asker.holder} {joiner.locks}".encode()).hexdigest()[:16]
        other = replace(joiner, asker=asker._replace(holder=holder))
        return await _recognise(connection, account_id, other)
    place = Place(stored["machine"], stored["home"])
    return replace(joiner, asker=asker._replace(own=stored["session_name"], place=place))


async def _choose(connection: Connection, account_id: int, joiner: Joiner) -> str:
    async def uses_of(wanted: Iterable[str], and_folders: str | None = None) -> dict[str, Use]:
        rows = await connection.fetch(
            """
            SELECT * FROM uses_of_names(
                $1, $2 || ARRAY(SELECT names_given_in($1, $3, $9)), $4, $5, $6, $7, $8
            )
            """,
            *(account_id, [*map(name_key, wanted)], and_folders, asker.place.machine),
            *(joiner.host, joiner.locks, joiner.running, joiner.listed_at, NAMES_AT_ONCE),
        )
        return {
            key: Use(name, holder, machine and Place(machine, home), *rest)
            for key, name, holder, machine, home, *rest in rows
        }

    asker = joiner.asker
    uses = await uses_of(naming.considered(asker), names.folder_key(asker.place.folder))
    name, needs_number = naming.choose(asker, uses)
    numbered = naming.numbered(name, len(joiner.running))
    while needs_number:
        uses = await uses_of(some := list(islice(numbered, NAMES_AT_ONCE)))
        if free := [each for each in some if asker.can_get_instead(uses[name_key(each)])]:
            return free[0]
    return name


async def _store(
    connection: Connection, account_id: int, joiner: Joiner, name: str, began_after: int
) -> str | None:
    """Return the session's project. A rejoin leaves that as it was, and where the session began."""
    place = joiner.asker.place
    project: str | None = await connection.fetchval(
        """
        INSERT INTO hooked_sessions AS old (
            account_id, holder, name_key, session_name, machine, home, folder, home_key, folder_key,
            project, client, host, began_after, listed_at, locks, reserved_until, touched_at
        ) VALUES (
            $1, $2, $3, $4, $5, $6, $6, $7, $7,
            $8, $9, $10, $11, $12, $13, now() + make_interval(secs => $14), now()
        ) ON CONFLICT (account_id, holder) DO UPDATE SET
            name_key = $3, session_name = $4, home_key = $7, client = $9, host = $10,
            listed_at = $12, locks = $13, revision = 0, reserved_until = excluded.reserved_until,
            touched_at = now(),
            state = CASE old.state WHEN 'ended' THEN 'offline' ELSE old.state END
        RETURNING project
        """,
        *(account_id, joiner.asker.holder, name_key(name), name, *place),
        *(names.folder_key(place.folder), joiner.project, joiner.asker.client, joiner.host),
        *(began_after, joiner.listed_at, joiner.locks, RESERVATION_SECONDS),
    )
    return project


async def _move_work(
    connection: Connection, account_id: int, asker: Asker, name: str, is_renamed: bool
) -> None:
    """What follows a session to a new name, if the former was still its own.

    If its user has renamed it, all of that name's claims and questions do. Otherwise only its own
    questions do.
    """
    # The lock that a claim and a send take.
    await connection.execute("SELECT FROM accounts WHERE id = $1 FOR NO KEY UPDATE", account_id)
    keys = (account_id, asker.holder, name_key(asker.own or ""), name_key(name))
    await connection.execute(
        """
        SELECT move_questions($1, $3, $4, CASE WHEN $5 THEN 0 ELSE began_after END)
        FROM hooked_sessions
        WHERE account_id = $1 AND holder = $2 AND (record_of($1, $3)).holder = $2
        """,
        *(*keys, is_renamed),
    )
    if not is_renamed:
        return
    await connection.execute(
        """
        WITH moved AS (
            DELETE FROM claims
            WHERE account_id = $1 AND name_key = $3 AND (record_of($1, $3)).holder = $2 RETURNING *
        )
        INSERT INTO claims AS old SELECT $1, key, project, $4, $5, note, expires_at FROM moved
        ON CONFLICT (account_id, key, project, name_key) DO UPDATE SET
            expires_at = greatest(old.expires_at, excluded.expires_at)
        """,
        *(*keys, name),
    )
