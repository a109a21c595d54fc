"""The chore that pushes new alerts. It shares nothing with a send, and so can delay none."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress

from chatd.chat.owner_view import OwnerView
from chatd.common.alerts import Alert, Told
from chatd.common.caller import Caller
from chatd.common.formats import to_bytes, to_json
from chatd.db.pool import Database
from chatd.errors import ChatError
from chatd.push import posting, subscriptions
from chatd.push.protocol import Subscription
from chatd.push.subscriptions import Turn

log = logging.getLogger(__name__)

LOOK_SECONDS = 3.0
# While no browser has subscribed. The instance that takes the first subscription starts at once.
IDLE_SECONDS = 300.0
FIRST_RETRY_SECONDS = 5.0
LONGEST_RETRY_SECONDS = 900.0
# The service worker shows no more, and they fit in the 4 KB that every service takes.
MOST_IN_A_PUSH = 5


class Pusher:
    def __init__(self, db: Database, view: OwnerView) -> None:
        self._db, self._view = db, view
        self._subscribed = asyncio.Event()

    async def subscribe(self, caller: Caller, subscription: Subscription) -> None:
        """The alerts that there are now are on the owner's screen, and are not pushed."""
        told = Told(0).after(await self._view.alerts(caller))
        await subscriptions.store(self._db, caller, subscription, told)
        self._subscribed.set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as pushes:
            while True:
                self._subscribed.clear()
                pause = LOOK_SECONDS
                with suppress(ChatError):
                    if await subscriptions.exist(self._db):
                        for turn in await subscriptions.take_turns(self._db):
                            pushes.create_task(self._take(turn))
                    else:
                        pause = IDLE_SECONDS
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._subscribed.wait(), pause)

    async def _take(self, turn: Turn) -> None:
        """If the database fails meanwhile, the turn runs out and is taken again."""
        try:
            await self._push(turn)
        except ChatError:
            pass
        except Exception:
            # One browser's trouble must not end the process, as a chore's failure does.
            log.exception("a push met a fault in chatd")

    async def _push(self, turn: Turn) -> None:
        # This also checks that the sign-in still holds.
        alerts, account = await self._view.alerts(turn.caller), turn.caller.account
        try:
            if news := turn.told.news(alerts):
                await posting.post(_content(news), turn.subscription, turn.private_key)
        except posting.Gone:
            await subscriptions.end(self._db, turn.caller, turn.subscription.endpoint)
            log.info("push subscription ended by its service: account=%s", account)
        except posting.Failure as failure:
            pause = max(failure.retry_after, FIRST_RETRY_SECONDS * 2 ** min(turn.failures, 20))
            pause = min(pause, LONGEST_RETRY_SECONDS)
            await subscriptions.note_failure(self._db, turn, str(failure), pause)
            log.warning("push failed: %s: account=%s retry_seconds=%g", failure, account, pause)
        else:
            await subscriptions.note_success(self._db, turn, turn.told.after(alerts))


def _content(news: Sequence[Alert]) -> bytes:
    last = [alert.as_dict() for alert in news[-MOST_IN_A_PUSH:]]
    return to_bytes(to_json({"alerts": last, "total": len(news)}))
