"""Signing in by the device grant, which works over SSH, and signing out."""

import os
import socket
import sys
import threading
import time
import webbrowser
from collections.abc import Callable
from contextlib import suppress

from chatd.client import files
from chatd.client.api import Refusal, Server, sign_ins_file, tokens_to_store
from chatd.client.patience import Deadline, patiently
from chatd.common.formats import Json
from chatd.errors import CommandError

DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"
# After Ctrl-C, nobody wants to wait.
WITHDRAW_SECONDS = 2


def login(server: Server, tell: Callable[[str], None], *, browser: bool, user: str) -> None:
    """`user` says what will use the sign-in. It is on each message that is sent with that."""
    registration = {
        "client_name": f"{user} on {socket.gethostname()}",
        "grant_types": [DEVICE_GRANT, "refresh_token"],
        "token_endpoint_auth_method": "none",
    }
    client_id = server.register(registration)["client_id"]
    grant = server.oauth("device_authorization", {"client_id": client_id})
    try:
        _invite(server, grant, tell, browser)
        tokens = _await_decision(server, client_id, grant, tell)
    except KeyboardInterrupt:
        # Or the owner could still allow a device that no longer listens.
        with suppress(CommandError):
            form = {"client_id": client_id, "token": grant["device_code"]}
            Server(server.url, WITHDRAW_SECONDS).oauth("revoke", form)
        raise
    with files.editing(sign_ins_file()) as stored:
        earlier = stored.setdefault("servers", {}).get(server.url)
        stored["servers"][server.url] = {"client_id": client_id, **tokens_to_store(tokens)}
        stored.get("tokens", {}).pop(server.url, None)
        stored["last"] = server.url
    if earlier:
        # Nothing holds its tokens now. If this fails, the owner can still revoke it in Settings.
        with suppress(CommandError):
            _revoke(server, earlier)


def keep_token(server: Server, token: str) -> None:
    """For the commands of this machine, while they have no sign-in of their own."""
    with files.editing(sign_ins_file()) as stored:
        stored.setdefault("tokens", {})[server.url] = token
        stored["last"] = server.url


def logout(server: Server, tell: Callable[[str], None]) -> list[str]:
    """Say what was done, if anything. A sign-in is forgotten even if the server cannot revoke it.

    The server stays the default, so that the next send cannot go to another one in silence.
    """
    done = []
    with files.editing(sign_ins_file()) as stored:
        if sign_in := stored.get("servers", {}).pop(server.url, None):
            done.append(f"Signed out of {server.url}.")
            try:
                _revoke(server, sign_in)
            except CommandError as error:
                tell(
                    f"chatd: the sign-in is deleted here, but not revoked: {error} If it may have "
                    "been copied, revoke this machine's connection in Settings."
                )
        # It is not revoked, since other machines may have it too.
        if stored.get("tokens", {}).pop(server.url, None):
            done.append(f"Forgot the token for {server.url}. To end it, revoke it in Settings.")
    return done


def _invite(server: Server, grant: Json, tell: Callable[[str], None], browser: bool) -> None:
    link = grant["verification_uri_complete"]
    tell(f"Open {link}")
    tell(f"Check that it shows the code {grant['user_code']}, and press Allow.")
    if browser and _has_desktop() and link.startswith(f"{server.url}/"):
        # Some browsers return only when they are closed.
        threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()


def _await_decision(
    server: Server, client_id: str, grant: Json, tell: Callable[[str], None]
) -> Json:
    form = {"grant_type": DEVICE_GRANT, "client_id": client_id, "device_code": grant["device_code"]}
    deadline = Deadline(grant["expires_in"])
    while True:
        time.sleep(grant["interval"])
        try:
            return patiently(lambda: server.oauth("token", form), tell, deadline)
        except Refusal as refusal:
            if refusal.code != "authorization_pending":
                raise


def _revoke(server: Server, sign_in: Json) -> None:
    form = {"client_id": sign_in["client_id"], "token": sign_in["refresh_token"]}
    try:
        server.oauth("revoke", form)
    except Refusal as refusal:
        # A server that does not know the client has no such sign-in either.
        if refusal.code != "invalid_client":
            raise


def _has_desktop() -> bool:
    """Without one, `webbrowser` would take over the terminal with a text browser."""
    if any(os.environ.get(name) for name in ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")):
        return True
    return sys.platform == "darwin" and "SSH_CONNECTION" not in os.environ
