"""A stand-in for macOS: its folders, its shell, no /proc, and a Python with no authorities."""

import os
import sys
from pathlib import Path

from tests.support.processes import program

SUPPORT = "Library/Application Support/chatd"
COMMAND = f"""#!{sys.executable}
import os, runpy
os.environ["PYTHONPATH"] = {str(Path(__file__).parent)!r}
runpy.run_path({str(Path(__file__).with_name("sitecustomize.py"))!r})
from chatd.cli.main import main
main()
"""


def command_in(folder):
    """Write the `chatd` of a Mac there."""
    folder.mkdir(exist_ok=True)
    (command := folder / "chatd").write_text(COMMAND)
    command.chmod(0o755)
    return command


def use_its_shell(script, folder):
    """There, sh is bash 3.2. APPLE_BASH may name a build of that, for today's imitates it badly."""
    (folder / "shell").mkdir(exist_ok=True)
    shell = folder / "shell/sh"
    if not shell.exists():
        shell.symlink_to(os.environ.get("APPLE_BASH") or program("bash"))
    script.write_text(script.read_text().replace("#!/bin/sh", f"#!{shell}\nBASH_COMPAT=32", 1))
