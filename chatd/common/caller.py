"""Who is calling: what `auth` establishes and `chat` acts on."""

from dataclasses import dataclass

OWNER_NAME = "owner"
OWNER_CONNECTION = "browser"


@dataclass(frozen=True, slots=True)
class Caller:
    account_id: int
    account: str
    connection_id: str
    # The caller's row in the `live_credentials` view. Every send and read looks it up again, so
    # holding a Caller grants nothing.
    credential: str

    @property
    def is_owner(self) -> bool:
        return self.connection_id == OWNER_CONNECTION
