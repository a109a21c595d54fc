"""An owner who fills in forms without a script, and an OAuth client that does each step by hand."""

import asyncio
import base64
import hashlib
import html
import re
import secrets
from contextlib import asynccontextmanager
from ipaddress import IPv4Address
from typing import NamedTuple

import aiohttp
from yarl import URL

from chatd.auth import accounts, connections
from tests.support.agents import Agent, Answer

PASSWORD = "correct horse battery"
CALLBACK = "http://127.0.0.1:58135/callback"
DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"
SIGNED_IN = re.compile(r"/(settings.*|owner/.*|device|logout|oauth/authorize)?")


def own_address():
    """A header that gives a test its own throttles, on a server that trusts loopback's word."""
    return {"X-Forwarded-For": str(IPv4Address("198.18.0.0") + secrets.randbelow(2**17))}


async def new_account(db):
    return await accounts.create(db, f"owner-{secrets.token_hex(4)}", PASSWORD)


async def new_agent(http, db, server, account=None, label="test"):
    token = await connections.create_static(db, account or await new_account(db), label)
    return Agent(http, server.url, token)


class Page(NamedTuple):
    status: int
    text: str
    headers: object

    def field(self, name):
        return html.unescape(re.search(rf'name="{name}" value="([^"]*)"', self.text)[1])

    @property
    def location(self):
        return URL(self.headers["Location"])


class Owner:
    def __init__(self, url, ssl=True):
        self.url, self.home = url, ""
        self.http = aiohttp.ClientSession(
            cookie_jar=aiohttp.CookieJar(unsafe=True),
            headers=own_address(),
            connector=aiohttp.TCPConnector(ssl=ssl),
        )

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self.http.close()

    async def request(self, method, path, **options):
        """A public address leads under the sign-in's home, as the pages' script would lead it."""
        url = URL(self.url).join(URL(path))
        if url.origin() == URL(self.url).origin() and SIGNED_IN.fullmatch(url.path):
            url = URL(f"{self.url}{self.home}{url.raw_path_qs}", encoded=True)
        async with self.http.request(method, url, allow_redirects=False, **options) as response:
            page = Page(response.status, await response.text(), response.headers)
        if 'data-step="signed-in"' in page.text:
            self.home = re.search(r'data-home="(.*?)"', page.text)[1]
        return page

    async def get(self, path, **options):
        return await self.request("GET", path, **options)

    async def submit(self, path, source=None, **fields):
        """Send a form, after opening the page `source` if one is given."""
        if source:
            await self.get(source)
        return await self.request("POST", path, data=fields)

    async def press(self, page, **fields):
        """Send the last form of a page that is open."""
        action = re.findall(r'<form method="post" action="(.*?)"', page.text)[-1]
        return await self.request("POST", html.unescape(action), data=fields)

    async def try_sign_in(self, name, password=PASSWORD, **fields):
        return await self.submit("/login", name=name, password=password, **fields)

    async def sign_in(self, name, password=PASSWORD):
        assert (await self.try_sign_in(name, password)).status == 200
        return self

    async def set_chat(self, on):
        page = await self.submit("/settings/chat", **({"chat_enabled": "on"} if on else {}))
        assert page.status == 303

    async def decide(self, link, decision="allow", **fields):
        """Press a button on the consent page or the device page."""
        page = await self.get(link)
        assert page.status == 200, page
        return await self.press(page, decision=decision, **fields)


class OAuthClient:
    def __init__(self, http, url):
        self.http, self.url = http, url
        self.headers = own_address()
        self.verifier = secrets.token_urlsafe(48)

    async def post(self, endpoint, headers=None, **options):
        url = f"{self.url}/oauth/{endpoint}"
        async with self.http.post(
            url, headers={**self.headers, **(headers or {})}, **options
        ) as response:
            return Answer(response.status, await response.json(), response.headers)

    async def register(self, **metadata):
        answer = await self.post("register", json={"redirect_uris": [CALLBACK], **metadata})
        self.id = answer.json.get("client_id")
        return answer

    def link(self, **changes):
        digest = hashlib.sha256(self.verifier.encode()).digest()
        query = {
            "response_type": "code",
            "client_id": self.id,
            "redirect_uri": CALLBACK,
            "state": "a b&c",
            "code_challenge": base64.urlsafe_b64encode(digest).decode().rstrip("="),
            "code_challenge_method": "S256",
            **changes,
        }
        return str(URL("/oauth/authorize") % {k: v for k, v in query.items() if v is not None})

    async def token(self, grant_type, headers=None, **form):
        form = {"grant_type": grant_type, "client_id": self.id, **form}
        return await self.post("token", headers, data=form)

    async def code(self, owner, **changes):
        # A request is known by its challenge, and makes only one connection.
        self.verifier = secrets.token_urlsafe(48)
        return (await owner.decide(self.link(**changes))).location.query["code"]

    async def redeem(self, code, **changes):
        form = {"code": code, "code_verifier": self.verifier, "redirect_uri": CALLBACK, **changes}
        return await self.token("authorization_code", **form)

    async def grant(self, owner):
        answer = await self.redeem(await self.code(owner))
        assert answer.status == 200, answer
        return answer.json

    async def refresh(self, tokens):
        return await self.token("refresh_token", refresh_token=tokens["refresh_token"])

    def agent(self, tokens):
        return Agent(self.http, self.url, tokens["access_token"])


@asynccontextmanager
async def approving(owner):
    """Give the official client an `open_url` at which the owner presses Allow."""
    approvals = []

    async def approve(url):
        link = (await owner.get(url)).headers["Location"]
        await owner.get((await owner.decide(link)).headers["Location"])

    async def open_url(url):
        approvals.append(asyncio.create_task(approve(url)))

    yield open_url, approvals
    await asyncio.gather(*approvals)
