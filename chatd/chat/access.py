"""The only way from a caller to an account's rows, so that no operation can forget the check.

An operation takes an `Access`, and only the `Gate` makes one. Sends and reads save that round
trip: they fetch the right to use the account in their own statement, and `Snapshot` judges it.
"""

from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from functools import partial

from asyncpg import Record

from chatd.chat import snapshot
from chatd.chat.fair_share import FairShare
from chatd.chat.model import Query
from chatd.chat.snapshot import Snapshot
from chatd.common.caller import Caller
from chatd.db.pool import Connection, Database


@dataclass(frozen=True)
class Access:
    """An admitted caller. Whatever is at or below `latest_seq` may be handed out to it."""

    caller: Caller
    latest_seq: int
    expired_through: int
    _shares: FairShare

    async def fetch(self, sql: str, *args: object, scan: bool = False) -> list[Record]:
        """Run a statement whose `$1` is the caller's account."""
        account_id = self.caller.account_id
        return await self._shares.fetch(account_id, sql, account_id, *args, scan=scan)

    def one_at_a_time(self) -> AbstractAsyncContextManager[Connection]:
        return self._shares.one_at_a_time(self.caller.account_id)


class Gate:
    def __init__(self, db: Database) -> None:
        self._shares = FairShare(db)
        self._numbering = db.numbering

    async def admit(self, caller: Caller) -> Access:
        return self.grant(await self.head(caller.account_id), caller)

    async def head(self, account_id: int) -> Snapshot:
        """Who may use the account now, for judging many callers at once."""
        fetch = partial(self._shares.fetch, account_id)
        head = (await snapshot.heads(fetch, [account_id]))[account_id]
        self._numbering.saw(account_id, head.latest_seq)
        return head

    def grant(self, head: Snapshot, caller: Caller) -> Access:
        head.admit(caller)
        return Access(caller, head.latest_seq, head.expired_through, self._shares)

    async def snapshot(
        self, caller: Caller, query: Query, budget: int, *, scan: bool = False
    ) -> Snapshot:
        fetch = partial(self._shares.fetch, caller.account_id, scan=scan)
        state = await snapshot.take(fetch, caller.account_id, [caller.credential], query, budget)
        self._numbering.saw(caller.account_id, state.latest_seq)
        state.admit(caller)
        return state
