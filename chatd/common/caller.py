"""Who is calling: what `auth` establishes and `chat` acts on."""

import math
from dataclasses import dataclass, field

OWNER_CONNECTION = "browser"


@dataclass(frozen=True, slots=True)
class Caller:
    account_id: int
    account: str
    connection_id: str
    # The caller's row in the `live_credentials` view. Every send and read looks it up again, so
    # holding a Caller grants nothing.
    credential: str
    # When the caller's token runs out, by time.monotonic().
    expires_at: float = field(default=math.inf, compare=False)

    @property
    def is_owner(self) -> bool:
        return self.connection_id == OWNER_CONNECTION
