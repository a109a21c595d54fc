"""What happens when a sender waits for the replies to its message."""

import time
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from chatd.chat.access import Access, Gate
from chatd.chat.inbox.audience import Clerk
from chatd.chat.message import COLUMN_NAMES, COLUMNS, Message
from chatd.chat.messages.receipts import Receipt
from chatd.chat.model import MAX_LIMIT, Query
from chatd.chat.paging import fit
from chatd.chat.sessions.liveness import Entry
from chatd.chat.sessions.presence import Presence
from chatd.chat.sessions.states import STUCK_SECONDS
from chatd.chat.snapshot import Snapshot
from chatd.chat.waiting import rooms
from chatd.chat.waiting.seats import Seat
from chatd.common.caller import Caller
from chatd.common.formats import json_size
from chatd.errors import TEMPORARY, InvalidToken, Revoked


class Outlook(NamedTuple):
    """What has become of a message, at one instant."""

    latest_seq: int
    # Another message has been addressed to the sender.
    is_cut_short: bool
    is_paused: bool
    # The keys of the addressees that may yet reply.
    awaited: list[str]


class Ask(Seat):
    def __init__(
        self,
        hub: rooms.Hub,
        gate: Gate,
        presence: Presence,
        clerk: Clerk,
        caller: Caller,
        receipt: Receipt,
    ) -> None:
        others = [key for key in receipt.result.audience or () if key != receipt.result.sender]
        super().__init__(hub, caller, *map(rooms.reader, others))
        self._receipt = replace(receipt, replies=(), still_awaited=others)
        self._gate, self._presence, self._clerk = gate, presence, clerk
        # A repeat goes on from now. A first send may share its commit with later ones.
        is_repeat = receipt.result.outcome == "duplicate"
        self._through = self._began_after = receipt.latest_seq if is_repeat else receipt.seq

    async def replies(self, budget: int) -> Receipt:
        """Wait, and return the receipt as it then stands. An outage does not end the wait."""
        draft = self._receipt.draft
        deadline = time.monotonic() + draft.timeout_seconds
        self.until_exit.enter_context(
            self._presence.showing(Entry(self.caller, draft.session_name))
        )
        # Its hook must know that the replies are on their way here.
        await self._presence.flush()
        while not self.ended and time.monotonic() < deadline:
            with suppress(*TEMPORARY):
                outlook = await self._look(await self._admit())
                self._through = outlook.latest_seq
                if outlook.is_cut_short or outlook.is_paused or not outlook.awaited:
                    return await self._finish(await self._admit(), outlook, budget)
            # Nothing announces that a session has been blocked for long.
            await self.sleep(min(deadline, time.monotonic() + rooms.POLL_SECONDS))
        return await self.replies_so_far(budget)

    async def replies_so_far(self, budget: int) -> Receipt:
        """This needs no seat."""
        with suppress(*TEMPORARY):
            outlook = await self._look(await self._admit())
            return await self._finish(await self._admit(), outlook, budget)
        return self._receipt

    def _take(self, state: Snapshot, cursor: int) -> None:
        seq, sender = self._receipt.seq, self._receipt.result.sender
        news = (message for message in state.messages if message.seq > cursor)
        if not state.complete or any(
            m.reply_to == seq or sender in (m.audience or ()) for m in news
        ):
            self.nudge()
        self._through = state.latest_seq

    async def _admit(self) -> Access:
        try:
            return await self._gate.admit(self.caller)
        except InvalidToken:
            raise Revoked from None

    async def _look(self, access: Access) -> Outlook:
        """In one statement, so that no session's end is seen without the reply before it."""
        receipt = self._receipt
        rows = await access.fetch(
            """
            WITH replies AS MATERIALIZED (
                SELECT seq, sender FROM messages
                WHERE thread = $3 AND account_id = $1 AND seq > $2 AND reply_to = $2
                    AND sender = ANY ($4)
            )
            SELECT latest_seq,
                EXISTS (
                    SELECT FROM record_of($1, $5) AS asker,
                        addressed JOIN messages AS other USING (account_id, seq)
                    WHERE other.account_id = $1 AND addressed.name_key = $5 AND seq > $6
                        AND seq NOT IN (SELECT seq FROM replies)
                        AND sender <> $5 AND NOT is_excluded(asker, other)
                ),
                EXISTS (
                    SELECT FROM named_sessions
                    WHERE account_id = $1 AND name_key = $5 AND live AND reason = 'paused'
                ),
                ARRAY(
                    SELECT key FROM unnest($4::text[]) AS key,
                        record_of($1, key) AS addressee, standing_of($1, key), messages AS asked
                    WHERE asked.account_id = $1 AND asked.seq = $2
                        AND key NOT IN (SELECT sender FROM replies) AND (
                        state = 'ended' OR is_excluded(addressee, asked)
                        -- After an error, this very message may be what makes it try again.
                        OR state = 'blocked' AND now() - make_interval(secs => $7) >= greatest(
                            since, CASE reason WHEN 'error' THEN asked.created_at END
                        )
                        -- It has got the message and ended its turn, which only a hook can see.
                        OR (state IN ('idle', 'offline') OR reason = 'paused')
                        AND NOT asked.seq <@ inbox AND EXISTS (
                            SELECT FROM named_sessions
                            WHERE account_id = $1 AND name_key = key AND live AND NOT in_turn
                        )
                    ) IS NOT TRUE
                )
            FROM accounts WHERE id = $1
            """,
            receipt.seq,
            receipt.result.thread,
            receipt.still_awaited,
            receipt.result.sender,
            self._began_after,
            STUCK_SECONDS,
        )
        if not rows:
            raise Revoked
        return Outlook(*rows[0])

    async def _finish(self, access: Access, outlook: Outlook, budget: int) -> Receipt:
        receipt = replace(self._receipt, latest_seq=access.latest_seq)
        rows = await access.fetch(
            f"""
            SELECT {COLUMNS}, count(*) OVER () AS total FROM messages
            WHERE thread = $3 AND account_id = $1 AND reply_to = $2 AND sender = ANY ($4)
                AND seq > $2 AND seq <= $5
            ORDER BY seq LIMIT {MAX_LIMIT}
            """,
            receipt.seq,
            receipt.result.thread,
            receipt.still_awaited,
            access.latest_seq,
        )
        found = [Message(*row[: len(COLUMN_NAMES)]) for row in rows]
        replies, _ = fit(found, MAX_LIMIT, budget - 2 * json_size(receipt.as_dict()))
        seqs = [reply.seq for reply in replies]
        [receipt] = await self._clerk.fill_in(self.caller.account_id, [receipt], seqs)
        if seqs:
            # They stay in the inbox, as a page does that comes after a wait.
            calls = self._presence.used(self.caller, receipt.draft.session_name, access.latest_seq)
            calls.add_page(Query(for_me=True), seqs, seqs[-1], after_a_wait=True)
        return replace(
            receipt,
            replies=replies,
            omitted=rows[0]["total"] - len(replies) if rows else 0,
            still_awaited=[key for key in outlook.awaited if all(m.sender != key for m in found)],
            is_paused=outlook.is_paused,
        )
