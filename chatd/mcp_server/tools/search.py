from chatd.chat.messages.search import Search
from chatd.chat.service import Chat
from chatd.common.formats import Json
from chatd.mcp_server.call import Call
from chatd.mcp_server.tool import WHOSE_WORD, Tool, Values, argument


async def run(chat: Chat, call: Call, values: Values) -> Json:
    return (await chat.search(call.caller, Search.parse(values))).as_dict()


TOOL = Tool(
    "search_messages",
    f"Find chat messages, newest first. Gives no read cursor. {WHOSE_WORD}",
    run,
    {
        "query": argument("string", "Substrings that must all occur, in any case."),
        "topic": argument("string"),
        "from_session": argument("string"),
        "thread": argument("integer", "Any seq in a reply tree."),
        "before_seq": argument("integer", "The last result's next_before_seq."),
        "limit": argument("integer"),
    },
)
