"""Whether a client is still connected: its settings, and what its hooks do."""

import json
import os
import re
import shlex
import shutil
import time
from contextlib import suppress
from pathlib import Path

from chatd.agents import paths
from chatd.agents.events import PROBED
from chatd.agents.install import edits
from chatd.agents.install.documents import Document, read_bytes
from chatd.agents.install.installing import COMMAND_LINE, launcher_text
from chatd.agents.install.programs import run
from chatd.agents.install.settings import Connectable
from chatd.agents.record import launcher_file
from chatd.errors import CommandError


def check_settings(client: Connectable) -> None:
    """Raises what is amiss with those that apply in this folder and environment."""
    again, launcher = f"Run {client.sign_in_command()}.", launcher_file()
    settings = client.settings(launcher)
    documents = {setting.file: Document(setting.file) for setting in settings}
    for setting in settings:
        if not edits.holds(documents[setting.file], setting):
            where = f"{'.'.join(setting.keys)} in {setting.file}"
            raise CommandError(f"{where} lacks what chatd needs. {again}")
    for file, document in documents.items():
        if edits.remove_stray_hooks(document, settings):
            raise CommandError(f"{file} also holds hooks of another copy of chatd. {again}")
    for file, text in client.own_files(launcher).items():
        if read_bytes(file) != text.encode():
            raise CommandError(f"{file} is missing or out of date. {again}")
    if os.environ.get("CHATD_HOOK") == "off":
        raise CommandError("CHATD_HOOK is off, so its hooks do nothing. Unset it.")
    if trouble := client.trouble():
        raise CommandError(trouble)


def check_hooks(client: Connectable) -> None:
    """Raises what they keep silent about."""
    again, launcher = f"Run {client.sign_in_command()}.", launcher_file()
    text = (read_bytes(launcher) or b"").decode(errors="replace")
    command = COMMAND_LINE.search(text)
    program = command and shlex.split(command[1])[0].replace("$HOME", str(Path.home()), 1)
    if not (program and os.access(launcher, os.X_OK) and shutil.which(program)):
        raise CommandError(f"{launcher}, or the chatd that it runs, is missing. {again}")
    if COMMAND_LINE.sub("", text) != COMMAND_LINE.sub("", launcher_text()):
        raise CommandError(f"{launcher} is out of date. {again}")
    paths.make_sessions_folder()
    shell = client.hook_shell()
    printed = run(shell, "-c", client.command(launcher, "probe")).strip()
    if failures := paths.failure_files(client.name):
        raise CommandError(f"{_told(max(failures, key=os.path.getmtime))} {again}")
    if json.dumps(PROBED) not in printed:
        raise CommandError(f"its hooks do not run under {shell}. {again}")
    if noise := printed.replace(json.dumps(PROBED), "").strip():
        raise CommandError(
            f'it runs hooks through {shell}, which first prints "{noise[:80]}", so it cannot read '
            "their answers. Make the shell's startup files, such as ~/.zshenv, print nothing."
        )


def version_warning(client: Connectable) -> str | None:
    with suppress(CommandError):
        found = re.search(r"\b(\d+)\.\d+\.\d+", run(client.name, "--version"))
        if found and int(found[1]) > int(client.tested.partition(".")[0]):
            return (
                f"{client.title} {found[0]} is a newer major version than {client.tested}, which "
                "chatd was tested with. If its sessions do not hear, upgrade chatd."
            )
    return None


def _told(failure: Path) -> str:
    job, when = failure.name.split(".")[1], time.ctime(failure.stat().st_mtime)
    said = failure.read_text(errors="replace").strip().rpartition("\n")[2]
    return (
        f'its "{job}" hook failed on {when}, and has not worked since: "{said}". Mend that; all '
        f"that it said is in {paths.short(failure)}."
    )
