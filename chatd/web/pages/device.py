"""Where the owner allows or denies a device by its code, and sees what came of that."""

from aiohttp import web

from chatd.auth import connections, device_grant
from chatd.errors import InvalidArgument
from chatd.web.guards import client_address
from chatd.web.pages.addresses import HOME
from chatd.web.pages.consent import chosen_label
from chatd.web.pages.visit import Visit, owner_page

routes = web.RouteTableDef()


@routes.get(f"{HOME}/device")
@owner_page
async def ask(visit: Visit) -> web.Response:
    code = visit.request.query.get("user_code")
    if not code:
        return visit.page("device_code.html", code="")
    request = await _find(visit, code)
    return await _page(visit, code, request) if request else _unknown_code(visit)


@routes.post(f"{HOME}/device")
@owner_page
async def decide(visit: Visit) -> web.Response:
    code, account_id = visit.request.query.get("user_code", ""), visit.owner.account.id
    if not (request := await _find(visit, code)):
        return _unknown_code(visit)
    if visit.form.get("decision") != "allow":
        await device_grant.deny(visit.db, account_id, code)
    else:
        try:
            await device_grant.allow(visit.db, account_id, code, chosen_label(visit))
        except InvalidArgument as error:
            return await _page(visit, code, request, error)
    request = await _find(visit, code)
    return await _page(visit, code, request) if request else _unknown_code(visit)


async def _find(visit: Visit, code: str) -> device_grant.Request | None:
    address = client_address(visit.request)
    visit.services.code_guesses.spend(address)
    request = await device_grant.find(visit.db, visit.owner.account.id, code)
    if request:
        visit.services.code_guesses.refund(address)
    return request


async def _page(
    visit: Visit, code: str, request: device_grant.Request, error: InvalidArgument | None = None
) -> web.Response:
    label = await connections.free_label(visit.db, visit.owner.account.id, request.client)
    response = visit.page(
        "device.html", error, request=request, code=device_grant.tidy(code), label=label
    )
    if request.state == "allowed":
        response.headers["Refresh"] = (
            f"{device_grant.POLL_SECONDS}; url={visit.home}{visit.address}"
        )
    return response


def _unknown_code(visit: Visit) -> web.Response:
    error = InvalidArgument(
        "No device is waiting with that code, so nothing was connected. The code is mistyped or "
        "has expired, or its command was stopped. Check it, or run the command again."
    )
    return visit.page("device_code.html", error, code=visit.request.query.get("user_code", ""))
