"""The chat as MCP, HTTP and the pages use it. It reaches an account only through the gate."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext, suppress
from dataclasses import replace

from chatd.chat.access import Gate
from chatd.chat.claims import holding
from chatd.chat.claims.keys import ClaimRequest, ReleaseRequest
from chatd.chat.claims.spellings import respell_claim, respell_release
from chatd.chat.claims.waiting import take_when_free
from chatd.chat.inbox.asks import Ask
from chatd.chat.inbox.audience import Clerk
from chatd.chat.inbox.backlog import Backlog, Followed, backlogs, outstanding
from chatd.chat.inbox.listeners import Listener
from chatd.chat.inbox.lookout import Interest, Lookout
from chatd.chat.message import Message
from chatd.chat.messages import owner, reading, search
from chatd.chat.messages.receipts import Receipt
from chatd.chat.messages.sending import Writer
from chatd.chat.model import Draft, Query
from chatd.chat.overlaps.listing import changed_by
from chatd.chat.overview import Overview, overview
from chatd.chat.owner_view import OwnerView
from chatd.chat.paging import MAX_RESULT_BYTES, Page
from chatd.chat.sessions import connection_use, free_names, joining, reports
from chatd.chat.sessions.joining import Joiner
from chatd.chat.sessions.presence import Presence
from chatd.chat.sessions.reports import Report
from chatd.chat.waiting.rooms import CLAIMS, Hub, reader
from chatd.chat.waiting.seats import Seat
from chatd.chat.waiting.waits import Wait
from chatd.common.caller import Caller
from chatd.common.formats import Json
from chatd.common.names import name_key
from chatd.common.throttle import Throttle
from chatd.config import Settings
from chatd.db.pool import Database
from chatd.errors import TEMPORARY, ChatDisabled, CursorAhead, InvalidToken, RateLimited

# A sender that retries in a tight loop would otherwise fill the event loop with its refusals.
REFUSAL_PAUSE_SECONDS = 0.25

# Lets a transport keep a wait alive and cancel it. It gets the seat, and the wait's seconds.
Attend = Callable[[Seat, float], AbstractContextManager[object]]


def unattended(seat: Seat, seconds: float) -> AbstractContextManager[object]:
    return nullcontext()


class Chat:
    def __init__(self, db: Database, settings: Settings) -> None:
        self.hub = Hub(db, settings.max_waiters_per_account)
        self.presence = Presence(db)
        self._gate = Gate(db)
        self._lookout = Lookout(self._gate, self.presence)
        self._clerk = Clerk(db, self.presence)
        self._writer = Writer(db, self.hub.waiters, self._clerk.fill_in)
        self.owner_view = OwnerView(self.hub, self._gate, self.presence)
        rate = settings.send_rate_per_minute
        self._rate = Throttle(rate, f"This connection may send or claim {rate} times a minute.")

    async def send(
        self,
        caller: Caller,
        draft: Draft,
        attend: Attend = unattended,
        budget: int = reading.BULK_BYTES,
    ) -> Receipt:
        """With a timeout it waits for replies, and gives as many as fit in `budget` bytes."""
        await self._spend(caller)
        receipt = await self._writer.send(caller, draft)
        if not caller.is_owner:
            self.presence.used(caller, draft.session_name, receipt.latest_seq)
        if not draft.timeout_seconds:
            return receipt
        ask = Ask(self.hub, self._gate, self.presence, self._clerk, caller, receipt)
        try:
            # With too many waits open, it still answers.
            with suppress(RateLimited), ask, attend(ask, draft.timeout_seconds):
                return await ask.replies(budget)
            return await ask.replies_so_far(budget)
        except (InvalidToken, ChatDisabled) as refusal:
            raise type(refusal)(f"{refusal.message} Message {receipt.seq} was sent.") from None

    async def read(self, caller: Caller, query: Query) -> Page:
        if query.session_name and query.after_seq is None:
            await self.presence.flush()
        page = await reading.read(self._gate, caller, query)
        if query.session_name:
            self.presence.handed(caller, query, page, after_a_wait=False)
            await self.presence.flush()
        return page

    def wait(self, caller: Caller, query: Query) -> Wait:
        """Use as `with chat.wait(...) as wait`. The query must have a cursor."""
        return Wait(self.hub, self._gate, self.presence, caller, query)

    async def start(self, caller: Caller, query: Query, *, past_own: bool = False) -> int:
        """Where following the chat starts: at the end, unless that would pass a name's unseen."""
        await self.presence.flush()
        access = await self._gate.admit(caller)
        if query.session_name:
            self.presence.appeared(caller, query.session_name, access.latest_seq)
        return (await reading.default_start(access, query, past_own=past_own))[0]

    def everything(self, caller: Caller) -> AsyncIterator[Message]:
        return reading.everything(self._gate, caller)

    async def search(
        self, caller: Caller, wanted: search.Search, budget: int = MAX_RESULT_BYTES
    ) -> search.Found:
        return await search.search(await self._gate.admit(caller), wanted, budget)

    async def overview(self, caller: Caller) -> Overview:
        await self.presence.flush()
        found = await overview(await self._gate.admit(caller))
        # Once more, so that nothing from after a revocation is shown.
        return replace(found, latest_seq=(await self._gate.admit(caller)).latest_seq)

    async def backlog(self, caller: Caller, session_name: str) -> Backlog:
        await self.presence.flush()
        access = await self._gate.admit(caller)
        return (await backlogs(access, [Followed(name_key(session_name))]))[0]

    async def unread(self, caller: Caller, session_name: str, seconds: float) -> Backlog:
        """Return once the name has something unread or in its inbox, or after `seconds`."""
        deadline, ended = time.monotonic() + seconds, False
        while True:
            found = await self.backlog(caller, session_name)
            if not found.has_appeared:
                self.presence.appeared(caller, session_name, found.latest_seq)
                await self.presence.flush()
            left = deadline - time.monotonic()
            if found.unread or found.for_you or ended or left <= 0:
                return found
            with self.wait(caller, found.query(found.latest_seq, session_name)) as wait:
                ended = not (await wait.one_page(left)).messages

    @asynccontextmanager
    async def listen(self, interest: Interest) -> AsyncIterator[tuple[Json | None, Listener]]:
        """Gives the first event, and the listener that has the next ones."""
        with Listener(self.hub, self._lookout, self.presence, interest) as listener:
            access = await self._gate.admit(interest.entry.caller)
            yield await listener.first(access.latest_seq), listener

    async def confirm(self, caller: Caller, read: Query, got: Sequence[int] | None) -> None:
        """Record that a name has got these messages, or else all up to the read's cursor."""
        assert read.session_name
        await self.presence.flush()
        access, through = await self._gate.admit(caller), read.after_seq
        if through and through > access.latest_seq:
            raise CursorAhead(access.latest_seq)
        if got is None:
            got = await outstanding(access, name_key(read.session_name), through or 0)
        noted = self.presence.appeared(caller, read.session_name, access.latest_seq)
        noted.confirm(got, None if read.for_me else through)
        await self.presence.flush()

    async def join(self, caller: Caller, joiner: Joiner) -> Json:
        await self.presence.flush()
        return await joining.join(await self._gate.admit(caller), joiner)

    async def report(self, caller: Caller, report: Report) -> None:
        access = await self._gate.admit(caller)
        if report.ended:
            # A use of the name that is written after its end is taken for someone else's.
            await self.presence.flush()
        if not (key := await reports.store(access, report)):
            return
        # The stream is most often on this instance, and then needs no notification.
        self.hub.take_hint(caller.account_id, reader(key))
        if report.ended:
            await reports.end(access, report.holder)

    async def free_name(self, caller: Caller) -> str:
        return await free_names.free_name(await self._gate.admit(caller))

    async def claim(
        self, caller: Caller, wanted: ClaimRequest, attend: Attend = unattended
    ) -> holding.Verdict:
        await self._spend(caller)
        access = await self._gate.admit(caller)
        self.presence.used(caller, wanted.session_name, access.latest_seq)
        wanted = await respell_claim(access, wanted)
        if not wanted.timeout_seconds:
            verdict = await holding.take(self._gate, access, wanted)
        else:
            with Seat(self.hub, caller, CLAIMS) as seat, attend(seat, wanted.timeout_seconds):
                verdict = await take_when_free(self._gate, access, seat, wanted)
        if verdict.granted_until:
            # The keys are its own now, so an outage must not turn this into a failure.
            with suppress(*TEMPORARY):
                others = await changed_by(access, wanted.session_name, wanted.project, wanted.keys)
                verdict = replace(verdict, changed_by=others)
        return verdict

    async def release(self, caller: Caller, request: ReleaseRequest) -> list[str]:
        access = await self._gate.admit(caller)
        if not caller.is_owner:
            self.presence.used(caller, request.session_name, access.latest_seq)
        return await holding.release(access, await respell_release(access, request))

    async def sessions_by_connection(self, caller: Caller) -> defaultdict[str, list[str]]:
        await self.presence.flush()
        return await connection_use.session_names(await self._gate.admit(caller))

    async def would_reach(self, caller: Caller, draft: Draft) -> dict[str, str]:
        await self.presence.flush()
        return await owner.would_reach(await self._gate.admit(caller), draft)

    async def finish(self) -> None:
        """Let the sends that have begun commit, and write down the last of presence."""
        await self._writer.finish()
        await self.presence.flush()

    async def _spend(self, caller: Caller) -> None:
        try:
            self._rate.spend(caller.credential)
        except RateLimited:
            await asyncio.sleep(REFUSAL_PAUSE_SECONDS)
            raise
