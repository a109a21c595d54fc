"""Whatever a client writes and whatever the server answers, the bridge replies and goes on."""

import asyncio
import json

import pytest
from aiohttp import web

from tests.support.processes import finish

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
DEEP = "[" * 100_000 + "]" * 100_000


def request(params="{}", method='"tools/call"', request_id="7"):
    return f'{{"jsonrpc":"2.0","method":{method},"params":{params},"id":{request_id}}}'


class Bridge:
    async def start(self, shell):
        await shell.ok("connect", "gemini")
        self._process = await shell.start("hook", "gemini", "bridge")
        return self

    def write(self, line):
        self._process.stdin.write(line.encode(errors="surrogateescape") + b"\n")

    async def read(self):
        """The limit only ends a hang."""
        line = await asyncio.wait_for(self._process.stdout.readline(), 30)
        return json.loads(line, parse_constant=pytest.fail)

    async def ask(self, line):
        self.write(line)
        return await self.read()

    async def goes_on(self):
        answer = await self.ask(request(method='"ping"', request_id='"last"'))
        assert answer == {"jsonrpc": "2.0", "id": "last", "result": {}}

    async def ends_in_silence(self):
        assert await finish(self._process) == (0, "", "")


@pytest.fixture
async def bridge(reader):
    return await Bridge().start(reader)


# Each line, and the id that its error must carry.
BAD_LINES = {
    "a null _meta": (request('{"_meta":null}'), 7),
    "a list for _meta": (request('{"_meta":[1]}'), 7),
    "a list for params": (request("[1]"), 7),
    "a number for a name": (request('{"name":5}'), 7),
    "a line break in a name": (request(r'{"name":"a\nb: c"}'), 7),
    "a long name": (request(json.dumps({"name": "x" * 10_000})), 7),
    "half an emoji in a name": (request(r'{"name":"\ud83d"}'), 7),
    "a list for a version": (request(json.dumps({"_meta": {VERSION_KEY: [1]}})), 7),
    "a number for a method": (request(method="5"), 7),
    "no method": ('{"jsonrpc":"2.0","id":7}', 7),
    "no jsonrpc": ('{"method":"ping","id":7}', 7),
    "deep nesting": (request(f'{{"a":"]}}\\"","b":{DEEP}}}'), 7),
    "a number of 5000 digits": (request(f'{{"a":{"9" * 5000}}}'), 7),
    "Latin-1": (request('{"a":"\udcf6"}'), 7),
    "a list for an id": (request(request_id="[]"), None),
    "an endless id": (request(request_id="1e999"), None),
    "a batch": (f"[{request()}]", None),
    "pairs": ('[["method","ping"],["id",7]]', None),
    "only nesting": (DEEP, None),
    "half a line": (request()[:30], None),
    "null": ("null", None),
}


@pytest.mark.parametrize("case", BAD_LINES)
async def test_promise_11_a_bad_line_gets_an_error(bridge, case):
    line, request_id = BAD_LINES[case]
    answer = await bridge.ask(line)
    assert (answer["id"], set(answer["error"]) >= {"code", "message"}) == (request_id, True)
    await bridge.goes_on()
    await bridge.ends_in_silence()


async def test_promise_11_nesting_is_answered_at_every_depth_near_pythons_limit(bridge):
    for depth in range(960, 1010):
        answer = await bridge.ask(request(f'{{"a":{"[" * depth}{"]" * depth}}}', request_id=depth))
        assert (answer["id"], "error" in answer) == (depth, True)
    await bridge.ends_in_silence()


async def test_promise_11_what_asks_nothing_gets_no_answer(bridge):
    cancelled = '{"jsonrpc":"2.0","method":"notifications/cancelled","params":%s}'
    for params in ("null", "[]", "{}", '{"requestId":[7]}', DEEP):
        bridge.write(cancelled % params)
    for line in ("", " \r", '{"jsonrpc":"2.0","id":1,"result":{}}'):
        bridge.write(line)
    await bridge.goes_on()
    await bridge.ends_in_silence()


async def test_promise_11_requests_that_share_an_id_are_each_answered(bridge):
    for _ in range(20):
        bridge.write(request(method='"ping"'))
    assert [(await bridge.read())["result"] for _ in range(20)] == [{}] * 20
    await bridge.ends_in_silence()


@pytest.fixture
async def bridge_to_mock(chatd, aiohttp_server):
    """The mock answers a ping as chatd does, and any other request with the given body."""

    async def start(body, **options):
        async def answer(incoming):
            asked = await incoming.json() if incoming.path == "/mcp" else {"method": "ping"}
            if asked["method"] == "ping":
                return web.json_response({"jsonrpc": "2.0", "id": asked.get("id"), "result": {}})
            return web.Response(body=body.encode(errors="surrogateescape"), **options)

        app = web.Application()
        app.router.add_route("*", "/{path:.*}", answer)
        url = str((await aiohttp_server(app)).make_url(""))
        chatd.env |= {"CHATD_URL": url, "CHATD_TOKEN": "given"}
        return await Bridge().start(chatd)

    return start


BAD_ANSWERS = {
    "a page": "<html>Sign in to the Wi-Fi</html>",
    "nothing": "",
    "Latin-1": '"\udcf6"',
    "deep nesting": DEEP,
    "a list": "[1]",
    "a null result": '{"jsonrpc":"2.0","id":7,"result":null}',
    "no result": '{"jsonrpc":"2.0","id":7}',
    "NaN": '{"jsonrpc":"2.0","id":7,"result":{"a":NaN}}',
    "another's result": '{"jsonrpc":"2.0","id":8,"result":{}}',
    "an error with no id": '{"jsonrpc":"2.0","id":null,"error":{"code":-1,"message":"No."}}',
    "a word for an error": '{"jsonrpc":"2.0","id":7,"error":"No."}',
    "a request": '{"jsonrpc":"2.0","id":7,"method":"roots/list"}',
}


@pytest.mark.parametrize("case", BAD_ANSWERS)
@pytest.mark.parametrize("as_stream", [False, True], ids=["plain", "stream"])
async def test_promise_11_a_bad_answer_becomes_an_error(bridge_to_mock, case, as_stream):
    if as_stream:
        body = f"data: {BAD_ANSWERS[case]}\n\n"
        bridge = await bridge_to_mock(body, content_type="text/event-stream")
    else:
        bridge = await bridge_to_mock(BAD_ANSWERS[case])
    answer = await bridge.ask(request(method='"initialize"'))
    assert (answer["id"], set(answer["error"])) == (7, {"code", "message"})
    await bridge.goes_on()
    await bridge.ends_in_silence()


async def test_promise_11_a_strange_version_in_the_handshake_spoils_no_later_call(bridge_to_mock):
    bridge = await bridge_to_mock('{"jsonrpc":"2.0","id":7,"result":{"protocolVersion":5}}')
    assert "result" in await bridge.ask(request(method='"initialize"'))
    await bridge.goes_on()


async def test_promise_11_an_answer_too_large_to_hold_becomes_an_error(bridge_to_mock):
    bridge = await bridge_to_mock("{}", headers={"Content-Length": str(2**63)})
    assert (await bridge.ask(request()))["error"]["message"].startswith("chatd: ")
    await bridge.goes_on()
    await bridge.ends_in_silence()


async def test_progress_is_passed_on_before_the_result(bridge_to_mock):
    progress = {"jsonrpc": "2.0", "method": "notifications/progress", "params": {"progress": 1}}
    result = {"jsonrpc": "2.0", "id": 7, "result": {}}
    body = f": ping\n\ndata: {json.dumps(progress)}\n\ndata: {json.dumps(result)}\n\n"
    bridge = await bridge_to_mock(body, content_type="text/event-stream")
    assert [await bridge.ask(request()), await bridge.read()] == [progress, result]
