"""First-time setup, signing in and signing out."""

from aiohttp import web
from yarl import URL

from chatd.auth import accounts, device_grant, sign_ins
from chatd.errors import ChatError, Forbidden, InvalidArgument
from chatd.web.guards import client_address
from chatd.web.pages.addresses import HOME, PAGE, UNSAVED, link
from chatd.web.pages.visit import Visit, public_page

USED_LINK = (
    "This setup link has been used, or is incomplete. Sign in, or copy the whole link that the "
    "server printed."
)

routes = web.RouteTableDef()


@routes.get("/")
@routes.get("/settings")
@routes.get("/device")
@public_page
async def enter(visit: Visit) -> web.Response:
    return visit.go_to_sign_in(visit.address)


@routes.get("/setup")
@public_page
async def show_setup(visit: Visit) -> web.Response:
    token = visit.request.query.get("token", "")
    if await accounts.setup_link_is_open(visit.db, token):
        return visit.page("setup.html", token=token)
    if await accounts.any_exist(visit.db):
        # Most often this is Back after the setup, and the browser is signed in.
        return visit.redirect(link("/login", set_up=1))
    raise Forbidden(USED_LINK)


@routes.post("/setup")
@public_page
async def set_up(visit: Visit) -> web.Response:
    token = visit.form.get("token") or visit.request.query.get("token", "")
    try:
        if await accounts.setup_link_is_open(visit.db, token):
            name = visit.form.get("name", "").strip()
            await accounts.create(visit.db, name, new_password(visit, "password"), token)
    except InvalidArgument as error:
        return visit.page("setup.html", error, token=token)
    except Forbidden:
        # Another request has just used the link. If that was a double click, the password fits.
        pass
    destination = _destination(visit, "/settings")
    code = URL(destination).query.get("user_code")
    if code and not await device_grant.find(visit.db, None, code):
        # The command that was waiting for this account has given up.
        destination = "/settings"
    response = await _sign_in(visit, destination, refusal=USED_LINK)
    visit.leave_notice(response, "Your account is ready.")
    return response


@routes.get("/login")
@public_page
async def show_sign_in(visit: Visit) -> web.Response:
    return await _sign_in_page(visit)


@routes.post("/login")
@public_page
async def sign_in(visit: Visit) -> web.Response:
    refusal = "The name or the password is wrong. Try again."
    try:
        return await _sign_in(visit, _destination(visit), refusal)
    except ChatError as error:
        return await _sign_in_page(visit, error)


@routes.post(f"{HOME}/logout")
@public_page
async def sign_out(visit: Visit) -> web.Response:
    if visit.sign_in:
        await sign_ins.end(visit.db, visit.sign_in)
    response = visit.go_to_sign_in(_destination(visit))
    visit.take_cookie(response)
    return response


def new_password(visit: Visit, field: str) -> str:
    password = visit.form.get(field, "")
    if visit.form.get("again", password) != password:
        raise InvalidArgument("The two new passwords differ. Type the same one in both boxes.")
    return password


async def _sign_in(visit: Visit, destination: str, refusal: str) -> web.Response:
    """Answers with the only page from which the script takes a key.

    No other port can bring that page about, so none can plant a key that it knows.
    """
    name, password = visit.form.get("name", "").strip(), visit.form.get("password", "")
    address = client_address(visit.request)
    visit.services.password_guesses.spend(address)
    secret = await sign_ins.start(visit.db, name, password, address)
    if not secret:
        raise Forbidden(refusal)
    visit.services.password_guesses.refund(address)
    visit.key = secret.key
    response = visit.page("signed_in.html", next=destination)
    visit.give_cookie(response, secret.cookie)
    return response


async def _sign_in_page(visit: Visit, error: ChatError | None = None) -> web.Response:
    destination = _destination(visit)
    return visit.page(
        "login.html",
        error,
        next=destination,
        action=link("/login", next=destination != "/" and destination),
        ended=visit.request.query.get("ended", ""),
        set_up="set_up" in visit.request.query,
        unsaved=UNSAVED in URL(destination).query,
        any_account=await accounts.any_exist(visit.db),
    )


def _destination(visit: Visit, otherwise: str = "/") -> str:
    wanted = visit.form.get("next") or visit.request.query.get("next", "")
    return wanted if PAGE.fullmatch(wanted) else otherwise
