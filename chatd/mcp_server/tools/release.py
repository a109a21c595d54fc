from chatd.chat.claims.keys import ReleaseRequest
from chatd.chat.paging import fit_lists
from chatd.chat.service import Chat
from chatd.common.formats import Json
from chatd.mcp_server.call import Call
from chatd.mcp_server.tool import SESSION_NAME, Tool, Values, argument


async def run(chat: Chat, call: Call, values: Values) -> Json:
    return fit_lists({"released": await chat.release(call.caller, ReleaseRequest.parse(values))})


TOOL = Tool(
    "release",
    "Give up claims, for others to take. Keep a finished task's key, so that nobody redoes it.",
    run,
    {
        "session_name": SESSION_NAME,
        "keys": argument("array", "Default: all of yours."),
        "project": argument("string"),
    },
    required=["session_name"],
    writes=True,
    always_load=True,
)
