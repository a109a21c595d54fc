"""What every request passes through: who it is addressed to, who sent it, and how it is refused."""

import asyncio
import logging
import re
from contextlib import suppress
from ipaddress import IPv6Address, ip_address, ip_network
from urllib.parse import parse_qsl

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from chatd.auth.grants import SCOPE
from chatd.common import metrics
from chatd.common.formats import to_json
from chatd.common.responses import json_response
from chatd.errors import (
    ChatError,
    Forbidden,
    InternalError,
    InvalidArgument,
    InvalidToken,
    TooLarge,
)
from chatd.web.services import SERVICES

log = logging.getLogger(__name__)

# The largest message with every byte escaped, and room to spare.
MAX_REQUEST_BYTES = 256 * 1024
# With the time that its headers have, a half-sent request is over within 30 s.
BODY_SECONDS = 10
# These open to a bearer token only, and never to a cookie.
BEARER_PATH = re.compile(r"/(mcp/?|sse/?|messages|chat(/\w+)?)")
RESOURCES = {path: path for path in ("/mcp", "/mcp/", "/sse", "/sse/")} | {"/messages": "/sse"}
# Any port, since an SSH tunnel may end on another.
LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?")


@web.middleware
async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        if request.path != "/healthz":
            await _check_sender(request)
        if request.body_exists:
            await _receive_body(request)
        return await handler(request)
    except ChatError as error:
        return refuse(request, error)
    except (web.HTTPNotFound, web.HTTPMethodNotAllowed) as error:
        error.text = (
            f"{error.text}. MCP clients post to /mcp, scripts use GET and POST /chat, "
            "and the owner's pages start at /.\n"
        )
        raise
    except web.HTTPException:
        raise
    except Exception as error:
        has_left = not request.transport or request.transport.is_closing()
        if has_left and isinstance(error, ConnectionError):
            # Nobody will see this.
            return web.Response(status=400)
        # The traceback names the handler. The URL stays out, since it can hold a secret.
        log.exception("a request met a fault in chatd")
        return refuse(request, InternalError())


def refuse(request: web.Request, error: ChatError) -> web.Response:
    response = json_response(to_json(error.as_dict()), error.status)
    if isinstance(error, InvalidToken):
        response.headers[hdrs.WWW_AUTHENTICATE] = _challenge(request)
    if request.writer.output_size and request.transport:
        # Another answer has begun, and this one must not pass for a part of it.
        request.transport.close()
    elif request.content.exception():
        response.force_close()
    return mark_refusal(response, error)


def _challenge(request: web.Request) -> str:
    parts = ['error="invalid_token"'] if hdrs.AUTHORIZATION in request.headers else []
    # Under a foreign host name there is no OAuth to point to.
    with suppress(Forbidden):
        metadata = f"{origin(request)}/.well-known/oauth-protected-resource"
        parts.append(f'resource_metadata="{metadata}{RESOURCES.get(request.path, "")}"')
    return "Bearer " + ", ".join([*parts, f'scope="{SCOPE}"'])


async def _receive_body(request: web.Request) -> None:
    """Take the whole body now, so that no handler waits for a sender. `request.read` keeps it."""
    if request.headers.get(hdrs.CONTENT_ENCODING, "identity").lower() != "identity":
        raise InvalidArgument("chatd takes no compressed body. Send it without Content-Encoding.")
    too_large = f"The request's body is over {MAX_REQUEST_BYTES} bytes. Send less at a time."
    if (request.content_length or 0) > MAX_REQUEST_BYTES:
        raise TooLarge(too_large)
    try:
        async with asyncio.timeout(None if request.content.is_eof() else BODY_SECONDS):
            await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise TooLarge(too_large) from None
    except web.RequestPayloadError:
        raise InvalidArgument("The request's body is damaged. Send it again.") from None
    except TimeoutError:
        # This ends the connection, where aiohttp would go on waiting for the rest.
        request.content.set_exception(web.RequestPayloadError())
        raise InvalidArgument(
            f"The request's body did not arrive within {BODY_SECONDS} s. Send it again, and check "
            "its Content-Length."
        ) from None


def mark_refusal(response: web.Response, error: ChatError) -> web.Response:
    metrics.ERRORS.labels(error.code).inc()
    response.set_status(error.status)
    if error.retry_after:
        response.headers[hdrs.RETRY_AFTER] = str(error.retry_after)
    return response


def origin(request: web.Request) -> str:
    """This server's one spelling for this request, without a trailing slash."""
    host = request.headers.get(hdrs.HOST, "").lower()
    if public_url := request.app[SERVICES].settings.public_url:
        scheme, _, expected = public_url.partition("://")
        if host.removesuffix(":443" if scheme == "https" else ":80") != expected:
            raise Forbidden(
                f"Without a bearer token, this server answers only as {expected}. Use {public_url}."
            )
        return public_url
    if not LOOPBACK_HOST.fullmatch(host):
        raise Forbidden(
            "Without a bearer token, this server answers only as 127.0.0.1, localhost or [::1]. "
            "Use one of those, or set public_url."
        )
    return f"http://{host.removesuffix(':80')}"


async def _check_sender(request: web.Request) -> None:
    """The Host test stops DNS rebinding, and the Origin test stops other sites' pages.

    Such a page has no token. So a program that has one may use any name that leads here, as it
    must from a container.
    """
    try:
        own = origin(request)
    except Forbidden:
        authorization = request.headers.get(hdrs.AUTHORIZATION)
        is_program = authorization and hdrs.ORIGIN not in request.headers
        if not (is_program and BEARER_PATH.fullmatch(request.path)):
            raise
        await request.app[SERVICES].bearers.identify(authorization)
        return
    if request.headers.get(hdrs.ORIGIN, own) != own:
        raise Forbidden(f"This request came from another site's page. Only {own} may send one.")


def client_address(request: web.Request) -> str:
    """The nearest address that is not a trusted proxy. One IPv6 subscriber has a whole /64."""
    proxies = request.app[SERVICES].settings.trusted_proxies
    forwarded = ",".join(request.headers.getall(hdrs.X_FORWARDED_FOR, [])).split(",")
    found = "unknown"
    for hop in reversed([*forwarded, request.remote or ""]):
        try:
            address = ip_address(hop.strip())
        except ValueError:
            break
        if isinstance(address, IPv6Address):
            address = address.ipv4_mapped or address
        wide = address.version == 6 and not address.is_loopback
        found = str(ip_network((address.packed, 64), strict=False) if wide else address)
        if not any(address in network for network in proxies):
            break
    return found


async def read_form(request: web.Request) -> dict[str, str]:
    return dict(parse_qsl((await request.read()).decode(errors="replace")))
