"""What happens when a sender waits for the replies to its message."""

import time
from dataclasses import replace
from typing import NamedTuple

from chatd.chat.access import Gate
from chatd.chat.inbox.audience import Clerk
from chatd.chat.message import COLUMNS, Message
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
    # The keys that the sender and the addressees have now, and of those that may yet answer.
    asker: str
    addressees: list[str]
    awaited: list[str]
    answers: list[int]
    is_dismissed: bool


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
        self._awaited = others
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
        finished: Receipt | None = None

        async def look() -> float | None:
            nonlocal finished
            outlook = await self._look()
            if outlook.is_cut_short or outlook.is_paused or not outlook.awaited:
                finished = await self._finish(outlook, budget)
            # Nothing announces that a session has been blocked for long.
            return None if finished else rooms.POLL_SECONDS

        await self.hold_on(deadline, look, 0)
        return finished or await self.replies_so_far(budget)

    async def replies_so_far(self, budget: int) -> Receipt:
        """This needs no seat."""
        try:
            return await self._finish(await self._look(), budget)
        except InvalidToken:
            raise Revoked from None
        except TEMPORARY:
            return self._receipt

    def _take(self, state: Snapshot, cursor: int) -> None:
        seq, sender = self._receipt.seq, self._receipt.result.sender
        news = (message for message in state.messages if message.seq > cursor)
        if not state.complete or any(
            m.reply_to == seq or sender in (m.audience or ()) or m.sender in self._awaited
            for m in news
        ):
            self.nudge()
        self._through = state.latest_seq

    async def _look(self) -> Outlook:
        """In one statement, so that no session's end is seen without the answer before it."""
        result, access = self._receipt.result, await self._gate.admit(self.caller)
        rows = await access.fetch(
            """
            WITH asked AS MATERIALIZED (SELECT * FROM questions WHERE account_id = $1 AND seq = $2),
            answers AS MATERIALIZED (
                SELECT answer FROM asked WHERE answer > 0
                UNION SELECT seq FROM messages
                WHERE thread = $3 AND account_id = $1 AND seq > $2 AND reply_to = $2
                    AND sender IN (SELECT addressee FROM asked)
            )
            SELECT latest_seq,
                EXISTS (
                    SELECT FROM record_of($1, own) AS asker,
                        addressed JOIN messages AS other USING (account_id, seq)
                    WHERE other.account_id = $1 AND addressed.name_key = own AND seq > $6
                        AND seq NOT IN (TABLE answers)
                        AND sender <> own AND NOT is_excluded(asker, other)
                ),
                EXISTS (
                    SELECT FROM named_sessions
                    WHERE account_id = $1 AND name_key = own AND live AND reason = 'paused'
                ),
                own,
                ARRAY(
                    SELECT coalesce(addressee, key)
                    FROM unnest($4::text[]) WITH ORDINALITY AS named (key, number)
                    LEFT JOIN asked ON name_key = key ORDER BY number
                ),
                ARRAY(
                    SELECT addressee FROM asked JOIN messages AS question USING (account_id, seq),
                        record_of($1, addressee) AS who, standing_of($1, addressee)
                    WHERE answer IS NULL AND (
                        state = 'ended' OR is_excluded(who, question)
                        -- After an error, this very message may be what makes it try again.
                        OR state = 'blocked' AND now() - make_interval(secs => $7) >= greatest(
                            since, CASE reason WHEN 'error' THEN question.created_at END
                        )
                        -- It has got the message and ended its turn, which only a hook can see.
                        OR (state IN ('idle', 'offline') OR reason = 'paused')
                        AND NOT seq <@ inbox AND EXISTS (
                            SELECT FROM named_sessions
                            WHERE account_id = $1 AND name_key = addressee AND live AND NOT in_turn
                        )
                    ) IS NOT TRUE
                    ORDER BY array_position($4, asked.name_key::text COLLATE "default")
                ),
                ARRAY(SELECT answer FROM answers ORDER BY answer),
                EXISTS (SELECT FROM asked WHERE answer = 0)
            FROM accounts, LATERAL (SELECT (current_names($1, ARRAY[$5]))[1]) AS sender (own)
            WHERE id = $1
            """,
            *(result.seq, result.thread, result.audience or [], result.sender),
            *(self._began_after, STUCK_SECONDS),
        )
        if not rows:
            raise Revoked
        outlook = Outlook(*rows[0])
        self._through, self._awaited = outlook.latest_seq, outlook.awaited
        return outlook

    async def _finish(self, outlook: Outlook, budget: int) -> Receipt:
        access = await self._gate.admit(self.caller)
        result = self._receipt.result._replace(sender=outlook.asker, audience=outlook.addressees)
        receipt = replace(self._receipt, result=result, latest_seq=access.latest_seq)
        rows = await access.fetch(
            f"SELECT {COLUMNS} FROM messages WHERE account_id = $1 AND seq = ANY ($2) ORDER BY seq",
            outlook.answers[:MAX_LIMIT],
        )
        found = [Message(*row) for row in rows]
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
            omitted=len(outlook.answers) - len(replies),
            still_awaited=outlook.awaited,
            is_paused=outlook.is_paused,
            is_dismissed=outlook.is_dismissed,
        )
