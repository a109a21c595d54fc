"""`chatd doctor`: check an installation, change nothing, and say what to do."""

import asyncio
import sys
from pathlib import Path

import click

from chatd import config
from chatd.cli.doctor_server import check_server
from chatd.cli.findings import Findings
from chatd.cli.setting_flags import setting_options
from chatd.client.api import Refusal, Server, sign_ins_file
from chatd.config import Settings
from chatd.errors import ChatDisabled


@click.command()
@setting_options(*Settings.model_fields)
def doctor(file: Path | None, **flags: str | None) -> None:
    """Check the installation, and say what to mend."""
    findings, file = Findings(), config.config_file(file)
    check_server(findings, flags, file)
    if sign_ins_file().exists():
        asyncio.run(findings.check("sign-in", asyncio.to_thread(_sign_in)))
    sys.exit(int(findings.failed))


def _sign_in() -> str:
    server = Server(None)
    if not server.stored_sign_in():
        return "there is none"
    try:
        server.get("/chat/overview", {})
    except Refusal as refusal:
        if refusal.code != ChatDisabled.code:
            raise
        return f"the reader is signed in to {server.url}, where the owner has turned the chat off"
    return f"the reader is signed in to {server.url}"
