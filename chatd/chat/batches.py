"""Lets an account's callers share work: those who come during one round share the next.

There is no timer. A round runs in a task of its own, so it goes on even if its callers hang up.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from chatd.errors import ChatError, InternalError

log = logging.getLogger(__name__)

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True, slots=True)
class Queued(Generic[Item, Result]):
    item: Item
    answer: asyncio.Future[Result | ChatError]

    def settle(self, outcome: Result | ChatError) -> None:
        if not self.answer.done():
            self.answer.set_result(outcome)


class Batches(Generic[Item, Result]):
    def __init__(
        self, work: Callable[[int, list[Queued[Item, Result]]], Awaitable[None]], most: int
    ) -> None:
        """`work` gets an account's id and at most `most` items, and settles each of them."""
        self._work, self._most = work, most
        self._queues: dict[int, list[Queued[Item, Result]]] = {}
        self._tasks: dict[int, asyncio.Task[None]] = {}

    async def submit(self, account_id: int, item: Item) -> Result:
        queued: Queued[Item, Result] = Queued(item, asyncio.get_running_loop().create_future())
        if account_id not in self._queues:
            self._queues[account_id] = []
            self._tasks[account_id] = asyncio.create_task(self._drain(account_id))
        self._queues[account_id].append(queued)
        if isinstance(outcome := await queued.answer, ChatError):
            raise outcome
        return outcome

    async def finish(self) -> None:
        await asyncio.gather(*self._tasks.values())

    async def _drain(self, account_id: int) -> None:
        queue = self._queues[account_id]
        failure: ChatError = InternalError()
        try:
            while batch := queue[: self._most]:
                await self._work(account_id, batch)
                del queue[: len(batch)]
        except ChatError as error:
            failure = error
        except Exception:
            log.exception("%s failed", self._work.__qualname__)
        finally:
            # Those behind a failed round would only meet the same trouble in turn.
            for queued in queue:
                queued.settle(failure)
            del self._queues[account_id], self._tasks[account_id]
