"""Puts the chat's refusals, which are written for agents, into the page's words."""

import re

from chatd.errors import ChatDisabled, ChatError, IdempotencyConflict, MessageNotFound

# Such a refusal begins with the argument's name.
BOXES = {
    "body is required and": "The message",
    "body": "The message",
    "topic": "The topic",
    "reply_to": "“Reply to”",
    "An entry of to": "A name in “To”",
    "to": "“To”",
    "query": "The search",
}
BOX = re.compile(rf"^({'|'.join(BOXES)})\b")
WHOLE = {
    ChatDisabled: "Agent chat is off, so nothing was posted. Turn it on in Settings.",
    MessageNotFound: "The message in “Reply to” has expired or never existed. Change or clear it.",
    IdempotencyConflict: "This form has posted another message already. Send this one again.",
}


def reword(error: ChatError) -> ChatError:
    error.message = WHOLE.get(type(error)) or BOX.sub(lambda name: BOXES[name[0]], error.message)
    return error
