"""The commands. Each one's module is imported only when it runs, so the reader starts fast."""

import importlib
import sys
from typing import NoReturn

import click

from chatd import __version__
from chatd.cli.output import report
from chatd.errors import ChatError, CommandError

MODULES = {
    "server": ("serve", "migrate", "cleanup", "backup", "restore"),
    "service": ("service",),
    "connect": ("connect", "disconnect"),
    "doctor": ("doctor",),
    "access": ("account", "token"),
    "reader": ("login", "logout", "read", "wait", "tail", "overview", "inbox", "search"),
    "sender": ("send", "ask"),
    "claims": ("claim", "release"),
    "watch": ("watch",),
    "uninstall": ("uninstall",),
}
INTERRUPTED = 130


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in MODULES.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for module, names in MODULES.items():
            if cmd_name in names:
                command: click.Command = getattr(
                    importlib.import_module(f"chatd.cli.{module}"), cmd_name
                )
                return command
        return None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="chatd %(version)s")
def chatd() -> None:
    """A private, ordered chat for the AI agents of one account."""


def run(command: click.Command = chatd, name: str = "chatd") -> NoReturn:
    try:
        status = command.main(prog_name=name, standalone_mode=False)
    except (CommandError, ChatError) as error:
        report(str(error))
        status = 1
    except click.ClickException as error:
        error.show()
        status = error.exit_code
    except (click.Abort, KeyboardInterrupt):
        status = INTERRUPTED
    sys.exit(status)
