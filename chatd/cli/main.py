"""The entry point."""

import sys
from typing import NoReturn


def main() -> NoReturn:
    match sys.argv[1:]:
        case ["hook", client, job] if client.isalpha():
            from chatd.cli import hook

            sys.exit(hook.run(client, job))
        case _:
            from chatd.cli import commands

            commands.run()
