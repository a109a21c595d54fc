"""Settings: the switch, the connections, the password and the account itself.

Each form can be sent twice, by a double click or a reload, and then says what is so.
"""

import secrets
from collections import defaultdict

from aiohttp import web

from chatd.auth import accounts, connections
from chatd.auth.secrets import derive
from chatd.common.formats import to_json
from chatd.common.responses import json_response
from chatd.errors import ChatError, Forbidden, InvalidArgument, MessageNotFound
from chatd.web.guards import client_address
from chatd.web.pages.addresses import HOME
from chatd.web.pages.rendering import render
from chatd.web.pages.sign_in import new_password
from chatd.web.pages.visit import Visit, owner_data, owner_page, public_page

NO_SUCH_CONNECTION = "You have no such connection. Those below are all."
WRONG_PASSWORD = "That is not your current password, so nothing has changed. Try again."
CHANGED_BEFORE = (
    "That is not your current password: the one that you gave as new is. If you pressed Change "
    "password twice, the first press changed it. Otherwise nothing has changed."
)

routes = web.RouteTableDef()


@routes.get(f"{HOME}/settings")
@owner_page
async def show(visit: Visit) -> web.Response:
    listed = await connections.of_account(visit.db, visit.owner.account.id)
    for connection in listed:
        if connection.id == visit.request.query.get("revoke"):
            names = (await _session_names(visit))[connection.id]
            return visit.page("revoke.html", connection=connection, connections=listed, names=names)
    return await _page(visit)


@routes.get(f"{HOME}/owner/settings")
@owner_data
async def news(visit: Visit) -> web.Response:
    return await _news(visit, visit.owner.account.chat_enabled)


@routes.post(f"{HOME}/settings/chat")
@owner_page
async def set_switch(visit: Visit) -> web.Response:
    enabled = bool(visit.form.get("chat_enabled"))
    await accounts.set_chat_enabled(visit.db, visit.owner.account, enabled)
    return await _news(visit, enabled) if visit.by_script else visit.go_to("/settings")


@routes.post(f"{HOME}/settings/tokens")
@owner_page
async def create_token(visit: Visit) -> web.Response:
    label = visit.form.get("label", "")
    occasion = visit.form.get("occasion") or secrets.token_hex()
    token = derive("st", visit.owner.secret.cookie, f"{occasion} {label}")
    try:
        await connections.create_static(visit.db, visit.owner.account, label, token)
    except InvalidArgument as error:
        return await _page(visit, error)
    return await _page(visit, token=token)


@routes.post(f"{HOME}/settings/rename")
@owner_page
async def rename(visit: Visit) -> web.Response:
    connection_id, label = visit.form.get("connection_id", ""), visit.form.get("label", "")
    try:
        if not await connections.rename(visit.db, visit.owner.account.id, connection_id, label):
            raise MessageNotFound(NO_SUCH_CONNECTION)
    except (InvalidArgument, MessageNotFound) as error:
        return await _page(visit, error)
    return visit.go_to("/settings", f"Renamed to “{connections.check_label(label)}”.")


@routes.post(f"{HOME}/settings/revoke")
@owner_page
async def revoke(visit: Visit) -> web.Response:
    connection_id, account_id = visit.form.get("connection_id", ""), visit.owner.account.id
    label = (await connections.labels(visit.db, account_id, [connection_id])).get(connection_id)
    if not label:
        return await _page(visit, MessageNotFound(NO_SUCH_CONNECTION))
    count = len((await _session_names(visit))[connection_id])
    await connections.revoke(visit.db, connection_id, "by the owner", account_id)
    sessions = f", and with it the access of {count} session{'s' * (count > 1)}" if count else ""
    return visit.go_to("/settings", f"“{label.text}” ({connection_id}) is revoked{sessions}.")


@routes.post(f"{HOME}/settings/password")
@owner_page
async def change_password(visit: Visit) -> web.Response:
    owner = visit.owner
    try:
        password = new_password(visit, "new_password")
        current = visit.form.get("current_password", "")
        if not await _is_password(visit, current):
            # A second click cannot be told from a mistake, so the answer must be true of both.
            repeated = await _is_password(visit, password)
            raise Forbidden(CHANGED_BEFORE if repeated else WRONG_PASSWORD)
        if password == current:
            raise InvalidArgument("The new password is the one that you have. Choose another.")
        await accounts.set_password(visit.db, owner.account, password, owner.credential)
    except ChatError as error:
        return await _page(visit, error)
    return visit.go_to("/settings", "Your password is changed, and other browsers are signed out.")


@routes.post(f"{HOME}/settings/delete")
@public_page
async def delete_account(visit: Visit) -> web.Response:
    if not visit.sign_in:
        # Not the usual "nothing was changed": the sign-in may have ended with its account.
        return visit.page("deleted.html", home="", surely=False)
    try:
        if not await _is_password(visit, visit.form.get("password", "")):
            raise Forbidden(WRONG_PASSWORD)
    except ChatError as error:
        return await _page(visit, error)
    await accounts.delete(visit.db, visit.owner.account)
    response = visit.page("deleted.html", account=None, home="", surely=True)
    visit.take_cookie(response)
    return response


async def _is_password(visit: Visit, password: str) -> bool:
    address = client_address(visit.request)
    visit.services.password_guesses.spend(address)
    right = bool(await accounts.check_password(visit.db, visit.owner.account.name, password))
    if right:
        visit.services.password_guesses.refund(address)
    return right


async def _session_names(visit: Visit) -> defaultdict[str, list[str]]:
    return await visit.services.chat.sessions_by_connection(visit.owner.caller)


async def _news(visit: Visit, chat_enabled: bool) -> web.Response:
    html = render("connections.html", home=visit.home, **await _connections(visit))
    return json_response(to_json({"chat_enabled": chat_enabled, "connections": html}))


async def _connections(visit: Visit) -> dict[str, object]:
    return {
        "connections": await connections.of_account(visit.db, visit.owner.account.id),
        "session_names": await _session_names(visit),
    }


async def _page(
    visit: Visit, error: ChatError | None = None, token: str | None = None
) -> web.Response:
    return visit.page(
        "settings.html",
        error,
        token=token,
        occasion=secrets.token_hex(16),
        origin=visit.origin,
        retention_days=visit.services.settings.retention_days,
        **await _connections(visit),
    )
