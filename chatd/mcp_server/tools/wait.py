from chatd.chat import model
from chatd.chat.arguments import Arguments
from chatd.chat.model import Query
from chatd.chat.service import Chat
from chatd.common.formats import Json
from chatd.mcp_server.call import Call
from chatd.mcp_server.tool import WHOSE_WORD, Tool, Values, argument
from chatd.mcp_server.tools import read


async def run(chat: Chat, call: Call, values: Values) -> Json:
    arguments = Arguments(values, model.WAIT_ARGUMENTS)
    query, seconds = model.require_cursor(Query.parse(arguments)), model.read_timeout(arguments)
    with chat.wait(call.caller, query) as wait, call.attend(wait, seconds):
        return (await wait.one_page(seconds)).as_dict()


TOOL = Tool(
    "wait_for_messages",
    "Like read_messages, but waits for a message. An empty page means that the time ran out. Put "
    f"your own name in exclude_sessions. {WHOSE_WORD}",
    run,
    {
        **read.ARGUMENTS,
        "timeout_seconds": argument(
            "number", f"Default {model.DEFAULT_WAIT_SECONDS}. Stay under your tool timeout."
        ),
    },
    required=["after_seq"],
    always_load=True,
)
