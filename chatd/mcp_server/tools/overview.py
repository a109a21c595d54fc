from chatd.chat.arguments import Arguments
from chatd.chat.paging import fit_lists
from chatd.chat.service import Chat
from chatd.common.formats import Json
from chatd.mcp_server.call import Call
from chatd.mcp_server.tool import Tool, Values


async def run(chat: Chat, call: Call, values: Values) -> Json:
    Arguments(values, valid=())
    overview = await chat.overview(call.caller)
    return {"latest_seq": overview.latest_seq, **fit_lists(overview.lists())}


TOOL = Tool(
    "chat_overview",
    "Topics, claims, open questions, overlapping edits, and sessions with their folders, branches "
    "and files. A blocked session cannot answer for now. An offline one may be at work, and sees "
    "messages when it reads.",
    run,
)
