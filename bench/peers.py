"""A sender and a waiter for ntfy, and for each way into chatd. Every answer is checked."""

import json
import random
import re

from bench.wire import Line, request
from tests.faults.transports import ENVELOPE
from tests.support.agents import MODERN

END = "The end..."
WORDS = "The quick brown fox jumps over a lazy dog, and then reads the whole diff once more."


def body_of(size):
    """Words in a fixed random order, which compress about as well as real text."""
    words = random.Random(size).choices(WORDS.split(), k=size)
    return " ".join(words)[: size - len(END)] + END


SHORT, LONG = body_of(100), body_of(2000)


class Peer:
    def __init__(self, port, token=None, body=SHORT, **extras):
        self.port, self.body = port, body
        # Further arguments of a send.
        self.extras = extras
        self.headers = {"Authorization": f"Bearer {token}", "Content_Type": "application/json"}

    async def open(self):
        self.line = await Line.open(self.port)
        return self

    def close(self):
        self.line.close()


class Ntfy(Peer):
    label = "ntfy"
    _subscribed = False

    async def send(self):
        await self.line.ask(request("POST", "/bench", self.body), END.encode())

    async def arm(self, after_seq, name):
        """Return a future for the next message. ntfy's subscriber stays on its stream."""
        if not self._subscribed:
            self._subscribed = await self.line.ask(request("GET", "/bench/json"), b'"event":"open"')
        return self.line.expect(END.encode())


class Streamable(Peer):
    label = "MCP, Streamable HTTP"
    end = b'"isError":'
    _send = None

    def encode(self, tool, **arguments):
        params = {"name": tool, "arguments": arguments}
        return self.post({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})

    def post(self, message):
        return request(
            "POST", "/mcp", json.dumps(message), **self.headers, MCP_Protocol_Version="2025-11-25"
        )

    def ask(self, data, marker=None):
        return self.line.ask(data, marker or self.end)

    async def call(self, tool, **arguments):
        answer = await self.ask(self.encode(tool, **arguments))
        assert b'"isError":false' in answer, answer
        return answer

    async def try_send(self):
        draft = {"session_name": "sender", "body": self.body, **self.extras}
        self._send = self._send or self.encode("send_message", **draft)
        return await self.ask(self._send)

    async def send(self):
        return int(re.search(rb'seq\\?":(\d+)', await self.try_send())[1])

    async def arm(self, after_seq, name):
        arguments = {"after_seq": after_seq, "session_name": name, "exclude_sessions": [name]}
        return self.ask(
            self.encode("wait_for_messages", timeout_seconds=600, **arguments), END.encode()
        )


class ModernStreamable(Streamable):
    label = f"MCP, Streamable HTTP {MODERN}"

    def post(self, message):
        message["params"]["_meta"] = ENVELOPE
        routing = {
            "MCP_Protocol_Version": MODERN,
            "Mcp_Method": "tools/call",
            "Mcp_Name": message["params"]["name"],
        }
        return request("POST", "/mcp", json.dumps(message), **self.headers, **routing)


class Sse(Streamable):
    label = "MCP, HTTP+SSE"

    async def open(self):
        self.stream = await Line.open(self.port)
        greeting = await self.stream.ask(request("GET", "/sse", **self.headers), b"session_id=")
        self._endpoint = re.search(r"/messages\?\S+", greeting.decode())[0]
        return await super().open()

    def post(self, message):
        return request("POST", self._endpoint, json.dumps(message), **self.headers)

    def ask(self, data, marker=None):
        self.line.ask(data, b"\r\n\r\n")
        return self.stream.expect(marker or self.end)

    def close(self):
        self.stream.close()
        super().close()


class Http(Streamable):
    label = "/chat"
    end = b"}"

    def encode(self, tool, **arguments):
        if tool == "send_message":
            return request("POST", "/chat", json.dumps(arguments), **self.headers)
        query = "after_seq={after_seq}&session_name={session_name}&exclude_session={session_name}"
        return request(
            "GET", f"/chat?timeout_seconds=55&{query.format(**arguments)}", **self.headers
        )

    def get(self, path, marker):
        return self.line.ask(request("GET", path, **self.headers), marker)

    def listen(self, name):
        return self.get(f"/chat/listen?session_name={name}&client=claude&folder=shop", b"backlog")


WAYS_IN = [Streamable, ModernStreamable, Sse, Http]
