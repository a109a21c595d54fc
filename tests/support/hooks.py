"""Plays Claude Code against the real hooks, with the events that tests/clients saw it send."""

import asyncio
import json
import secrets
import subprocess

from tests.support.processes import finish


class FakeClaude:
    """`shell` is a home in which `chatd connect claude` has run."""

    def __init__(self, shell, folder="/work/shop", session_id=None, **variables):
        self.session_id = session_id or secrets.token_hex(8)
        self._shell, self._folder = shell, folder
        self._turn = self._sleeper = None
        self._hooks = []
        # The process whose end the keeper watches for.
        self._process = subprocess.Popen(["sleep", "3600"])
        self._variables = {"CLAUDE_PID": str(self._process.pid), **variables}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.quit()

    def quit(self, as_zombie=False):
        """A parent that is slow to notice leaves a zombie."""
        self._process.kill()
        if not as_zombie:
            self._process.wait()

    async def hooks_end(self):
        await asyncio.gather(*self._hooks)

    async def start(self, source="startup"):
        """Return the context that the model is given."""
        output = await self._run("start", "SessionStart", source=source)
        self._sleeper = await self._begin("sleep", "SessionStart")
        return output.get("hookSpecificOutput", {}).get("additionalContext")

    async def wake(self):
        """Wait for a wake, and return its text. The client has not taken it yet."""
        result = await self._sleeper
        assert result.status == 2, result
        return result.err

    async def prompt(self, text="Get to work."):
        """Take a typed prompt, or a wake's text."""
        self._turn = self._turn or secrets.token_hex(8)
        self._sleeper = await self._begin("prompt", "UserPromptSubmit", prompt=text)

    async def called(self, tool, arguments, result, **more):
        response = [{"type": "text", "text": json.dumps(result)}]
        call = {"tool_name": f"mcp__chatd__{tool}", "tool_input": arguments}
        fields = {**call, "tool_response": response, **more}
        await self._run("used", "PostToolUse", **fields)
        return await self._run("called", "PostToolUse", **fields)

    async def stop(self):
        output = await self._run("stop", "Stop")
        self._turn = None
        return output

    async def _run(self, job, event, **fields):
        result = await (await self._begin(job, event, **fields))
        assert (result.status, result.err) == (0, "")
        return json.loads(result.out or "{}")

    async def _begin(self, job, event, **fields):
        fields |= {"session_id": self.session_id, "cwd": self._folder, "hook_event_name": event}
        if self._turn:
            fields["prompt_id"] = self._turn
        launcher = self._shell.home / ".config/chatd/hook"
        process = await self._shell.start("claude", job, command=[launcher], **self._variables)
        self._hooks.append(asyncio.create_task(finish(process, json.dumps(fields))))
        return self._hooks[-1]
