"""The entry point."""

import sys
from typing import NoReturn


def main() -> NoReturn:
    match sys.argv[1:]:
        case ["hook", client, job, *url] if client.isalpha():
            from chatd.cli import hook

            sys.exit(hook.run(client, job, *url[:1]))
        case _:
            from chatd.cli import commands

            commands.run()
