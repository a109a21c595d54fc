"""Agents: a plain HTTP one, and the official MCP client."""

import asyncio
import json
from contextlib import asynccontextmanager
from typing import NamedTuple

import httpx2
from mcp import Client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from tests.support.processes import eventually

MODERN = "2026-07-28"
WAYS = [("sse", "legacy"), ("sse", MODERN), ("mcp", "legacy"), ("mcp", MODERN)]


class Answer(NamedTuple):
    status: int
    json: object
    headers: object

    @property
    def error(self):
        return self.status, self.json["error"]


class Agent:
    def __init__(self, http, url, token, **headers):
        self.http, self.url, self.token = http, url, token
        self.headers = {"Authorization": f"Bearer {token}", **headers}

    def at(self, server):
        return Agent(self.http, server.url, self.token)

    async def request(self, method, path, headers=None, **options):
        async with self.http.request(
            method, self.url + path, headers={**self.headers, **(headers or {})}, **options
        ) as response:
            text = await response.text()
        is_json = response.content_type == "application/json"
        return Answer(response.status, json.loads(text) if is_json else text, response.headers)

    async def get(self, path="/chat", **query):
        return await self.request("GET", path, params=query)

    async def post(self, **values):
        return await self.request("POST", "/chat", json=values)

    async def rpc(self, method, params=None, path="/mcp", request_id=1, headers=None):
        message = {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params or {}}
        return await self.request("POST", path, headers, json=message)

    async def call(self, tool, request_id=1, **arguments):
        """A tool's decoded result, which may be an error."""
        params = {"name": tool, "arguments": arguments}
        answer = await self.rpc("tools/call", params, request_id=request_id)
        assert answer.status == 200, answer
        reply = answer.json
        if isinstance(reply, str):
            reply = json.loads(reply.rpartition("data: ")[2])
        [block] = reply["result"]["content"]
        result = json.loads(block["text"])
        assert reply["result"]["isError"] == ("error" in result)
        return result

    async def send(self, body="hello", session_name="writer", **more):
        result = await self.call("send_message", session_name=session_name, body=body, **more)
        assert "error" not in result, result
        return result["seq"]

    async def send_many(self, count, body="message {}", **more):
        numbers = iter(range(count))

        async def sender():
            for number in numbers:
                await self.send(body.format(number), **more)

        await asyncio.gather(*(sender() for _ in range(min(count, 16))))

    async def read(self, **arguments):
        return await self.call("read_messages", **arguments)

    async def history(self, after_seq=0):
        messages, page = [], {"has_more": True, "next_after_seq": after_seq}
        while page["has_more"]:
            page = await self.read(after_seq=page["next_after_seq"], limit=200)
            messages += page["messages"]
        return messages

    async def session(self, name):
        sessions = (await self.call("chat_overview"))["sessions"]
        return next((s for s in sessions if s["session_name"] == name), {})

    async def backlog(self, name, timeout_seconds=0):
        answer = await self.get("/chat/unread", session_name=name, timeout_seconds=timeout_seconds)
        assert answer.status == 200, answer
        return answer.json

    async def claim(self, name, *keys, **more):
        return await self.call("claim", session_name=name, keys=keys, **more)

    def listen(self, name, **query):
        return self.stream("/chat/listen", session_name=name, **query)

    async def until_state(self, name, state):
        async def has_come():
            return (await self.session(name)).get("state") == state

        await eventually(has_come)

    async def until_closed(self, name):
        async def has_come():
            return "host" not in await self.session(name)

        await eventually(has_come)

    async def until_waiting(self, name, waiting=True):
        async def has_come():
            return (await self.session(name)).get("waiting") == waiting

        await eventually(has_come)

    async def start_wait(self, after_seq=0, session_name="waiter", timeout_seconds=60, **more):
        """Return the wait's task, once it is asleep."""
        arguments = {"after_seq": after_seq, "session_name": session_name, **more}
        task = asyncio.create_task(
            self.call("wait_for_messages", timeout_seconds=timeout_seconds, **arguments)
        )
        await self.until_waiting(session_name)
        return task

    @asynccontextmanager
    async def stream(self, path="/chat/stream", headers=None, **query):
        async with self.http.get(
            self.url + path, params=query, headers={**self.headers, **(headers or {})}
        ) as response:
            assert response.status == 200, await response.text()
            yield Events(response)

    @asynccontextmanager
    async def official(self, route="mcp", mode="legacy", verify=True):
        def http_client(headers=None, timeout=None, auth=None):
            return httpx2.AsyncClient(headers=self.headers, timeout=120, verify=verify)

        async with http_client() as http:
            if route == "sse":
                transport = sse_client(f"{self.url}/sse", httpx_client_factory=http_client)
            else:
                transport = streamable_http_client(f"{self.url}/mcp", http_client=http)
            async with Client(transport, mode=mode) as client:
                yield client


class Events:
    def __init__(self, response):
        self.response = response

    async def next(self):
        """The next event as a dict of its fields, or None at the end of the stream."""
        deadline = asyncio.get_running_loop().time() + 60
        while block := await self._block(deadline):
            fields = {}
            for line in block.decode().removesuffix("\n\n").split("\n"):
                name, _, value = line.partition(": ")
                fields[name] = f"{fields[name]}\n{value}" if name in fields else value
            if "data" in fields:
                return fields
        return None

    async def _block(self, deadline):
        async with asyncio.timeout_at(deadline):
            return await self.response.content.readuntil(b"\n\n")

    async def next_json(self):
        event = await self.next()
        return event["event"], json.loads(event["data"])

    async def backlog(self, **expected):
        return await self.next_with("backlog", **expected)

    async def next_with(self, kind, **expected):
        """The next event that has the expected fields."""
        while True:
            found, content = await self.next_json()
            assert found == kind, content
            if expected.items() <= content.items():
                return content


async def use(client, tool, progress_callback=None, **arguments):
    """Call a tool through the official client, and decode its one text block."""
    result = await client.call_tool(tool, arguments, progress_callback=progress_callback)
    [block] = result.content
    assert result.structured_content is None
    decoded = json.loads(block.text)
    assert result.is_error == ("error" in decoded)
    return decoded


def seqs(page):
    return [message["seq"] for message in page["messages"]]
