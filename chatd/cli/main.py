"""The entry point."""

import os
import sys
from typing import NoReturn


def main() -> NoReturn:
    _put_pythonpath_last()
    if sys.argv[1:2] == ["hook"]:
        from chatd.cli import hook

        sys.exit(hook.run(*sys.argv[2:]))
    from chatd.cli import commands

    commands.run()


def _put_pythonpath_last() -> None:
    """In an agent's shell it names a project, whose modules may have the names of Python's own."""
    if pythonpath := os.environ.get("PYTHONPATH"):
        named = set(map(os.path.realpath, pythonpath.split(os.pathsep)))
        sys.path.sort(key=lambda each: os.path.realpath(each) in named)
