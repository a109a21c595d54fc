"""What a tool call may have written, whichever client made it. Nothing here does I/O."""

import re
from pathlib import Path
from typing import NamedTuple, Self

from chatd.agents.clients.evidence import text_in
from chatd.agents.events import ToolUse
from chatd.client.rendering import inert

EDIT_TOOLS = re.compile(r"(?i)(multi|notebook_?)?edit|write(_file)?|replace|create|(apply_)?patch")
CLAIM_TOOL = re.compile(r"chatd[-_]+claim$")
LONGEST_NAME = 100
PATH_FIELDS = ("file_path", "filePath", "notebook_path", "path")
PATCH_HEADER = re.compile(r"(?m)^\*\*\* (?:\w+ File|Move to): (.+)")
# A command that is only one of these has written nothing, though it names files.
READER = re.compile(
    r"\s*(cat|cd|diff|echo|grep|head|ls|nl|pwd|rg|sed -n|sleep|stat|tail|wc"
    r"|git (blame|diff|grep|log|show|status))(\s[^>`$]*)?"
)
# Only the start of a script is searched for names.
LONGEST_COMMAND = 20_000


class Call(NamedTuple):
    folder: Path
    # The files that an edit tool has written.
    paths: tuple[Path, ...]
    # Those parts of a shell's command that may write.
    command: str
    # A subagent may work in a tree of its own.
    is_aside: bool
    # The name that it passed, if it was a claim.
    claimant: str

    @classmethod
    def parse(cls, used: ToolUse) -> Self:
        _, folder, tool, arguments, is_aside, has_failed = used
        fields = arguments if isinstance(arguments, dict) else {}
        names, command = [], ""
        if EDIT_TOOLS.fullmatch(str(tool)):
            names = [name for key in PATH_FIELDS if isinstance(name := fields.get(key), str)]
            names = names or PATCH_HEADER.findall(text_in(arguments))
        else:
            parts = re.split(r"[;&|\n]+", text_in(fields.get("command"))[:LONGEST_COMMAND])
            command = "\n".join(part for part in parts if not READER.fullmatch(part)).strip()
        paths = tuple(Path(folder, name) for name in names if not (has_failed or "\0" in name))
        claimant = fields.get("session_name", "") if CLAIM_TOOL.search(str(tool)) else ""
        return cls(Path(folder), paths, command, is_aside, inert(str(claimant)[:LONGEST_NAME]))

    @property
    def may_write(self) -> bool:
        return bool(self.paths or self.command)

    def names(self, path: str) -> bool:
        """By its last part alone, since the command may have changed folder."""
        name = path.rpartition("/")[2]
        pattern = rf"(?<![\w.-]){re.escape(name)}(?![\w.-])"
        return name in self.command and bool(re.search(pattern, self.command))
