"""What the owner is alerted to. The SQL function `alerts` is the rule."""

from chatd.chat.access import Access
from chatd.chat.model import MAX_COUNT
from chatd.chat.sessions import states
from chatd.common.alerts import Alert


async def current(access: Access) -> list[Alert]:
    """The messages, oldest first, and then the blocked sessions."""
    rows = await access.fetch(
        f"SELECT tag, session_name, reason, seq FROM alerts($1, $2, {MAX_COUNT}) "
        "WHERE seq IS NULL OR seq <= $3 ORDER BY seq, since, tag",
        states.STUCK_SECONDS,
        access.latest_seq,
    )
    return [Alert.of(*row) for row in rows]
