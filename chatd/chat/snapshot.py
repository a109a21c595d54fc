"""One account at one instant: who may use it, and some of its messages."""

from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from asyncpg import Record

from chatd.chat.message import COLUMN_NAMES, COLUMNS, Message
from chatd.chat.model import Query
from chatd.chat.paging import Page, fit
from chatd.common.caller import Caller
from chatd.errors import ChatDisabled, InvalidToken

# One statement looks at no more messages than this, however many of them a reader excludes.
STEP_MESSAGES = 1000

# How far one step looks, as `edge`, and the messages that it finds there.
ANY_MESSAGES = (
    # From the next stored message, since a restore leaves a gap in the numbers.
    """least(latest_seq, $8 + (
        SELECT min(seq) FROM messages WHERE account_id = $1 AND seq > greatest($3, expired_through)
    )) AS edge""",
    f"""SELECT {COLUMNS} FROM messages
    WHERE account_id = $1 AND seq > greatest($3, expired_through) AND seq <= edge
        AND topic <> ALL ($4) AND session_name <> ALL ($5)
    ORDER BY seq LIMIT $6 + 1""",
)
MAIL = (
    "mail_after($1, $8, greatest($3, expired_through), latest_seq, $4, $5, $6 + 1, $9)",
    f"""SELECT found.* FROM unnest(seqs) AS number, LATERAL (
        SELECT {COLUMNS} FROM messages WHERE account_id = $1 AND seq = number LIMIT 1
    ) AS found""",
)

Fetch = Callable[..., Awaitable[list[Record]]]


@dataclass(frozen=True, slots=True)
class Snapshot:
    chat_enabled: bool = False
    # Those of the credentials asked about that are valid. None is, once the account is deleted.
    live: Collection[str] = ()
    latest_seq: int = 0
    expired_through: int = 0
    # `messages` holds all that were asked for after `after_seq`, up to and including `through`.
    after_seq: int = 0
    through: int = 0
    messages: Sequence[Message] = ()

    @property
    def complete(self) -> bool:
        return self.through >= self.latest_seq

    def admit(self, caller: Caller, *, sending: bool = False) -> None:
        """The rule of access. With the chat off, the owner may still read."""
        if caller.credential not in self.live:
            raise InvalidToken
        if not self.chat_enabled and (sending or not caller.is_owner):
            raise ChatDisabled

    def wanted(self, query: Query, cursor: int) -> Iterator[Message]:
        return (
            message
            for message in self.messages
            if message.seq > cursor
            and message.topic not in query.exclude_topics
            and message.session_name not in query.exclude_sessions
        )

    def page(self, caller: Caller, query: Query, cursor: int) -> Page:
        """The page for a reader that has passed everything up to `cursor`."""
        self.admit(caller)
        messages, has_more = fit(self.wanted(query, cursor), query.limit)
        missed = query.after_seq is not None and query.after_seq < self.expired_through
        return Page(
            next_after_seq=messages[-1].seq if has_more else self.latest_seq,
            has_more=has_more,
            latest_seq=self.latest_seq,
            account=caller.account,
            messages=messages,
            expired_through=self.expired_through if missed else None,
        )


async def take(
    fetch: Fetch,
    account_id: int,
    credentials: Collection[str],
    query: Query,
    budget: int,
) -> Snapshot:
    """Fetch what `limit` and `budget` allow and one message more, within one step."""
    step, found = MAIL if query.for_me else ANY_MESSAGES
    rows = await fetch(
        f"""
        SELECT next.*, chat_enabled, latest_seq, expired_through, edge,
            ARRAY(SELECT id FROM live_credentials WHERE account_id = $1 AND id = ANY ($2)) AS live
        FROM accounts CROSS JOIN {step}
        LEFT JOIN LATERAL (
            SELECT *, sum(octet_length(body)) OVER (ORDER BY seq ROWS UNBOUNDED PRECEDING)
                AS running_bytes
            FROM ({found}) AS next
        ) AS next ON running_bytes - octet_length(body) <= $7
        WHERE id = $1
        ORDER BY seq
        """,
        account_id,
        list(credentials),
        query.after_seq,
        query.exclude_topics,
        query.exclude_sessions,
        query.limit,
        budget,
        *((query.key, query.only_inbox) if query.for_me else (STEP_MESSAGES,)),
    )
    if not rows:
        return Snapshot()
    last = rows[-1]
    messages = [Message(*row[: len(COLUMN_NAMES)]) for row in rows if row["seq"]]
    cut_short = len(messages) > query.limit or (last["running_bytes"] or 0) > budget
    return Snapshot(
        last["chat_enabled"],
        frozenset(last["live"]),
        last["latest_seq"],
        last["expired_through"],
        query.after_seq or 0,
        last["seq"] if cut_short else last["edge"],
        messages,
    )


async def heads(fetch: Fetch, account_ids: Collection[int]) -> dict[int, Snapshot]:
    """The state of any number of accounts, without their messages, in one query."""
    asked = list(account_ids)
    rows = await fetch(
        """
        SELECT id, chat_enabled, latest_seq, expired_through, ARRAY(
            SELECT live.id FROM live_credentials AS live WHERE account_id = accounts.id
        ) AS live
        FROM accounts WHERE id = ANY ($1)
        """,
        asked,
    )
    return dict.fromkeys(asked, Snapshot()) | {
        account_id: Snapshot(enabled, frozenset(live), latest, expired, latest, latest)
        for account_id, enabled, latest, expired, live in rows
    }
