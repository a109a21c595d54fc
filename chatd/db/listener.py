"""The process's one LISTEN connection, and the hints that travel over it.

A hint is an account's id and a subject: "message SEQ", "access", "claims", "alerts" or
"reader NAME_KEY". Hints only save time: whoever acts on one reads the truth from the tables, and a
lost one is made up for.
"""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from chatd.common import metrics
from chatd.db.connecting import Direct, connect
from chatd.db.failures import FAILURES
from chatd.db.pool import Connection

log = logging.getLogger(__name__)

CHANNEL = "chatd"
APPLICATION_NAME = "chatd listener"
# A connection behind a dead route looks idle. Only a ping tells the two apart.
PING_SECONDS = 5.0
PING_TIMEOUT_SECONDS = 3.0
RETRY_SECONDS = 0.25


async def announce_access_change(connection: Connection, account_id: int) -> None:
    """Call this first in a transaction that withdraws access.

    It takes the lock that sends take, so each send falls wholly before or after the change.
    """
    await connection.execute(
        "SELECT pg_notify($1, id || ' access') FROM accounts WHERE id = $2 FOR NO KEY UPDATE",
        CHANNEL,
        account_id,
    )


class Listener:
    def __init__(
        self,
        url: str,
        on_hint: Callable[[int, str], None],
        on_connect: Callable[[], None],
    ) -> None:
        self._url = url
        self._on_hint = on_hint
        self._on_connect = on_connect
        self._lost = False

    async def run(self) -> None:
        while True:
            with suppress(*FAILURES):
                connection = await connect(self._url, APPLICATION_NAME)
                try:
                    await self._listen(connection)
                finally:
                    connection.terminate()
            if not self._lost:
                self._lost = True
                log.warning("listener lost its connection")
            await asyncio.sleep(RETRY_SECONDS)

    async def _listen(self, connection: Direct) -> None:
        closed = asyncio.Event()
        connection.add_termination_listener(lambda _: closed.set())
        async with asyncio.timeout(PING_TIMEOUT_SECONDS):
            await connection.add_listener(CHANNEL, self._receive)
        if self._lost:
            self._lost = False
            metrics.LISTENER_RECONNECTS.inc()
            log.info("listener reconnected")
        self._on_connect()
        while not closed.is_set():
            try:
                async with asyncio.timeout(PING_SECONDS):
                    await closed.wait()
            except TimeoutError:
                await connection.execute("SELECT 1", timeout=PING_TIMEOUT_SECONDS)

    def _receive(self, _connection: object, _pid: int, _channel: str, payload: object) -> None:
        account_id, _, subject = str(payload).partition(" ")
        if account_id.isdecimal():
            self._on_hint(int(account_id), subject)
