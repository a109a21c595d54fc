"""What calls have shown of each name, until it is stored by the SQL function `note_calls`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from chatd.chat.model import Query
from chatd.common.formats import Json, to_json
from chatd.db.pool import Database

# The account, and the name's key.
Key = tuple[int, str]


@dataclass(slots=True)
class Calls:
    """Those under one name. Storing them twice does no harm."""

    session_name: str
    # The newest message at the first of them.
    latest_seq: int
    # The connections that it was used on, each with its spelling there.
    connections: dict[str, str] = field(default_factory=dict)
    pages: list[Json] = field(default_factory=list)

    def add_page(
        self, query: Query, seqs: Sequence[int], through: int, *, after_a_wait: bool
    ) -> None:
        """Nobody may be there any more to get a page that comes after a wait."""
        page: Json = {"after": query.after_seq, "after_a_wait": after_a_wait}
        if not query.for_me or query.exclude_topics or query.exclude_sessions:
            page |= {"exclude_topics": query.exclude_topics}
            page |= {"exclude_sessions": query.exclude_sessions}
        self.pages.append(page | {"seqs": seqs, "through": through, "for_me": query.for_me})

    def confirm(self, seqs: Sequence[int], read_through: int | None) -> None:
        """It has got these, and has read the whole chat that far."""
        page = {"seqs": seqs, "through": read_through, "after_a_wait": False, "for_me": False}
        self.pages.append(page)


async def store(db: Database, calls: Mapping[Key, Calls]) -> None:
    records = [
        {
            "account_id": account_id,
            "name_key": key,
            "session_name": each.session_name,
            "latest_seq": each.latest_seq,
            "connections": each.connections,
            "pages": each.pages,
        }
        for (account_id, key), each in calls.items()
    ]
    # Losing this can only make a name hear of a message again.
    await db.execute(
        "SELECT note_calls($1), set_config('synchronous_commit', 'off', true)", to_json(records)
    )
