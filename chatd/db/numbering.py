"""Keeps a number from being used twice in a database that has lost its latest commits.

A copy gives itself away by its origin, which the SQL function `move_numbering` checks. A database
that was rewound in place does not, so a process also remembers the numbers that it has seen.
Either event ends every connection, so it is enough to check each new one.
"""

import logging

from chatd.db.connecting import Direct

log = logging.getLogger(__name__)

# The least that move_numbering() adds, since agents may hold cursors past the end of what is left.
GAP = 1_000_000


class Numbering:
    def __init__(self) -> None:
        # By account.
        self._highest: dict[int, int] = {}

    def saw(self, account_id: int, seq: int) -> None:
        """Remember a committed number that came from the tables."""
        self._highest[account_id] = max(seq, self._highest.get(account_id, 0))

    def heard(self, account_id: int, seq: int) -> None:
        """Any role may send a notification, so one counts for too little to use the numbers up."""
        self.saw(account_id, min(seq, self._highest.get(account_id, 0) + GAP))

    async def check(self, connection: Direct) -> None:
        """Make the numbering jump if it must. Call this before any other use of a connection."""
        if not await connection.fetchval("SELECT to_regproc('move_numbering') IS NOT NULL"):
            return
        if await connection.fetchval("SELECT move_numbering()"):
            log.warning("the database is a promoted standby or a copy, so the numbering has jumped")
        if await self._lost(connection) and await self._jump(connection):
            log.warning("the database has gone back in time, so the numbering has jumped")

    async def _lost(self, connection: Direct) -> dict[int, int]:
        """The highest number seen in each account whose counter is now below it."""
        # Copied first, since a number that is seen during the query may be newer than its answer.
        seen = self._highest.copy()
        rows = await connection.fetch("SELECT id, latest_seq FROM accounts")
        counters: dict[int, int] = {row["id"]: row["latest_seq"] for row in rows}
        # After a rewind, a new account can get the id of one that is gone.
        for gone in seen.keys() - counters.keys():
            self._highest.pop(gone, None)
        for account_id, counter in counters.items():
            self.saw(account_id, counter)
        return {each: seen[each] for each in counters if counters[each] < seen.get(each, 0)}

    async def _jump(self, connection: Direct) -> bool:
        async with connection.transaction():
            # Of several that arrive at once, the others wait here and then find nothing lost.
            await connection.execute("SELECT FROM numbering FOR UPDATE")
            if not (lost := await self._lost(connection)):
                return False
            # Every account jumps, since another instance may have seen more.
            await connection.execute(
                "UPDATE numbering SET origin = 'a rewind'; SELECT move_numbering()"
            )
            # That falls short if the rewind undid several earlier jumps.
            await connection.executemany(
                "UPDATE accounts SET latest_seq = greatest(latest_seq, $2) WHERE id = $1",
                [(account_id, seq + GAP) for account_id, seq in lost.items()],
            )
        return True
