"""What a hook tells its keeper, whichever client ran it, and what it gets back."""

import json
from enum import StrEnum
from typing import Any, NamedTuple, Self

# How a wake that carries messages begins.
PAGE_LEAD = "chatd: new chat messages for"
# A call of one of these under a name is a use of the chat.
CHAT_TOOLS = ("send_message", "read_messages", "wait_for_messages")
# What a hook prints when the doctor runs it.
PROBED = {"chatd": "ok"}
# An event is overtaken by no more turns than this, and is known to be late by its `turn`.
REMEMBERED_TURNS = 20


class Kind(StrEnum):
    # The conversation began, or was resumed, cleared or compacted.
    START = "start"
    # Its terminal shows this conversation. If that is another than before, it counts as START.
    SHOWN = "shown"
    # The client took a prompt, typed or from a wake.
    PROMPT = "prompt"
    # The model asked for one of chatd's tools.
    CALLING = "calling"
    # Any tool has answered.
    CALLED = "called"
    # That was one of chatd's. The hook left this in the keeper's inbox, so it may be late.
    USED = "used"
    # The model ended its turn.
    STOP = "stop"
    # An error ended the turn.
    FAILED = "failed"
    # The user stopped the turn.
    CANCELLED = "cancelled"
    # The same, and the client takes no wake until the next prompt.
    HALTED = "halted"
    # The client asks its user for a permission or an answer, and no longer does.
    DIALOG = "dialog"
    CLOSED = "closed"
    # A subagent begins whose events will look like its parent's.
    DELEGATING = "delegating"
    # A tool has answered that may be such a subagent's.
    ASIDE = "aside"
    END = "end"
    # Nothing happened: the hook came only to sleep, or to have a keeper.
    SLEEP = "sleep"


class Takes(StrEnum):
    """What the client would pass on to its model from this hook."""

    NOTHING = "nothing"
    NOTICE = "notice"
    TEXT = "text"


class Waker(NamedTuple):
    """What a client makes of a wake. By default it takes a notice, and only between turns."""

    # It marks a wake as not the user's own words, so that may hold agents' text.
    takes_text: bool = False
    # It takes a notice in a turn too, at the next tool call.
    in_turns: bool = False
    # After so many wakes in a row, each sooner than that after the last, the next must wait.
    longest_run: int = 0
    spacing_seconds: float = 0


class Event(NamedTuple):
    kind: Kind
    # The client's id for the conversation.
    session: str
    folder: str = ""
    # An id for the turn, where hooks may arrive out of order: the client's, or its observer's.
    turn: str = ""
    # For FAILED, this holds the client's kind of error. A keeper of 0.3.0 takes no new field.
    prompt: str = ""
    # The client wrote that prompt itself.
    is_automatic: bool = False
    transcript: str = ""
    # For DIALOG and CLOSED: the subagent whose dialog it is.
    subagent: str = ""
    # The user's name for the conversation.
    title: str = ""
    # For a call to chatd: the tool. If it succeeded, also the session_name and exclusions that
    # were passed, and the messages in its result. `chatd ask` in a shell counts as a send.
    tool: str = ""
    name: str = ""
    exclusions: dict[str, Any] | None = None
    got: tuple[int, ...] = ()
    # For USED: the message that the call has sent.
    sent: int = 0
    # Identifies the subagent that begins with DELEGATING, or has just ended with CALLED.
    delegate: str = ""
    # Why it is another conversation than before.
    cleared: bool = False
    resumed: bool = False
    # The model may no longer know its name.
    forgot_name: bool = False
    takes: Takes = Takes.NOTICE
    # Whether its user would see a warning, where nothing else in the event tells.
    warns: bool | None = None
    # Whether the hook stays, to wake the model by exiting.
    sleeps: bool = False
    # The processes that pass its exit on to the client.
    parents: tuple[int, ...] = ()

    @property
    def uses_chat(self) -> bool:
        return self.tool in CHAT_TOOLS and bool(self.name)

    def as_line(self) -> bytes:
        """Without the defaults, so that a keeper of any release understands END."""
        defaults = self._field_defaults
        fields = {k: v for k, v in self._asdict().items() if k not in defaults or v != defaults[k]}
        return json.dumps(fields).encode() + b"\n"

    @classmethod
    def parse(cls, line: bytes) -> Self:
        event = cls(**json.loads(line))
        return event._replace(kind=Kind(event.kind), takes=Takes(event.takes))


class ToolUse(NamedTuple):
    """A call of any tool, as its hook has left it in the keeper's inbox."""

    session: str
    folder: str
    tool: object
    arguments: object
    is_of_subagent: bool
    has_failed: bool = False


class Reply(NamedTuple):
    for_model: str = ""
    for_user: str = ""
