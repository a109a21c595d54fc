"""One way to call the chat on each transport. Each gives a result, or an error as a dict."""

import asyncio
import itertools
import json
import time

import aiohttp

from tests.support.agents import MODERN

ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": MODERN,
    "io.modelcontextprotocol/clientCapabilities": {},
}
CUT_OFF = (aiohttp.ClientError, ConnectionError)
# After the first of these, a send may or may not be stored.
PASSING = ("unavailable", "cannot_write", "too_slow")
# Far longer than any call asks to wait.
HUNG_SECONDS = 100


async def call(transport, history, tool, **arguments):
    """A broken connection counts as "unavailable", and a call that never ends as a hang."""
    try:
        async with asyncio.timeout(None if isinstance(transport, Stream) else HUNG_SECONDS):
            return await transport.call(tool, **arguments)
    except CUT_OFF:
        pass
    except TimeoutError:
        history.hangs.append(f"{tool} on {type(transport).__name__}")
    except asyncio.CancelledError:
        await transport.close()
        raise
    await transport.close()
    return {"error": "unavailable"}


async def attempt_send(transport, history, send, draft):
    """Record one attempt, and return its result."""
    began = time.monotonic()
    result = await call(transport, history, "send_message", **draft)
    record_attempt(send, began, result)
    return result


def record_attempt(send, began, result):
    send.ended = time.monotonic()
    if "seq" in result:
        send.acknowledgements.append((result["seq"], began, send.ended))
    elif result["error"] == "unavailable":
        send.in_doubt = True


def _tool_result(reply):
    return json.loads(reply["result"]["content"][0]["text"])


class Http:
    def __init__(self, agent):
        self.agent = agent

    async def call(self, tool, **arguments):
        call = self.agent.post if tool == "send_message" else self.agent.get
        return (await call(**arguments)).json

    async def close(self):
        pass


class Streamable(Http):
    modern = False

    async def call(self, tool, **arguments):
        params, headers = {"name": tool, "arguments": arguments}, {}
        if self.modern:
            params["_meta"] = ENVELOPE
            headers = {"MCP-Protocol-Version": MODERN, "Mcp-Method": "tools/call", "Mcp-Name": tool}
        answer = await self.agent.rpc("tools/call", params, headers=headers)
        if isinstance(answer.json, str):
            return _tool_result(json.loads(answer.json.rpartition("data: ")[2]))
        return _tool_result(answer.json) if answer.status == 200 else answer.json


class ModernStreamable(Streamable):
    modern = True


class OnStream(Http):
    """Keeps a stream open between calls."""

    _stream = None

    async def open(self, path, **query):
        self._stream = self.agent.stream(path, **query)
        try:
            self.events = await self._stream.__aenter__()
        except AssertionError as refusal:
            raise ConnectionError from refusal

    async def next_event(self):
        if not (event := await self.events.next()):
            raise ConnectionError
        return event

    async def close(self):
        if stream := self._stream:
            self._stream = None
            await stream.__aexit__(None, None, None)


class Sse(OnStream):
    _ids = itertools.count()

    async def call(self, tool, **arguments):
        if not self._stream:
            await self.open("/sse")
            self._endpoint = (await self.next_event())["data"]
        params, request_id = {"name": tool, "arguments": arguments}, next(self._ids)
        if (await self.agent.rpc("tools/call", params, self._endpoint, request_id)).status != 202:
            raise ConnectionError
        reply = json.loads((await self.next_event())["data"])
        assert reply["id"] == request_id
        return _tool_result(reply)


class Stream(OnStream):
    """Reads /chat/stream, and presents each event as a page."""

    def __init__(self, agent, reading: asyncio.Event):
        super().__init__(agent)
        self._reading = reading

    async def call(self, tool, after_seq, **_):
        await self._reading.wait()
        if not self._stream:
            await self.open("/chat/stream", headers={"Last-Event-ID": str(after_seq)})
        event = await self.next_event()
        data = json.loads(event["data"])
        if event["event"] == "expired":
            return {**data, "messages": [], "next_after_seq": data["expired_through"]}
        return (
            data
            if event["event"] == "error"
            else {"messages": [data], "next_after_seq": int(event["id"])}
        )
