"""What the owner's page shows beside a message: its replies, and whom it still awaits."""

from collections.abc import Sequence
from typing import NamedTuple

from chatd.chat.access import Access
from chatd.chat.inbox import questions
from chatd.chat.inbox.questions import Awaited
from chatd.chat.message import Message


class Marks(NamedTuple):
    # The SQL function `is_for_owner` has decided this.
    for_owner: set[int]
    # By number, as of the message `counted_through`.
    replies: dict[int, int]
    counted_through: int
    awaited: dict[int, Awaited]


async def marks(access: Access, messages: Sequence[Message]) -> Marks:
    seqs = [message.seq for message in messages]
    for_owner = await access.fetch(
        "SELECT seq FROM messages "
        "WHERE account_id = $1 AND seq = ANY ($2) AND owner_has_seen IS NOT NULL",
        seqs,
    )
    replies = await access.fetch(
        """
        SELECT reply_to, count(*) FROM messages
        WHERE thread = ANY ($2) AND account_id = $1 AND seq > $3 AND seq <= $4
            AND reply_to = ANY ($5)
        GROUP BY reply_to
        """,
        *([*{message.thread for message in messages}], min(seqs), access.latest_seq, seqs),
    )
    return Marks(
        {seq for (seq,) in for_owner},
        {row["reply_to"]: row["count"] for row in replies},
        access.latest_seq,
        {each.seq: each for each in await questions.awaited(access, seqs)},
    )
