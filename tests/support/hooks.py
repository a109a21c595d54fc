"""Plays a coding client against the real hooks, with the events that tests/clients saw it send."""

import asyncio
import json
import re
import secrets
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import psutil

from chatd.agents.cards import Card
from tests.support.processes import Result, eventually

# It only ends a hang.
PATIENCE_SECONDS = 30
KEEPER, SLEEPER = "chatd.agents.keeper.process", "chatd-sleeper"
# A hook gives up on its keeper, and that on the server or on git, sooner than a busy machine may
# answer. The hook then says less, and a wake that is not taken is offered again.
PATIENT = {
    "chatd.agents.edits.follower.QUICK_SECONDS": 20,
    "chatd.agents.edits.scanner.DESCRIBE_SECONDS": [20, 20, 20],
    "chatd.agents.keeper.deliveries.TAKE_SECONDS": 3600,
    "chatd.agents.keeper.session.EDITS_SECONDS": 20,
    "chatd.agents.keeper.session.SETTLE_SECONDS": 20,
    "chatd.agents.keeper.sockets.ANSWER_SECONDS": 3600,
    "chatd.agents.processes.PATIENCE_SECONDS": 20,
    "chatd.client.projects.GIT_SECONDS": 20,
}


def hooks_of(shell, *kinds):
    """The keepers and sleepers that run in this home."""
    kinds = set(kinds or (KEEPER, SLEEPER))
    found = [
        process
        for process in psutil.process_iter(["environ", "cmdline", "ppid"])
        if (process.info["environ"] or {}).get("HOME") == str(shell.home)
        and kinds & set(process.info["cmdline"] or ())
    ]
    # A keeper's child looks just like it, until it has become git.
    lines = {process.pid: process.info["cmdline"] for process in found}
    return [each for each in found if lines.get(each.info["ppid"]) != lines[each.pid]]


def cards_in(home):
    return filter(None, map(Card.read, home.glob(".local/state/chatd/sessions/*/*.card")))


def knows_of_revocation(home):
    """Whether a keeper in this home has found out that its token is no longer good."""
    return any("revoked" in card.failure for card in cards_in(home))


def start_hooks_with(shell, code):
    """Have each of the hooks' Pythons run this first. No variable of a client's reaches them."""
    launcher, script = shell.home / ".config/chatd/hook", shell.home / "chatd"
    timers = Path(__file__).with_name("hook_timers.py").read_text()
    (shell.home / "sitecustomize.py").write_text(timers + code)
    if (chatd := re.search("(?m)^chatd=(.*)", launcher.read_text())[1]) != f"'{script}'":
        script.write_text(f'#!/bin/sh\nPYTHONPATH="{shell.home}" exec {chatd} "$@"\n')
        script.chmod(0o755)
        launcher.write_text(re.sub("(?m)^chatd=.*", f"chatd='{script}'", launcher.read_text()))


def set_hook_timers(shell, timers=PATIENT):
    """Change constants in the hooks and keepers that start from now on."""
    (shell.home / "timers.json").write_text(json.dumps(timers))
    start_hooks_with(shell, "")


class FakeClient:
    """A process that runs hooks. `shell` is a home in which `chatd connect` has run."""

    def __init__(self, shell, *arguments, **variables):
        runner = Path(__file__).with_name("hook_runner.py")
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", runner, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=shell.env | variables,
            cwd=shell.home,
            bufsize=0,
        )
        self.pid, self.home = self._process.pid, shell.home
        self._outcomes = []
        self._reader = threading.Thread(target=self._read, args=[asyncio.get_running_loop()])
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.quit()

    def quit(self, as_zombie=False):
        """A parent that is slow to notice leaves a zombie."""
        self._process.kill()
        self._reader.join()
        self._process.stdin.close()
        self._process.stdout.close()
        if not as_zombie:
            self._process.wait()
        asyncio.get_running_loop().call_soon(self._give_up)

    def run(self, command, event, is_heard=True, **variables):
        """Start a hook, and return the future of its result."""
        self._outcomes.append(outcome := asyncio.get_running_loop().create_future())
        text = event if isinstance(event, str) else json.dumps(event)
        order = [len(self._outcomes) - 1, command, variables, text, is_heard]
        if self._process.stdin.closed:
            self._give_up()
        else:
            self._process.stdin.write(json.dumps(order).encode() + b"\n")
        return outcome

    def _read(self, loop):
        for line in self._process.stdout:
            with suppress(ValueError):
                number, *result = json.loads(line)
                loop.call_soon_threadsafe(self._settle, self._outcomes[number], Result(*result))

    def _give_up(self):
        for outcome in self._outcomes:
            self._settle(outcome, Result(0, "", ""))

    def _settle(self, outcome, result):
        if not outcome.done():
            outcome.set_result(result)


class FakeClaude(FakeClient):
    """Runs what ~/.claude/settings.json names. A hook that fails or complains fails the test."""

    def __init__(self, shell, folder="/work/shop", session_id=None, attended=True, **variables):
        super().__init__(shell, **variables)
        self.session_id, self.folder = session_id or secrets.token_hex(8), str(folder)
        self._attended = attended
        self._turn = None
        # The results of the hooks that it did not wait for. None says that it has quit.
        self._late = asyncio.Queue()

    def __exit__(self, *_):
        self.quit()
        while not self._late.empty():
            result = self._late.get_nowait()
            assert not result or result.status == 2 or result == (0, "", ""), result

    def quit(self, as_zombie=False):
        super().quit(as_zombie)
        self._late.put_nowait(None)

    async def start(self, source="startup", **more):
        """Return the context that the model is given."""
        return _context(await self.fire("SessionStart", source=source, **more))

    async def wake(self, seconds=PATIENCE_SECONDS):
        """Wait for a wake, and return its text. The client has not taken it yet."""
        async with asyncio.timeout(seconds):
            while result := await self._late.get():
                if result.status == 2:
                    return result.err
                assert result == (0, "", "")
        return None

    async def prompt(self, text="Get to work.", **more):
        """Take a typed prompt, or a wake's text."""
        self._turn = self._turn or secrets.token_hex(8)
        return _context(await self.fire("UserPromptSubmit", prompt=text, **more))

    async def use(self, agent, tool, /, by=None, **arguments):
        """Call one of chatd's tools for real. `by` holds what marks a subagent's events."""
        by = by or {}
        await self.fire("PreToolUse", tool_name=f"mcp__chatd__{tool}", tool_input=arguments, **by)
        result = await agent.call(tool, **arguments)
        return result, await self.called(tool, arguments, result, **by)

    async def called(self, tool, arguments, result, **more):
        response = [{"type": "text", "text": json.dumps(result)}]
        call = {"tool_name": f"mcp__chatd__{tool}", "tool_input": arguments}
        return _context(await self.fire("PostToolUse", **call, tool_response=response, **more))

    async def noted(self):
        """Wait until the keeper wants to hear of the next tool call."""
        await eventually(lambda: list(self.home.rglob(f"{self.pid}.*.note")))

    async def works(self, **more):
        """Call a tool of the client's own."""
        call = {"tool_name": "Read", "tool_input": {}, "tool_response": "Nothing much."}
        return _context(await self.fire("PostToolUse", **call | more))

    async def stop(self):
        output = await self.fire("Stop")
        self._turn = None
        return output

    async def fail(self):
        await self.fire("StopFailure")
        self._turn = None

    async def fire(self, name, is_heard=True, **fields):
        """Return what the hooks that it waits for have printed."""
        event = {"session_id": self.session_id, "cwd": self.folder, "hook_event_name": name}
        event |= fields | ({"prompt_id": self._turn} if self._turn else {})
        settings = json.loads((self.home / ".claude/settings.json").read_text())
        awaited = []
        for group in settings["hooks"].get(name, ()):
            if re.fullmatch(group.get("matcher", ".*"), fields.get("tool_name", "")):
                for hook in group["hooks"]:
                    outcome = self.run(hook["command"], event, is_heard, **self.variables())
                    if hook.get("asyncRewake") and self._is_patient():
                        outcome.add_done_callback(lambda done: self._late.put_nowait(done.result()))
                    else:
                        awaited.append(outcome)
        output = {}
        async with asyncio.timeout(PATIENCE_SECONDS):
            results = await asyncio.gather(*awaited)
        for result in results:
            assert (result.status, result.err) == (0, "")
            output |= json.loads(result.out or "{}")
        return output

    def _is_patient(self):
        return self._attended

    def variables(self):
        return {
            "CLAUDE_PID": str(self.pid),
            "CLAUDE_CODE_SESSION_ID": self.session_id,
            "CLAUDE_CODE_ENTRYPOINT": "cli" if self._attended else "sdk-cli",
            "CLAUDE_CODE_SESSION_ATTENDED": str(int(self._attended)),
        }


class Borrower(FakeClaude):
    """Another agent that loads Claude Code's settings, and waits for every hook."""

    def _is_patient(self):
        return False

    def variables(self):
        return {}


def _context(output):
    return output.get("hookSpecificOutput", {}).get("additionalContext")
