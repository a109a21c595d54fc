"""One chatd server, as the reader and the hooks call it. Threads may share one."""

import ipaddress
import json
import os
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus
from http.client import HTTPResponse
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlencode, urlsplit

import platformdirs

from chatd import DEFAULT_ADDRESS
from chatd.client import files
from chatd.client.failures import NotSignedIn, Outage, Refusal
from chatd.client.transport import Transport
from chatd.common.formats import Json
from chatd.errors import ChatDisabled, CommandError, InternalError, InvalidToken

__all__ = ["NotSignedIn", "Outage", "Refusal", "Server", "sign_ins_file"]

T = TypeVar("T")

# Beyond the time that the server was asked to wait. It gives up on its database after ten.
ANSWER_SECONDS = 15.0
# To hang up on a renewal that the server still carries out would lose the new refresh token.
RENEWAL_SECONDS = 60.0
DEFAULT_PORTS = {"http": 80, "https": 443}


def sign_ins_file() -> Path:
    """Holds `last`, a URL, and for each URL its sign-in in `servers` or a token in `tokens`."""
    return platformdirs.user_config_path("chatd") / "sign-ins.json"


def tokens_to_store(answer: Json) -> Json:
    """What a sign-in keeps of the token endpoint's answer."""
    match answer:
        case {"access_token": str(access), "refresh_token": str(refresh), "expires_in": int(life)}:
            fresh_until = int(time.time()) + life // 2
            return {"access_token": access, "refresh_token": refresh, "fresh_until": fresh_until}
    raise CommandError("the answer to the sign-in holds no tokens. Check the URL and the proxy.")


def is_due(sign_in: Json) -> bool:
    """For renewal, since half its token's life is over."""
    return "refresh_token" in sign_in and sign_in.get("fresh_until", 0) < time.time()


def sign_ins(stored: Json) -> dict[str, Json]:
    """By URL. Where there is none, a static token stands in, which has no `refresh_token`."""
    tokens = {url: {"access_token": token} for url, token in stored.get("tokens", {}).items()}
    return {**tokens, **stored.get("servers", {})}


def stored_sign_in(url: str) -> Json | None:
    """Only ever that server's own, so a token goes nowhere but to its issuer."""
    return sign_ins(files.read(sign_ins_file())).get(url)


def signed_in_urls() -> list[str]:
    return list(sign_ins(files.read(sign_ins_file())))


def sign_in_to(url: str) -> Json:
    if not (sign_in := stored_sign_in(url)):
        raise NotSignedIn(url)
    return sign_in


def choose_url(given: str | None) -> str:
    """The server's origin. An MCP address, as pasted from a client's settings, names it too."""
    text = given or files.read(sign_ins_file()).get("last") or f"http://{DEFAULT_ADDRESS}"
    with suppress(ValueError):
        url = urlsplit(text.strip())
        if url.scheme in DEFAULT_PORTS and url.path.rstrip("/") in ("", "/mcp", "/sse"):
            port = "" if url.port in (None, DEFAULT_PORTS[url.scheme]) else f":{url.port}"
            return f"{url.scheme}://{_spelled_one_way(url.hostname or '')}{port}"
    raise CommandError(f"{text!r} is not a server's URL. Write one like http://{DEFAULT_ADDRESS}.")


def _spelled_one_way(host: str) -> str:
    """Sign-ins are stored by URL."""
    if ":" in host:
        return f"[{ipaddress.IPv6Address(host)}]"
    if not re.fullmatch(r"[\w.-]+", name := host.encode("idna").decode()):
        raise ValueError(host)
    return name


def given_token() -> str | None:
    """CHATD_TOKEN, which people also copy from a header with its scheme."""
    token = re.sub(r"(?i)^bearer\s+", "", os.environ.get("CHATD_TOKEN", "").strip())
    if not re.fullmatch(r"[!-~]*", token):
        raise CommandError("CHATD_TOKEN is not a token. Set it to the token alone.")
    return token or None


class Server:
    def __init__(self, url: str | None, answer_seconds: float = ANSWER_SECONDS) -> None:
        self.url = choose_url(url)
        self.transport = Transport(self.url)
        self._answer_seconds = answer_seconds

    def get(self, path: str, values: Mapping[str, Any]) -> Json:
        return self._read(self.open(path, values, self._patience(values)))

    def post(self, path: str, values: Mapping[str, Any]) -> Json:
        given = {name: value for name, value in values.items() if value not in (None, ())}
        body, seconds = json.dumps(given).encode(), self._patience(values)
        return self._read(self._with_token(lambda token: self._open(path, seconds, token, body)))

    def open(self, path: str, values: Mapping[str, Any], seconds: float) -> HTTPResponse:
        """A GET that has succeeded, with its body still to read."""
        query = {
            name: json.dumps(value) if isinstance(value, bool) else value
            for name, value in values.items()
            if value is not None
        }
        target = f"{path}?{urlencode(query, doseq=True, errors='replace')}"
        return self._with_token(lambda token: self._open(target, seconds, token))

    def register(self, metadata: Json) -> Json:
        body = json.dumps(metadata).encode()
        return self._read(self._open("/oauth/register", self._answer_seconds, body=body))

    def oauth(self, endpoint: str, form: Mapping[str, str], seconds: float | None = None) -> Json:
        body, kind = urlencode(form).encode(), "application/x-www-form-urlencoded"
        seconds = seconds or self._answer_seconds
        return self._read(self._open(f"/oauth/{endpoint}", seconds, None, body, kind))

    def check_access(self) -> bool:
        """Return whether the chat is on. Raises if the server would let no client in."""
        try:
            self.get("/chat/overview", {})
        except Refusal as refusal:
            if refusal.code != ChatDisabled.code:
                raise
            return False
        return True

    def access_token(self) -> str:
        """A token for another program to keep: accepted now, and with half its life ahead.

        While the server is away or the chat is off, it is the stored token as it stands.
        """
        if token := given_token():
            return token
        with suppress(Outage):
            self.check_access()
        return str(sign_in_to(self.url)["access_token"])

    def _patience(self, values: Mapping[str, Any]) -> float:
        return float(values.get("timeout_seconds") or 0) + self._answer_seconds

    def _with_token(self, attempt: Callable[[str], T]) -> T:
        if token := given_token():
            try:
                return attempt(token)
            except Refusal as refusal:
                if refusal.code != InvalidToken.code:
                    raise
                advice = "CHATD_TOKEN is unknown or revoked. Replace it, or unset it to sign in."
                raise Refusal(refusal.code, advice) from None
        result = self._with_stored_token(attempt)
        # Only after an answer, so that no refresh token goes to a server that has stalled.
        with suppress(CommandError):
            if is_due(sign_in := sign_in_to(self.url)):
                self._renew(sign_in["access_token"])
        return result

    def _with_stored_token(self, attempt: Callable[[str], T]) -> T:
        stored = sign_in_to(self.url)["access_token"]
        # The first renewal may find only another reader's token, which has expired too.
        for _ in range(2):
            try:
                return attempt(stored)
            except Refusal as refusal:
                if refusal.code != InvalidToken.code:
                    raise
            stored = self._renew(stored)
        return attempt(stored)

    def _renew(self, old_token: str) -> str:
        ended = Refusal(
            InvalidToken.code,
            f"the sign-in to {self.url} was revoked or has lapsed. Run chatd login.",
        )
        with files.editing(sign_ins_file()) as stored:
            sign_in = sign_ins(stored).get(self.url)
            if not sign_in:
                raise ended
            if sign_in["access_token"] == old_token:
                if "refresh_token" not in sign_in:
                    raise ended
                # A sandbox may forbid this. Find that out before the refresh token is spent.
                files.write(sign_ins_file(), stored)
                form = {name: sign_in[name] for name in ("client_id", "refresh_token")}
                form["grant_type"] = "refresh_token"
                try:
                    answer = self.oauth("token", form, RENEWAL_SECONDS)
                except Refusal as refusal:
                    if refusal.code not in ("invalid_grant", "invalid_client"):
                        raise
                    if self.url not in stored.get("tokens", {}):
                        raise ended from None
                    del stored["servers"][self.url]
                    return str(stored["tokens"][self.url])
                sign_in |= tokens_to_store(answer)
            return str(sign_in["access_token"])

    def _open(
        self,
        target: str,
        seconds: float,
        token: str | None = None,
        body: bytes | None = None,
        content_type: str = "application/json",
    ) -> HTTPResponse:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        if body is not None:
            headers["Content-Type"] = content_type
        response = self.transport.open(target, headers, body, seconds)
        if response.status >= HTTPStatus.MULTIPLE_CHOICES:
            raise self._failure(response)
        return response

    def _read(self, response: HTTPResponse) -> Json:
        if (answer := self._json_of(response)) is None:
            raise self.not_chatd(response)
        return answer

    def _json_of(self, response: HTTPResponse) -> Json | None:
        with response, self.transport.explaining():
            body = response.read()
        try:
            return dict(json.loads(body))
        except (ValueError, TypeError, RecursionError):
            return None

    def _failure(self, response: HTTPResponse) -> CommandError:
        answer = self._json_of(response) or {}
        error = self.not_chatd(response)
        if code := answer.get("error"):
            error = Refusal(code, answer.get("message") or answer.get("error_description", ""))
        passes = response.status >= 500 or response.status == HTTPStatus.TOO_MANY_REQUESTS
        if passes and code != InternalError.code:
            retry_after = response.headers.get("Retry-After", "")
            return Outage(str(error), int(retry_after) if retry_after.isdecimal() else 0)
        return error

    def not_chatd(self, response: HTTPResponse) -> CommandError:
        return CommandError(
            f"{self.url} answered with HTTP {response.status}, and not as chatd does. "
            "Check the URL and the proxy."
        )
