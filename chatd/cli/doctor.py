"""`chatd doctor`: check an installation, change nothing, and say what to do."""

import asyncio
import sys
from pathlib import Path

import click

from chatd import config
from chatd.cli.doctor_clients import check_clients
from chatd.cli.doctor_server import check_server
from chatd.cli.findings import Findings
from chatd.cli.setting_flags import setting_options
from chatd.config import Settings
from chatd.db.cluster import Cluster
from chatd.errors import CommandError
from chatd.installation import service

NOTHING_SET_UP = (
    "this user has no server, sign-in or client here. Run chatd serve to start a server, or "
    "chatd connect --url URL to use one."
)


@click.command()
@setting_options(*Settings.model_fields)
def doctor(file: Path | None, **flags: str | None) -> None:
    """Check the server and the clients, and say what to mend."""
    findings, file = Findings(), config.config_file(file)
    if _has_server(flags, file):
        check_server(findings, flags, file)
    if service.is_in_sight():
        asyncio.run(findings.check("service", asyncio.to_thread(service.check)))
    asyncio.run(check_clients(findings))
    if findings.is_empty:
        findings.add("chatd", NOTHING_SET_UP, ok=False)
    sys.exit(int(findings.failed))


def _has_server(flags: dict[str, str | None], file: Path | None) -> bool:
    """Whether anything on this machine is set up for one, rightly or wrongly."""
    try:
        settings = config.load(flags, file)
    except CommandError:
        return True
    return bool(settings.model_fields_set) or Cluster(settings.data_dir).exists()
