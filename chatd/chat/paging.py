"""How results are cut to a size that every client passes on whole. Nothing here does I/O."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from chatd.chat.message import Message
from chatd.common.formats import Json, json_size

# Codex removes the middle of a result above about 11,700 bytes, and leaves its cursor.
MAX_RESULT_BYTES = 10_000
# Room for a result's own fields: three 19-digit numbers, a free name, and an account name of 64
# wide characters.
HEADER_BYTES = 500


@dataclass(slots=True)
class Page:
    next_after_seq: int
    has_more: bool
    latest_seq: int
    account: str
    messages: Sequence[Message]
    expired_through: int | None = None
    has_earlier: bool = False
    free_name: str | None = None

    def as_dict(self) -> Json:
        return {
            "next_after_seq": self.next_after_seq,
            "has_more": self.has_more,
            "latest_seq": self.latest_seq,
            **({"expired_through": self.expired_through} if self.expired_through else {}),
            **({"has_earlier": True} if self.has_earlier else {}),
            **({"free_name": self.free_name} if self.free_name else {}),
            "account": self.account,
            "messages": [message.as_dict() for message in self.messages],
        }


def fit(
    messages: Iterable[Message], limit: int, budget: int = MAX_RESULT_BYTES
) -> tuple[list[Message], bool]:
    """Take what one page holds, and say whether any was left over. The first always fits."""
    taken: list[Message] = []
    budget -= HEADER_BYTES
    for message in messages:
        budget -= message.size + len(",")
        if taken and (budget < 0 or len(taken) == limit):
            return taken, True
        taken.append(message)
    return taken, False


def fit_lists(lists: Mapping[str, Sequence[object]]) -> Json:
    """Take from the front of each list in turn, and count in `omitted` what did not fit."""
    kept: dict[str, list[object]] = {name: [] for name in lists}
    budget = MAX_RESULT_BYTES - HEADER_BYTES
    for entries in zip_longest(*lists.values()):
        for name, entry in zip(lists, entries, strict=True):
            if entry is not None and (budget := budget - json_size(entry) - len(",")) >= 0:
                kept[name].append(entry)
        if budget < 0:
            break
    omitted = {name: left for name in lists if (left := len(lists[name]) - len(kept[name]))}
    return {**kept, "omitted": omitted} if omitted else kept
