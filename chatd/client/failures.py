"""How a call to the server can fail."""

from chatd.errors import CommandError


class Outage(CommandError):
    """The server is down, busy or out of reach, and may be back soon."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Refusal(CommandError):
    """The server has answered, and would answer a repeat in the same way."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code
        self.message = message


class NotSignedIn(CommandError):
    def __init__(self, url: str) -> None:
        super().__init__(f"not signed in to {url}. Run chatd login, or set CHATD_TOKEN.")
