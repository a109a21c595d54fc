"""Which sessions use each of an account's connections."""

from collections import defaultdict

from chatd.chat.access import Access
from chatd.common.names import OWNER_NAME


async def session_names(access: Access) -> defaultdict[str, list[str]]:
    """By connection, every name that has used it or is listening on it."""
    rows = await access.fetch(
        """
        SELECT DISTINCT ON (connection_id, name_key) connection_id, session_name FROM (
            SELECT account_id, connection_id, name_key, session_name FROM presence
            UNION ALL
            SELECT account_id, connection_id, name_key, session_name FROM live_attendance
        ) AS sessions
        WHERE account_id = $1 AND name_key <> $2 ORDER BY connection_id, name_key, session_name
        """,
        OWNER_NAME,
    )
    names = defaultdict(list)
    for connection_id, name in rows:
        names[connection_id].append(name)
    return names
