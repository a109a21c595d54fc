"""What `chatd doctor` checks of a user's machine: the sign-in, and each connected client."""

import asyncio
import os

from chatd.agents.clients.client import NAMES, Client, client_named
from chatd.agents.install import checking, installing
from chatd.agents.install.programs import is_installed
from chatd.agents.record import Options, is_signed_out, record_file
from chatd.cli.doctor_sessions import check_sessions
from chatd.cli.findings import Findings
from chatd.client.api import Refusal, Server, sign_ins_file, stored_sign_in
from chatd.errors import ChatDisabled, CommandError

CHAT_OFF = ", where the owner has turned the chat off"


async def check_clients(findings: Findings) -> None:
    url, has_token = os.environ.get("CHATD_URL"), bool(os.environ.get("CHATD_TOKEN", "").strip())
    # By os.access, since a server's user may have no home, or one that is closed to it.
    if url or has_token or os.access(sign_ins_file(), os.F_OK):
        await findings.check("sign-in", asyncio.to_thread(_sign_in, url, has_token))
    connected = installing.connected() if os.access(record_file(), os.F_OK) else []
    for client in map(client_named, NAMES):
        if client.name in connected:
            await _check_connected(findings, client)
        elif connected and is_installed(client.name):
            advice = f"not connected. chatd connect {client.name} would connect it"
            findings.add(client.title, advice, ok=True)


def _sign_in(url: str | None, has_token: bool) -> str:
    """Of the server that the reader's commands would call."""
    server = Server(url)
    if not (url or has_token or stored_sign_in(server.url)):
        return "there is none"
    access = "CHATD_TOKEN is good for" if has_token else "the reader is signed in to"
    return f"{access} {server.url}{'' if server.check_access() else CHAT_OFF}"


async def _check_connected(findings: Findings, client: Client) -> None:
    if warning := checking.version_warning(client):
        findings.warn(client.title, warning)
    is_well = await findings.check(client.title, asyncio.to_thread(_connected, client))
    try:
        overview = Options.of(client.name).server().get("/chat/overview", {})
    except CommandError as error:
        # Otherwise the line above has said why.
        if is_well and not (isinstance(error, Refusal) and error.code == ChatDisabled.code):
            findings.add(client.title, f"its sessions cannot be checked: {error}", ok=False)
    else:
        check_sessions(findings, client, overview["sessions"])


def _connected(client: Client) -> str:
    if not is_installed(client.name):
        raise CommandError(
            f"{client.name} is not on PATH. Install it, or run chatd disconnect {client.name}."
        )
    checking.check_settings(client)
    checking.check_hooks(client)
    server = Options.of(client.name).server()
    try:
        is_on = server.check_access()
    except CommandError as error:
        if not is_signed_out(error):
            raise
        raise CommandError(
            f"its sign-in to {server.url} has ended. Run {client.sign_in_command()}."
        ) from None
    return f"its tools and hooks are connected to {server.url}{'' if is_on else CHAT_OFF}"
