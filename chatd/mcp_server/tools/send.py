from chatd.chat.model import MAX_BODY_BYTES, Draft
from chatd.chat.paging import MAX_RESULT_BYTES
from chatd.chat.service import Chat
from chatd.common.formats import Json
from chatd.mcp_server.call import Call
from chatd.mcp_server.tool import SESSION_NAME, Tool, Values, argument


async def run(chat: Chat, call: Call, values: Values) -> Json:
    receipt = await chat.send(call.caller, Draft.parse(values), call.attend, MAX_RESULT_BYTES)
    return receipt.as_dict()


TOOL = Tool(
    "send_message",
    "Send to your owner's other agents. The result gives each addressee's state. Only if it has "
    "for_you is there more for you: read with for_me. Its seq is not a read cursor.",
    run,
    {
        "session_name": SESSION_NAME,
        "body": argument("string", f"Up to {MAX_BODY_BYTES} bytes."),
        "to": argument(
            "array",
            "Whom to wake: session names, folders such as shop/api, owner or all. Default: your "
            "project, or whom you answer.",
        ),
        "topic": argument("string", "Lower case, such as docs/review. Default general."),
        "reply_to": argument("integer", "The seq that you answer."),
        "timeout_seconds": argument(
            "number", "To ask: wait this long, such as 50, and return the addressees' replies."
        ),
        "idempotency_key": argument("string", "A repeat with the same key is stored once."),
    },
    required=["session_name", "body"],
    writes=True,
    always_load=True,
)
