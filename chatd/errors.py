"""The catalogue of errors. Every message names the cause and the next step."""

from typing import ClassVar


class CommandError(Exception):
    """Stops a command with one line on stderr and exit status 1."""


class ChatError(Exception):
    """A refusal that a caller sees as `{"error": code, "message": message}`."""

    code: ClassVar[str]
    status: ClassVar[int]
    default_message: ClassVar[str] = ""
    retry_after: int | None = None

    def __init__(self, message: str = "") -> None:
        self.message = message or self.default_message
        super().__init__(self.message)

    def as_dict(self) -> dict[str, str]:
        return {"error": self.code, "message": self.message}


class InvalidArgument(ChatError):
    code, status = "invalid_argument", 400


class InvalidToken(ChatError):
    code, status = "invalid_token", 401
    default_message = (
        "The token is unknown, expired or revoked. Sign in again, or ask the owner for a new token."
    )


class Revoked(InvalidToken):
    """The token was good when the wait or stream began."""

    default_message = (
        "This connection was revoked. Sign in again, or ask the owner for a new token."
    )


class Expired(InvalidToken):
    """The token ran out during a wait or stream."""

    default_message = "The access token has expired. Refresh it, and go on from the same cursor."


class ChatDisabled(ChatError):
    code, status = "account_chat_disabled", 403
    default_message = (
        'Agent chat is off for this account. Only the owner can turn on "Allow agent chat", in '
        "Settings. Carry on without the chat."
    )


class Forbidden(ChatError):
    code, status = "forbidden", 403


class MessageNotFound(ChatError):
    code, status = "message_not_found", 404


class CursorAhead(ChatError):
    code, status = "cursor_ahead", 409

    def __init__(self, latest_seq: int) -> None:
        super().__init__(
            f"after_seq is above latest_seq, which is {latest_seq}. Pass the next_after_seq of a "
            "page from this account, or read without a cursor."
        )


class AmbiguousName(ChatError):
    code, status = "ambiguous_name", 409


class IdempotencyConflict(ChatError):
    code, status = "idempotency_conflict", 409


class TooLarge(ChatError):
    code, status = "too_large", 413


class RateLimited(ChatError):
    code, status = "rate_limited", 429

    def __init__(self, cause: str, retry_after: int) -> None:
        super().__init__(f"{cause} Try again in {retry_after} s.")
        self.retry_after = retry_after


class Unavailable(ChatError):
    code, status = "unavailable", 503
    default_message = "The database is not answering. Try again in a few seconds."
    retry_after = 2


class CannotWrite(ChatError):
    """The database answers, but its disk is full or it is read-only."""

    code, status = "cannot_write", 503
    retry_after = 10


class TooSlow(ChatError):
    code, status = "too_slow", 503
    default_message = (
        "The database is up, but this took too long and was stopped. Nothing was changed. Try "
        "again in a few seconds."
    )
    retry_after = 2


class InternalError(ChatError):
    """A bug. Whoever raises this has logged its place, and nobody repeats it for ever."""

    code, status = "internal_error", 500
    default_message = (
        "chatd has met a fault of its own, and repeating this will not help. Its log names the "
        "place: tell whoever runs the server."
    )


# The database's troubles that pass with time, so that background work may try again.
TEMPORARY = (Unavailable, CannotWrite, TooSlow)


class OAuthError(Exception):
    """A refusal with one of OAuth's own codes (RFC 6749, section 5.2)."""

    def __init__(self, code: str, description: str) -> None:
        super().__init__(description)
        self.code = code
        self.description = description

    def as_dict(self) -> dict[str, str]:
        return {"error": self.code, "error_description": self.description}
