"""One browser request: its sign-in, its form and the page that answers it."""

import functools
from collections.abc import Awaitable, Callable
from urllib.parse import quote, unquote, urlencode

from aiohttp import web
from aiohttp.typedefs import Handler

from chatd.auth import sign_ins
from chatd.auth.sign_ins import Secret, SignIn
from chatd.errors import ChatError, InvalidToken
from chatd.web.guards import mark_refusal, origin, read_form
from chatd.web.pages import addresses
from chatd.web.pages.addresses import UNSAVED, link
from chatd.web.pages.rendering import render
from chatd.web.services import SERVICES

POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src 'self'; "
    "manifest-src 'self'; base-uri 'none'; frame-ancestors 'none'"
)
HEADERS = {
    "Content-Security-Policy": f"{POLICY}; form-action 'self'",
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    # Keeps the secret path from other ports. With no-referrer, forms would send `Origin: null`.
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
# A notice waits in a cookie only for the redirect that follows it.
NOTICE_SECONDS = 60
SIGNED_OUT = "This browser is not signed in. Sign in again."


class Visit:
    def __init__(self, request: web.Request) -> None:
        self.request = request
        self.services = request.app[SERVICES]
        self.db = self.services.db
        self.origin = origin(request)
        self.form: dict[str, str] = {}
        self.sign_in: SignIn | None = None
        # Empty at a public address.
        self.key = request.match_info.get("key", "")

    @property
    def owner(self) -> SignIn:
        assert self.sign_in
        return self.sign_in

    @property
    def home(self) -> str:
        return addresses.home(self.key) if self.key else ""

    @property
    def address(self) -> str:
        """The public address of the page that this request shows, or was sent from."""
        kept = [pair for pair in self.request.query.items() if pair[0] != UNSAVED]
        query = urlencode(kept, errors="replace")
        return addresses.page_of(self.request.path) + (query and f"?{query}")

    @property
    def by_script(self) -> bool:
        return self.request.headers.get("Accept") == "application/json"

    async def load(self) -> None:
        if self.key and (cookie := self._cookie("chatd")):
            self.sign_in = await sign_ins.find(self.db, Secret(self.key, cookie))
        if self.request.method == "POST":
            self.form = await read_form(self.request)

    def page(
        self, template: str, error: ChatError | None = None, /, **values: object
    ) -> web.Response:
        notice = unquote(self._cookie("notice")) if self.sign_in and not self.by_script else ""
        common = {
            "account": self.sign_in and self.sign_in.account,
            "home": self.home,
            "address": self.address,
            "form": self.form,
            "error": error and error.message,
            "notice": notice,
            "unsaved": UNSAVED in self.request.query and self.request.method == "GET",
        }
        html = render(template, **common | values)
        response = web.Response(text=html, content_type="text/html", headers=HEADERS)
        if notice:
            self._set_cookie(response, "notice", "", 0)
        return mark_refusal(response, error) if error else response

    def redirect(self, location: str) -> web.Response:
        return web.Response(status=303, headers={**HEADERS, "Location": location})

    def go_to(self, address: str, notice: str = "") -> web.Response:
        """Redirect to one of the owner's pages, which shows the notice once."""
        response = self.redirect(self.home + address)
        if notice:
            self.leave_notice(response, notice)
        return response

    def go_to_sign_in(self, wanted: str) -> web.Response:
        """`ended` tells the script there not to send the browser back under this key."""
        return self.redirect(link("/login", next=wanted != "/" and wanted, ended=self.key))

    def leave_notice(self, response: web.Response, notice: str) -> None:
        self._set_cookie(response, "notice", quote(notice), NOTICE_SECONDS)

    def give_cookie(self, response: web.Response, cookie: str) -> None:
        self._set_cookie(response, "chatd", cookie, int(sign_ins.LIFETIME.total_seconds()))

    def take_cookie(self, response: web.Response) -> None:
        self._set_cookie(response, "chatd", "", 0)

    def _cookie(self, purpose: str) -> str:
        return self.request.cookies.get(self._cookie_name(purpose), "")

    def _set_cookie(self, response: web.Response, purpose: str, value: str, seconds: int) -> None:
        response.set_cookie(
            self._cookie_name(purpose),
            value,
            path=f"{self.home}/",
            max_age=seconds,
            httponly=True,
            samesite="Strict",
            secure=self.origin.startswith("https:"),
        )

    def _cookie_name(self, purpose: str) -> str:
        """Another port can set cookies too, but cannot shadow one whose name it does not know."""
        return f"{purpose}_{self.key}"


View = Callable[[Visit], Awaitable[web.StreamResponse]]


def public_page(view: View) -> Handler:
    """A page for anyone. A refusal is a page too, unless a script has asked for JSON."""

    @functools.wraps(view)
    async def handle(request: web.Request) -> web.StreamResponse:
        visit = Visit(request)
        try:
            await visit.load()
            return await view(visit)
        except ChatError as error:
            if visit.by_script:
                raise
            return visit.page("problem.html", error)

    return handle


def owner_page(view: View) -> Handler:
    """A page under `HOME`. Its forms need no token: no other site can know where to send them."""

    @public_page
    @functools.wraps(view)
    async def handle(visit: Visit) -> web.StreamResponse:
        if visit.sign_in:
            return await view(visit)
        if visit.by_script:
            raise InvalidToken(SIGNED_OUT)
        unsaved = visit.request.method == "POST" or UNSAVED in visit.request.query
        return visit.go_to_sign_in(link(visit.address, **{UNSAVED: int(unsaved)}))

    return handle


def owner_data(view: View) -> Handler:
    """For the chat page's script, which wants a refusal in JSON."""

    @functools.wraps(view)
    async def handle(request: web.Request) -> web.StreamResponse:
        visit = Visit(request)
        await visit.load()
        if not visit.sign_in:
            raise InvalidToken(SIGNED_OUT)
        return await view(visit)

    return handle
