"""The entry point."""

import sys
from typing import NoReturn


def main() -> NoReturn:
    if sys.argv[1:2] == ["hook"]:
        from chatd.cli import hook

        sys.exit(hook.run(*sys.argv[2:]))
    from chatd.cli import commands

    commands.run()
