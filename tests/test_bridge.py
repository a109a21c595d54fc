"""Whatever a client writes and whatever the server answers, the bridge replies and goes on."""

import asyncio
import json
import os

import pytest
from aiohttp import web
from mcp import Client, StdioServerParameters
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS

from tests.support.agents import MODERN, use
from tests.support.processes import CHATD, ROOT, finish
from tests.test_mcp_wire import CANCEL_7, handshake, modern

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
OVERVIEW = '{"name":"chat_overview"}'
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
        answer = await self.ask(request(OVERVIEW, request_id='"last"'))
        assert (answer["id"], "result" in answer) == ("last", True)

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
    "no jsonrpc": ('{"method":"tools/call","id":7}', 7),
    "an unknown method": (request(method='"prompts/list"'), 7),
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
        bridge.write(request(OVERVIEW))
    assert [(await bridge.read())["result"]["isError"] for _ in range(20)] == [False] * 20
    await bridge.ends_in_silence()


@pytest.fixture
async def bridge_to_mock(chatd, aiohttp_server):
    """The mock answers the last call well, and any other with the given body."""

    async def start(body, **options):
        async def answer(incoming):
            asked = await incoming.json() if incoming.path == "/mcp" else {"id": "last"}
            if asked["id"] == "last":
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
    answer = await bridge.ask(request())
    assert (answer["id"], set(answer["error"])) == (7, {"code", "message"})
    await bridge.goes_on()
    await bridge.ends_in_silence()


@pytest.mark.parametrize("version", [5, [], "1999-01-01", "2025-03-26"])
async def test_promise_11_any_version_in_the_handshake_leads_to_a_served_one(bridge, version):
    answer = await bridge.ask(request(json.dumps(handshake(version)), '"initialize"'))
    served = version if version == "2025-03-26" else HANDSHAKE_PROTOCOL_VERSIONS[-1]
    assert answer["result"]["protocolVersion"] == served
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


async def test_its_own_answers_are_the_servers(agent):
    results = {
        "initialize": (await agent.rpc("initialize", handshake("unknown"))).json["result"],
        "ping": (await agent.rpc("ping")).json["result"],
        "server/discover": (await modern(agent, "server/discover")).json["result"],
        "tools/list": (await modern(agent, "tools/list")).json["result"],
    }
    text = json.dumps({"handshakes": HANDSHAKE_PROTOCOL_VERSIONS, "results": results}, indent=1)
    file = ROOT / "chatd/agents/catalogue.json"
    if os.environ.get("WRITE_CATALOGUE"):
        file.write_text(f"{text}\n")
    assert file.read_text() == f"{text}\n", "Run this test with WRITE_CATALOGUE=1."


@pytest.mark.parametrize("mode", ["legacy", "auto", MODERN])
async def test_a_client_that_starts_before_the_server_has_its_tools(reader, serve, mode):
    server = await serve()
    await reader.ok("connect", "gemini", "--url", server.url)
    await asyncio.to_thread(server.stop)
    program, *arguments = map(str, [*CHATD, "hook", "gemini", "bridge"])
    stdio = StdioServerParameters(command=program, args=arguments, env=reader.env)
    async with Client(stdio, mode=mode) as client:
        assert len((await client.list_tools()).tools) == 7
        await asyncio.to_thread(server.start)
        assert (await use(client, "send_message", session_name="a", body="Here."))["seq"] == 1


async def test_a_cancelled_wait_ends_at_once_and_no_other_sessions_does(reader, serve, agent):
    server = await serve(timers={"chatd.common.responses.KEEPALIVE_SECONDS": 50})
    reader.env["CHATD_URL"] = server.url
    bridges = {name: await Bridge().start(reader) for name in "ab"}
    for name, bridge in bridges.items():
        wait = {"session_name": name, "after_seq": 0, "timeout_seconds": 50}
        bridge.write(request(json.dumps({"name": "wait_for_messages", "arguments": wait})))
        await agent.until_waiting(name)
    bridges["a"].write(json.dumps(CANCEL_7))
    await agent.until_waiting("a", False)
    await agent.send("Still wanted.")
    assert "Still wanted." in str(await bridges["b"].read())
    await bridges["a"].goes_on()
