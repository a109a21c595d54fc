"""What a hook tells its keeper, whichever client ran it, and what it gets back."""

from enum import StrEnum
from typing import NamedTuple

# How a wake that carries messages begins.
PAGE_LEAD = "chatd: new chat messages for"


class Kind(StrEnum):
    # The conversation began, or was resumed, cleared or compacted.
    START = "start"
    # The client took a prompt, typed or from a wake.
    PROMPT = "prompt"
    # The model asked for one of chatd's tools.
    CALLING = "calling"
    # Any tool has answered.
    CALLED = "called"
    # One of chatd's tools has answered. The client did not wait for this hook, so it may be late.
    USED = "used"
    # The model ended its turn.
    STOP = "stop"
    # The turn ended without an answer from the model.
    FAILED = "failed"
    # The user stopped the turn, and the client takes no wake until the next prompt.
    HALTED = "halted"
    # A subagent begins whose events will look like its parent's.
    DELEGATING = "delegating"
    END = "end"
    # Nothing happened: the hook came only to sleep.
    SLEEP = "sleep"


class Event(NamedTuple):
    kind: Kind
    session: str
    folder: str = ""
    # The client's id for the turn, where its hooks may arrive out of order.
    turn: str = ""
    prompt: str = ""
    # For a call to chatd: the tool, the session_name that was passed, and the result.
    tool: str = ""
    name: str = ""
    result: str = ""
    # Identifies the subagent that begins with DELEGATING, or has just ended with CALLED.
    delegate: str = ""
    # The conversation was cleared, so the model has lost what it was told.
    cleared: bool = False
    # Whether the client would pass the hook's answer on.
    takes_reply: bool = True
    # Whether the hook stays, to wake the model by exiting.
    sleeps: bool = False


class Reply(NamedTuple):
    for_model: str = ""
    for_user: str = ""
