"""What happens when a session joins: it is stored, and gets its name."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from chatd.chat import names
from chatd.chat.access import Access
from chatd.chat.arguments import Arguments
from chatd.chat.sessions import naming
from chatd.chat.sessions.backlog import MAX_COUNT
from chatd.chat.sessions.naming import Asker, Place, Source, Use
from chatd.chat.snapshot import STEP_MESSAGES
from chatd.common.formats import Json
from chatd.common.names import bare, name_key
from chatd.config import MAX_SECONDS
from chatd.db.listener import CHANNEL
from chatd.db.pool import Connection
from chatd.errors import InvalidArgument

JOIN_ARGUMENTS = (
    *("session_name", "holder", "age_seconds", "after_seq", "source"),
    *("machine", "folder", "project", "client", "host", "running", "listed_at"),
)
# Time for a slow client to start the hook that listens.
RESERVATION_SECONDS = 30
# Every agent that asks for the overview pays for these.
MAX_DETAIL_LENGTH = 200
# The longest path on Linux.
MAX_FOLDER_LENGTH = 4096
# Far more sessions than one machine runs.
MAX_RUNNING = 5000


@dataclass(frozen=True)
class Joiner:
    asker: Asker
    project: str | None
    client: str | None
    host: str | None
    # The sessions that were running on its machine, and when that was by the machine's clock.
    running: list[str]
    listed_at: float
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
            arguments.line("client", MAX_DETAIL_LENGTH),
            arguments.line("host", MAX_DETAIL_LENGTH),
            arguments.texts("running", most=MAX_RUNNING),
            arguments.number("listed_at") or 0,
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
    # A name that is only asked for may be "owner". It gets a number, like any that is taken.
    name = bare(arguments.line("session_name", names.MAX_NAME_LENGTH) or "")
    if source is Source.CHOSEN:
        name = names.required_session_name(arguments)
    return Asker(read_holder(arguments), place, name, source)


async def join(access: Access, joiner: Joiner) -> Json:
    account_id, asker = access.caller.account_id, joiner.asker
    began_after = await _began_after(access, joiner)
    async with access.one_at_a_time() as connection:
        own = await connection.fetchrow(
            "SELECT session_name, machine, home FROM hooked_sessions "
            "WHERE account_id = $1 AND holder = $2",
            account_id,
            asker.holder,
        )
        if own and own["machine"]:
            asker = asker._replace(place=Place(own["machine"], own["home"]))
        own_name = own["session_name"] if own else None
        uses = await _uses(connection, account_id, joiner, naming.prefixes(asker, own_name))
        name = naming.choose(asker, own_name, uses)
        if own_name and asker.source is Source.CHOSEN and name_key(own_name) != name_key(name):
            await _rename(connection, account_id, asker.holder, own_name, name)
        project, first_after = await _store(connection, account_id, joiner, name, began_after)
        # One that brings `after_seq` ran under 0.2.0, where all of its name's reads counted.
        most = first_after if joiner.after_seq is None else None
        await _give(connection, account_id, asker.holder, name, most)
    return {"session_name": name, **({"project": project} if project else {})}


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


async def _uses(
    connection: Connection, account_id: int, joiner: Joiner, prefixes: list[str]
) -> list[Use]:
    """Who has the names that begin so.

    A machine knows which of its own sessions run, even while the server has no stream of theirs.
    """
    rows = await connection.fetch(
        """
        SELECT given.session_name, holder, machine, home, is_kept($1, given.name_key),
            given.name_key = hooked_sessions.name_key AND (holder = ANY ($3) OR CASE
                -- One that started after the list was made cannot be in it.
                WHEN (machine, host) = ($4, $5) THEN listed_at > $6 AND reserved_until > now()
                ELSE reserved_until > now()
                    OR (SELECT live FROM named_sessions AS named
                        WHERE account_id = $1 AND named.name_key = given.name_key)
            END)
        FROM given_names AS given JOIN hooked_sessions USING (account_id, holder)
        WHERE account_id = $1 AND given.name_key ^@ ANY ($2)
        UNION ALL
        SELECT session_name, NULL, NULL, NULL, false, true FROM live_attendance
        WHERE account_id = $1 AND name_key ^@ ANY ($2) AND holder IS NULL
        """,
        account_id,
        prefixes,
        joiner.running,
        joiner.asker.place.machine,
        joiner.host,
        joiner.listed_at,
    )
    return [
        Use(name, holder, machine and Place(machine, home), is_kept, bool(is_live))
        for name, holder, machine, home, is_kept, is_live in rows
    ]


async def _store(
    connection: Connection, account_id: int, joiner: Joiner, name: str, began_after: int
) -> tuple[str | None, int]:
    """Return the session's project and where it began, which a rejoin leaves as they were."""
    machine, folder = joiner.asker.place
    [(project, began_after)] = await connection.fetch(
        f"""
        INSERT INTO hooked_sessions AS old (
            account_id, holder, name_key, session_name, machine, home, folder, home_key, folder_key,
            project, client, host, began_after, listed_at, reserved_until, touched_at
        ) VALUES (
            $1, $2, $3, $4, $5, $6, $6, $7, $7,
            $8, $9, $10, $11, $12, now() + make_interval(secs => $13), now()
        ) ON CONFLICT (account_id, holder) DO UPDATE SET
            name_key = $3, session_name = $4, client = $9, host = $10, listed_at = $12,
            revision = 0, reserved_until = excluded.reserved_until, touched_at = now(),
            state = CASE old.state WHEN 'ended' THEN 'offline' ELSE old.state END,
            -- Under another name it goes on from where it was, so nothing old wakes it.
            carried = CASE WHEN old.name_key = $3 THEN old.carried ELSE ARRAY(
                SELECT seq FROM named_sessions AS own, accounts,
                    pending($1, as_session($1, own.name_key), latest_seq, {MAX_COUNT})
                WHERE own.account_id = $1 AND own.name_key = old.name_key AND own.holder = $2
                    AND id = $1 AND bearing <> 'earlier'
            ) END,
            began_after = greatest(old.began_after, (
                SELECT acknowledged FROM given_names
                WHERE account_id = $1 AND name_key = old.name_key AND name_key <> $3
            ))
        RETURNING project, began_after
        """,
        account_id,
        joiner.asker.holder,
        name_key(name),
        name,
        machine,
        folder,
        names.folder_key(folder),
        joiner.project,
        joiner.client,
        joiner.host,
        began_after,
        joiner.listed_at,
        RESERVATION_SECONDS,
    )
    return project, began_after


async def _give(
    connection: Connection, account_id: int, holder: str, name: str, most: int | None
) -> None:
    """What has been read under a new name counts as received, up to `most`.

    The hint ends the stream of a session that had the name, should that still be open.
    """
    await connection.execute(
        """
        WITH given AS (
            INSERT INTO given_names SELECT $1, $3, $4, $2, least(seen, $5) FROM place_of($1, $3)
            ON CONFLICT (account_id, name_key) DO UPDATE SET
                session_name = $4, holder = $2, is_former = false
        ), given_up AS (
            DELETE FROM given_names
            WHERE account_id = $1 AND holder = $2 AND name_key <> $3
                AND NOT is_former AND NOT is_kept($1, name_key)
        )
        SELECT pg_notify($6, $1 || ' reader ' || $3)
        """,
        account_id,
        holder,
        name_key(name),
        name,
        most,
        CHANNEL,
    )


async def _rename(
    connection: Connection, account_id: int, holder: str, former: str, name: str
) -> None:
    """Claims and later messages follow the session, if the former name was still its own."""
    # In the order in which a claim, a send and a report take these locks.
    await connection.execute("SELECT FROM accounts WHERE id = $1 FOR NO KEY UPDATE", account_id)
    await connection.execute(
        "SELECT FROM hooked_sessions WHERE account_id = $1 AND holder = $2 FOR NO KEY UPDATE",
        account_id,
        holder,
    )
    await connection.execute(
        """
        WITH former AS (
            UPDATE given_names SET is_former = true
            WHERE account_id = $1 AND holder = $2 AND name_key = $3 RETURNING name_key
        ), moved AS (
            DELETE FROM claims WHERE account_id = $1 AND name_key IN (TABLE former) RETURNING *
        )
        INSERT INTO claims AS old SELECT $1, key, project, $4, $5, note, expires_at FROM moved
        ON CONFLICT (account_id, key, project, name_key) DO UPDATE SET
            expires_at = greatest(old.expires_at, excluded.expires_at)
        """,
        account_id,
        holder,
        name_key(former),
        name_key(name),
        name,
    )
