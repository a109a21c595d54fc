"""One chatd server, as the reader calls it."""

import asyncio
import json
import os
import random
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

import aiohttp
import platformdirs
from yarl import URL

from chatd import DEFAULT_ADDRESS
from chatd.client import files
from chatd.common.formats import Json
from chatd.errors import CommandError

T = TypeVar("T")

POLL_SECONDS = 50.0
# Beyond the time that the server was asked to wait. It gives up on its database after ten.
ANSWER_SECONDS = 15.0
LONGEST_PAUSE_SECONDS = 5.0


class Outage(CommandError):
    """The server is down, busy or out of reach, and may be back soon."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Refusal(CommandError):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code


def _cause(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "timed out"
    if isinstance(error, OSError) and error.errno and error.errno > 0:
        return os.strerror(error.errno).lower()
    return str(error)


def sign_ins_file() -> Path:
    """Holds `last`, a URL, and `servers`, which maps each URL to its sign-in."""
    return platformdirs.user_config_path("chatd") / "sign-ins.json"


def choose_url(given: str | None) -> str:
    """The server's origin. An MCP address, as pasted from a client's settings, names it too."""
    text = given or files.read(sign_ins_file()).get("last") or f"http://{DEFAULT_ADDRESS}"
    try:
        url = URL(text)
        if url.scheme in ("http", "https") and url.path.rstrip("/") in ("", "/mcp", "/sse"):
            return str(url.origin())
    except ValueError:
        pass
    raise CommandError(f"{text!r} is not a server's URL. Write one like http://{DEFAULT_ADDRESS}.")


async def patiently(
    attempt: Callable[[], Awaitable[T]],
    report: Callable[[str], None],
    deadline: float | None = None,
) -> T:
    """Repeat `attempt` through an outage, until it answers or the deadline has passed."""
    pause, told = 0.2, False
    while True:
        try:
            result = await attempt()
        except Outage as outage:
            left = float("inf") if deadline is None else deadline - time.monotonic()
            if left <= 0:
                raise
            if not told:
                report(f"{outage} Retrying.")
            # Spread out, so that a restarted server is not met by every reader at once.
            await asyncio.sleep(min(left, max(outage.retry_after, pause * random.uniform(0.5, 1))))
            pause, told = min(2 * pause, LONGEST_PAUSE_SECONDS), True
        else:
            if told:
                report("the server is answering again.")
            return result


class Server:
    def __init__(self, url: str | None) -> None:
        self.url = choose_url(url)

    async def __aenter__(self) -> Self:
        self._http = aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._http.close()

    def stored_sign_in(self) -> Json | None:
        """Only ever this server's own, so a token goes nowhere but to its issuer."""
        sign_in: Json | None = files.read(sign_ins_file()).get("servers", {}).get(self.url)
        return sign_in

    async def get(self, path: str, values: Mapping[str, Any]) -> Json:
        query = {name: value for name, value in values.items() if value not in (None, ())}
        held = float(values.get("timeout_seconds") or 0)
        return await self._with_token("GET", path, held, params=query)

    async def post(self, path: str, values: Mapping[str, Any]) -> Json:
        return await self._with_token("POST", path, 0, json=values)

    async def backlog(self, name: str, seconds: float = 0) -> Json:
        return await self.get("/chat/unread", {"session_name": name, "timeout_seconds": seconds})

    async def oauth(self, endpoint: str, **options: Any) -> Json:
        return await self._request("POST", f"/oauth/{endpoint}", 0, **options)

    async def _with_token(self, method: str, path: str, held: float, **options: Any) -> Json:
        def attempt(token: str) -> Awaitable[Json]:
            headers = {"Authorization": f"Bearer {token}"}
            return self._request(method, path, held, headers=headers, **options)

        if token := os.environ.get("CHATD_TOKEN", "").strip():
            if not re.fullmatch(r"[!-~]+", token):
                raise CommandError("CHATD_TOKEN is not a token. Set it to the token alone.")
            try:
                return await attempt(token)
            except Refusal as refusal:
                if refusal.code != "invalid_token":
                    raise
                advice = "CHATD_TOKEN is unknown or revoked. Replace it, or unset it to sign in."
                raise Refusal(refusal.code, advice) from None
        sign_in = self.stored_sign_in()
        if not sign_in:
            raise CommandError(f"not signed in to {self.url}. Run chatd login, or set CHATD_TOKEN.")
        token = sign_in["access_token"]
        # The first renewal may find only another reader's token, which has expired too.
        for _ in range(2):
            try:
                return await attempt(token)
            except Refusal as refusal:
                if refusal.code != "invalid_token":
                    raise
            token = await self._renew(token)
        return await attempt(token)

    async def _renew(self, refused_token: str) -> str:
        ended = Refusal(
            "invalid_token",
            f"the sign-in to {self.url} was revoked or has lapsed. Run chatd login.",
        )
        with files.editing(sign_ins_file()) as stored:
            sign_in = stored.get("servers", {}).get(self.url)
            if not sign_in:
                raise ended
            if sign_in["access_token"] == refused_token:
                form = {name: sign_in[name] for name in ("client_id", "refresh_token")}
                try:
                    tokens = await self.oauth("token", data={"grant_type": "refresh_token", **form})
                except Refusal:
                    raise ended from None
                sign_in |= {name: tokens[name] for name in ("access_token", "refresh_token")}
            return str(sign_in["access_token"])

    async def _request(self, method: str, path: str, held: float, **options: Any) -> Json:
        try:
            async with self._http.request(
                method,
                self.url + path,
                # A redirect could carry a token to another server.
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=held + ANSWER_SECONDS, sock_connect=5),
                **options,
            ) as response:
                body = await response.read()
        except aiohttp.ClientSSLError as error:
            raise CommandError(
                f"no trusted TLS connection to {self.url}: {error.os_error}. Check the URL, or "
                "name your certificate authority in SSL_CERT_FILE."
            ) from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Outage(
                f"no answer from {self.url} ({_cause(error)}). Check that chatd is running there."
            ) from None
        return self._interpret(response, body)

    def _interpret(self, response: aiohttp.ClientResponse, body: bytes) -> Json:
        try:
            answer = dict(json.loads(body))
        except (ValueError, TypeError):
            answer = None
        if answer is not None and response.status < 300:
            return answer
        if answer and "error" in answer:
            error: CommandError = Refusal(
                answer["error"], answer.get("message") or answer.get("error_description", "")
            )
        else:
            error = CommandError(
                f"{self.url} answered with HTTP {response.status}, and not as chatd does. "
                "Check the URL and the proxy."
            )
        if response.status >= 500 or response.status == 429:
            retry_after = response.headers.get("Retry-After", "")
            raise Outage(str(error), int(retry_after) if retry_after.isdecimal() else 0)
        raise error
