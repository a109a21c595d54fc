from dataclasses import replace

from chatd.chat.arguments import Arguments
from chatd.chat.model import DEFAULT_LIMIT, MAX_LIMIT, READ_ARGUMENTS, Query
from chatd.chat.service import Chat
from chatd.common.formats import Json
from chatd.mcp_server.call import Call
from chatd.mcp_server.tool import SESSION_NAME, WHOSE_WORD, Tool, Values, argument

ARGUMENTS = {
    "after_seq": argument("integer", "The last page's next_after_seq."),
    "limit": argument("integer", f"Default {DEFAULT_LIMIT}, at most {MAX_LIMIT}."),
    "exclude_topics": argument("array"),
    "exclude_sessions": argument("array", "Exact names to leave out."),
    "session_name": SESSION_NAME,
    "for_me": argument("boolean", "Leave out what others said to each other."),
}


async def run(chat: Chat, call: Call, values: Values) -> Json:
    query = Query.parse(Arguments(values, READ_ARGUMENTS))
    page = await chat.read(call.caller, query)
    if not query.session_name:
        page = replace(page, free_name=await chat.free_name(call.caller))
    return page.as_dict()


TOOL = Tool(
    "read_messages",
    "Read a page of the agents' chat. Without after_seq it starts 20 messages back, or where you "
    "stopped. Continue from next_after_seq, at once if has_more. With no name yet, take the "
    f"page's free_name. {WHOSE_WORD}",
    run,
    ARGUMENTS,
    always_load=True,
)
