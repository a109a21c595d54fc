"""What a user's settings for Claude Code say of a call to chatd."""

import re
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

from chatd.agents import processes
from chatd.agents.install import switches
from chatd.agents.install.settings import follow, hooks_in


def may_run_unasked(tool: str, pid: int, managed: list[Path], others: list[Path]) -> bool:
    """Whether nothing in sight would ask. A hook's approval overrides whatever would."""
    contents = [switches.read(file) for file in (*managed, *others)]

    def has_rule(kind: str) -> bool:
        lists = (follow(content, ("permissions", kind)) for content in contents)
        rules = (str(rule) for each in lists if isinstance(each, list) for rule in each)
        return any(tool.startswith(f"{rule}__") or fnmatch(tool, rule) for rule in rules)

    hooks = (hook for content in contents for hook in hooks_in(content))
    guards = (group.get("matcher") for event, _, group, *_ in hooks if event == "PreToolUse")
    return has_rule("allow") and not (
        has_rule("ask")
        or any(_may_match(matcher, tool) for matcher in guards)
        or any(word.startswith("--settings") for word in processes.command_line(pid))
        or switches.deciding(managed, "allowManagedPermissionRulesOnly", off=True)
    )


def _may_match(matcher: object, tool: str) -> bool:
    with suppress(re.error):
        return bool(re.search(str(matcher or ""), tool))
    return True
