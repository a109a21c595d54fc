"""The flags that give a command the server's settings."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from chatd import config
from chatd.config import Settings

Command = Callable[..., None]


def setting_options(*names: str, file_help: str = "") -> Callable[[Command], Command]:
    """Add `--config` and a flag for each named setting."""

    def decorate(command: Command) -> Command:
        for name in reversed(names):
            field = Settings.model_fields[name]
            shown = isinstance(field.default, int | float | config.Addresses)
            text = f"{field.description} [default: {field.default}]" if shown else field.description
            command = click.option(config.flag_for(name), name, metavar="VALUE", help=text)(command)
        return click.option(
            "--config",
            "file",
            envvar="CHATD_CONFIG",
            metavar="FILE",
            type=Path,
            help=file_help
            or f"A TOML file of settings. [default: {config.user_file()}, else "
            f"{config.SYSTEM_FILE}, if either is there]",
        )(command)

    return decorate


saving_options = setting_options(
    *Settings.model_fields, file_help=f"A TOML file of settings to copy into {config.user_file()}."
)


def with_settings(*names: str) -> Callable[[Command], Command]:
    """As `setting_options`, and pass the command its `Settings` in their place."""

    def decorate(command: Command) -> Command:
        @setting_options(*names)
        @functools.wraps(command)
        def run(file: Path | None, **options: Any) -> None:
            flags = {name: options.pop(name) for name in names}
            command(config.load(flags, config.config_file(file)), **options)

        return run

    return decorate
