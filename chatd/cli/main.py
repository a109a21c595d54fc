"""The entry point."""

import os
import sys
from typing import NoReturn


def main() -> NoReturn:
    _leave_pythonpath_out()
    if sys.argv[1:2] == ["hook"]:
        from chatd.cli import hook

        sys.exit(hook.run(*sys.argv[2:]))
    from chatd.cli import commands

    commands.run()


def _leave_pythonpath_out() -> None:
    """In an agent's shell it names a project, whose modules may have the names of Python's own."""
    if pythonpath := os.environ.get("PYTHONPATH"):
        named = set(map(os.path.realpath, pythonpath.split(os.pathsep)))
        # chatd itself may have been found there.
        named -= {os.path.realpath(f"{__file__}/../../..")}
        sys.path[:] = [each for each in sys.path if os.path.realpath(each) not in named]
