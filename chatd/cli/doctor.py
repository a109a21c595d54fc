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
from chatd.client.api import sign_ins_file
from chatd.config import Settings
from chatd.connect.record import record_file
from chatd.db.cluster import Cluster
from chatd.errors import CommandError


@click.command()
@setting_options(*Settings.model_fields)
def doctor(file: Path | None, **flags: str | None) -> None:
    """Check the server and the clients, and say what to mend."""
    findings, file = Findings(), config.config_file(file)
    has_clients = sign_ins_file().exists() or record_file().exists()
    if not has_clients or _has_server(flags, file):
        check_server(findings, flags, file)
    asyncio.run(check_clients(findings))
    sys.exit(int(findings.failed))


def _has_server(flags: dict[str, str | None], file: Path | None) -> bool:
    """Whether anything on this machine is set up for one, rightly or wrongly."""
    try:
        settings = config.load(flags, file)
    except CommandError:
        return True
    return bool(settings.model_fields_set) or Cluster(settings.data_dir).exists()
