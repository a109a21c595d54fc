"""What each tool does. Each returns its result as compact JSON."""

from collections.abc import Awaitable, Callable, Mapping

from chatd.chat import model
from chatd.chat.arguments import Arguments
from chatd.chat.model import Draft, Query
from chatd.chat.search import Search
from chatd.chat.service import Chat
from chatd.common.formats import to_json
from chatd.mcp_server.call import Call

Values = Mapping[str, object]


async def send_message(chat: Chat, call: Call, values: Values) -> str:
    return (await chat.send(call.caller, Draft.parse(values))).to_json()


async def read_messages(chat: Chat, call: Call, values: Values) -> str:
    query = Query.parse(Arguments(values, model.READ_ARGUMENTS))
    return (await chat.read(call.caller, query)).json


async def wait_for_messages(chat: Chat, call: Call, values: Values) -> str:
    arguments = Arguments(values, model.WAIT_ARGUMENTS)
    query = model.require_cursor(Query.parse(arguments))
    seconds = model.read_timeout(arguments)
    with chat.reading(call.caller, query) as reading:
        call.begin_wait(reading.waiter, seconds)
        try:
            return (await reading.one_page(seconds)).json
        finally:
            call.end_wait()


async def chat_overview(chat: Chat, call: Call, values: Values) -> str:
    Arguments(values, valid=())
    return to_json(await chat.overview(call.caller))


async def search_messages(chat: Chat, call: Call, values: Values) -> str:
    return (await chat.search(call.caller, Search.parse(values))).to_json()


BY_NAME: dict[str, Callable[[Chat, Call, Values], Awaitable[str]]] = {
    tool.__name__: tool
    for tool in (send_message, read_messages, wait_for_messages, chat_overview, search_messages)
}
