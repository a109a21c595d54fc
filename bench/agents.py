"""chatd's hooks beside hcom's and Claude Code's own messaging, in real Claude Code and Codex.

Each contender has a home of its own with two terminals and a scripted model. They take turns,
round by round, so that a busy moment costs them all alike.
"""

import asyncio
import json
import sys
import time
from statistics import median

from bench import edits
from bench.rig import NO_LIMITS, Rig, scaled
from tests.clients.machine import CHATD, Machine
from tests.clients.programs import Claude, Codex, write
from tests.support.processes import open_folder
from tests.support.repositories import Tree

ROUNDS = scaled(20)
BODY = "Which port does the API use?"
# For the hooks at the end of a turn to finish, so that each round finds the clients idle.
REST_SECONDS = 1.5


class Alone:
    """Claude Code with chatd's tools and no hooks: its own messaging, and the base for the rest."""

    label = "Claude Code alone"
    program = Claude
    woken = None

    async def open(self, rig, site):
        self.machine = await rig.enter_async_context(Machine(rig.enter_context(open_folder())))
        for folder in self.machine.folders:
            Tree.new(folder)
        await self.machine.install(self.program)
        if self.woken:
            await self.machine.install(self.woken)
        await self.set_up(site)
        if self.woken:
            self.api = await self.machine.terminal(self.woken, folder="api")
        else:
            self.api = await self.machine.terminal(self.program, "--name", "api", folder="api")
        (await self.api.prompt()).say()
        model = await self.machine.new_model()
        self.shop = await self.machine.terminal(self.program, "--allowedTools=Write", model=model)
        # The sender stays in one long turn.
        self.turn = await self.shop.prompt()

    async def connect(self, site):
        token = await site.account()
        await self.machine.run(
            *(CHATD, "connect", *(program.name for program in self.machine.models)),
            *("--url", site.daemon.url),
            *("--max-wakes-per-hour", 10 * (ROUNDS + 1)),
            CHATD_TOKEN=token,
        )
        self.machine.asks_for_trust = Codex in self.machine.models

    async def set_up(self, site):
        await self.connect(site)
        write(
            self.machine.home / ".claude/settings.json", {"permissions": {"allow": ["mcp__chatd"]}}
        )

    async def question(self, body):
        return "SendMessage", {"to": "api", "message": body, "summary": "A question"}

    async def call(self, tool, arguments):
        """Milliseconds from the model's call to the request that brings its result."""
        began = time.perf_counter()
        self.turn.call(tool, **arguments)
        self.turn = await self.shop.request()
        return (self.turn.arrived - began) * 1000

    async def wake(self, number):
        """Milliseconds until the idle model has the text, and the request that brought it."""
        body = f"{BODY} ({number})"
        question = await self.question(body)
        began = time.perf_counter()
        await self.call(*question)
        request = await self.api.request()
        assert body in request.text, f"the first request lacked the text:\n{request.text}"
        await asyncio.sleep(0.3)
        request.say()
        return (request.arrived - began) * 1000, request

    def memory(self):
        """The megabytes that it adds to each client: resident, and with shared pages divided."""
        helpers = [
            p for p in self.machine.processes() if not p.name().startswith(("claude", "tmux"))
        ]
        bridges = [process for process in helpers if "bridge" in process.cmdline()]
        return {
            "its hooks": _megabytes([process for process in helpers if process not in bridges]),
            **({"its bridge": _megabytes(bridges)} if bridges else {}),
        }


def _megabytes(processes):
    sizes = [process.memory_full_info() for process in processes]
    return sum(size.rss for size in sizes) / 2e6, sum(size.pss for size in sizes) / 2e6


class Chatd(Alone):
    label = "chatd"

    async def set_up(self, site):
        await self.connect(site)

    async def question(self, body):
        return Claude.tool.format("send_message"), {
            "session_name": "shop",
            "to": ["api"],
            "body": body,
        }


class Hcom(Alone):
    label = "hcom"

    class program(Claude):
        terminal = ("hcom", *Claude.terminal)

    async def set_up(self, site):
        """Its launcher installs its hooks. Its relay is off until it is configured."""

    async def question(self, body):
        agents = json.loads(await self.machine.run("hcom", "list", "--json"))
        [name] = [agent["name"] for agent in agents if agent["directory"].endswith("/api")]
        return "Bash", {"command": f"hcom send @{name} -- '{body}'"}


class ChatdToCodex(Chatd):
    """The same sender, and Codex in the folder api."""

    woken = Codex

    async def wake(self, number):
        """It gets a notice, so the text comes with the second request."""
        began = time.perf_counter()
        await self.call(*await self.question(body := f"{BODY} ({number})"))
        first = await self.api.request()
        asked = time.perf_counter()
        request = await self.api.chat(first, "read_messages", session_name="api", for_me=True)
        assert body in request.text, f"the read lacked the text:\n{request.text}"
        request.say()
        return (first.arrived - began) * 1000, (request.arrived - asked) * 1000


class HcomToCodex(Hcom):
    class woken(Codex):
        terminal = ("hcom", *Codex.terminal)


async def in_turns(contenders, action, rounds, rest=0.1):
    """Each contender's results, without the first round's, which warms it up."""
    results = {contender: [] for contender in contenders}
    for number in range(rounds + 1):
        for contender in contenders:
            await asyncio.sleep(rest)
            results[contender].append(await action(contender, number))
    return {contender: samples[1:] for contender, samples in results.items()}


def context(request):
    """The bytes that a wake added to the conversation, and those of them that are chatd's."""
    whole = f"{len(request.text.encode())} bytes"
    if (start := request.text.find("chatd: new")) < 0:
        return whole
    own = "\n".join(request.text[start:].split("\n")[:2])
    return f"{whole}, of which {len(own.encode())} are chatd's and the rest Claude Code's wrapper"


async def to_codex():
    async with asyncio.timeout(900), Rig() as rig:
        site = await rig.chatd(**NO_LIMITS)
        chatd, hcom = contenders = ChatdToCodex(), HcomToCodex()
        for contender in contenders:
            await contender.open(rig, site)
        print("From the sender's tool call to an idle Codex's first request")
        wakes = await in_turns(contenders, lambda c, number: c.wake(number), ROUNDS, REST_SECONDS)
        woken, read = map(median, zip(*wakes[chatd], strict=True))
        print(f"  chatd: median {woken:.0f} ms with a notice, and {read:.0f} ms for the read")
        print(f"  hcom: median {median(ms for ms, _ in wakes[hcom]):.0f} ms with the text")


async def to_claude():
    async with asyncio.timeout(900), Rig() as rig:
        site = await rig.chatd(**NO_LIMITS)
        alone, chatd, hcom = contenders = Alone(), Chatd(), Hcom()
        for contender in contenders:
            await contender.open(rig, site)

        print("From the sender's tool call to the text at an idle model, in its first request")
        wakes = await in_turns(contenders, lambda c, number: c.wake(number), ROUNDS, REST_SECONDS)
        for contender, samples in wakes.items():
            times = [milliseconds for milliseconds, _ in samples]
            print(f"  {contender.label}: median {median(times):.0f} ms, most {max(times):.0f} ms")

        print("Context for a short message")
        for contender, samples in wakes.items():
            print(f"  {contender.label}: {context(samples[-1][1])}")

        async def read_a_file(contender, number):
            (file := contender.shop.folder / f"{number}.txt").write_text("Nothing much.\n")
            return await contender.call(*Claude.ordinary_call(file))

        async def write_a_file(contender, number):
            return await contender.call(*Claude.writing(contender.shop.folder / f"{number}.py"))

        async def send(contender, number):
            arguments = {"session_name": "shop", "to": ["nobody"], "body": f"Note {number}"}
            return await contender.call(Claude.tool.format("send_message"), arguments)

        for title, action, measured in (
            ("an ordinary tool call", read_a_file, (chatd, hcom)),
            ("an edit", write_a_file, (chatd, hcom)),
            ("one of chatd's own calls", send, (chatd,)),
        ):
            times = await in_turns((alone, *measured), action, 3 * ROUNDS)
            print(f"Added to {title}, which takes {median(times[alone]):.0f} ms without hooks")
            for contender in measured:
                added = median(times[contender]) - median(times[alone])
                print(f"  {contender.label}: {added:.0f} ms")

        print("Memory for each agent")
        await asyncio.sleep(REST_SECONDS)
        for contender in (chatd, hcom):
            for part, (resident, shared) in contender.memory().items():
                print(
                    f"  {contender.label}, {part}: {resident:.1f} MB resident, {shared:.1f} MB PSS"
                )


if __name__ == "__main__":
    parts = {"claude": to_claude, "codex": to_codex, "edits": edits.main}
    if unknown := set(sys.argv[1:]) - set(parts):
        sys.exit(f"No measure is called {unknown.pop()}. Choose from: {' '.join(parts)}")
    for name in sys.argv[1:] or parts:
        began = time.monotonic()
        asyncio.run(parts[name]())
        print(f"  ({name} took {time.monotonic() - began:.0f} s)")
