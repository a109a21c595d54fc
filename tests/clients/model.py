"""A model that a test plays by hand: it takes each request, looks at it, and gives the answer."""

import asyncio
import json
import re
import time
from contextlib import contextmanager

from aiohttp import web

from tests.clients.dialects import DIALECTS, Call

# It only ends a hang. A client can take half a minute to start on a busy machine.
PATIENCE_SECONDS = 90


class Request:
    def __init__(self, dialect, body, http):
        self.arrived = time.perf_counter()
        self.body = body
        self.parts = list(dialect.parts(body))
        self.answer = asyncio.get_running_loop().create_future()
        self._http = http

    @property
    def is_abandoned(self):
        """Whether the client has hung up, as after Esc."""
        return self._http.transport is None

    @property
    def news(self):
        """The parts that follow the model's last answer."""
        answers = [index for index, part in enumerate(self.parts) if part.role == "assistant"]
        return self.parts[max(answers, default=-1) + 1 :]

    @property
    def text(self):
        return "\n".join(part.text for part in self.news)

    @property
    def whole_text(self):
        return "\n".join(part.text for part in self.parts)

    def roles_with(self, text):
        return {part.role for part in self.parts if text in part.text}

    def page(self):
        """The messages that came with a hook's newest telling."""
        [*_, line] = re.findall(r"from other agents\.\n(.*)", self.text)
        return json.JSONDecoder().raw_decode(line)[0]["messages"]

    def say(self, text="Done."):
        self.answer.set_result(text)

    def call(self, tool, **arguments):
        self.answer.set_result(Call(tool, arguments))


class Model:
    def __init__(self):
        self.requests = asyncio.Queue()
        self._refusing = False

    async def __aenter__(self):
        app = web.Application(client_max_size=2**24)
        app.router.add_post("/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def next(self, seconds=PATIENCE_SECONDS):
        return await asyncio.wait_for(self.requests.get(), seconds)

    @contextmanager
    def refusing(self, request):
        """Fail this request, and each that follows: clients try again in other ways."""
        self._refusing = True
        request.answer.set_result(None)
        yield
        self._refusing = False

    async def _handle(self, http):
        dialect = next((d for d in DIALECTS if http.path.endswith(d.route)), None)
        if not dialect:
            raise web.HTTPNotFound
        body = await http.json()
        if _is_a_chore(body):
            answer = "A title"
        elif self._refusing:
            answer = None
        else:
            request = Request(dialect, body, http)
            self.requests.put_nowait(request)
            answer = await request.answer
        if answer is None:
            error = {"type": "invalid_request_error", "message": "The scripted model refuses."}
            return web.json_response({"type": "error", "error": error}, status=400)
        stream = "".join(map(_frame, dialect.events(answer)))
        return web.Response(text=stream, content_type="text/event-stream")


def _is_a_chore(body):
    """Clients also ask for titles and summaries, which need no tools or have a fixed form."""
    return not body.get("tools") or "format" in (body.get("text") or {})


def _frame(event):
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"
