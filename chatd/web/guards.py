"""What every request passes through: who it is addressed to, who sent it, and how it is refused."""

import re
from ipaddress import IPv6Address, ip_address, ip_network
from urllib.parse import parse_qsl

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from chatd.auth.grants import SCOPE
from chatd.common import metrics
from chatd.common.formats import to_json
from chatd.common.responses import json_response
from chatd.errors import ChatError, Forbidden, InvalidArgument, InvalidToken, TooLarge
from chatd.web.services import SERVICES

# The largest message with every byte escaped, and room to spare.
MAX_REQUEST_BYTES = 256 * 1024
# Any port, since an SSH tunnel may end on another.
LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?")


@web.middleware
async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        if request.path != "/healthz":
            _check_origin(request)
        if (request.content_length or 0) > MAX_REQUEST_BYTES:
            raise web.HTTPRequestEntityTooLarge(MAX_REQUEST_BYTES, 0)
        return await handler(request)
    except ChatError as error:
        return refuse(request, error)
    except web.HTTPRequestEntityTooLarge:
        advice = f"The request's body is over {MAX_REQUEST_BYTES} bytes. Send less at a time."
        return refuse(request, TooLarge(advice))
    except (web.HTTPNotFound, web.HTTPMethodNotAllowed) as error:
        error.text = (
            f"{error.text}. MCP clients post to /mcp, scripts use GET and POST /chat, "
            "and the owner's pages start at /.\n"
        )
        raise
    except web.RequestPayloadError:
        response = refuse(request, InvalidArgument("The request's body is damaged. Send it again."))
        response.force_close()
        return response
    except ConnectionError:
        # The client has gone, so nobody will see this.
        return web.Response(status=400)


def refuse(request: web.Request, error: ChatError) -> web.Response:
    response = json_response(to_json(error.as_dict()), error.status)
    if isinstance(error, InvalidToken):
        resource = {"/mcp": "/mcp", "/sse": "/sse", "/messages": "/sse"}.get(request.path, "")
        metadata = f"{origin(request)}/.well-known/oauth-protected-resource{resource}"
        cause = 'error="invalid_token", ' if hdrs.AUTHORIZATION in request.headers else ""
        challenge = f'Bearer {cause}resource_metadata="{metadata}", scope="{SCOPE}"'
        response.headers[hdrs.WWW_AUTHENTICATE] = challenge
    return mark_refusal(response, error)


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
            raise Forbidden(f"This server answers only as {expected}. Use {public_url}.")
        return public_url
    if not LOOPBACK_HOST.fullmatch(host):
        raise Forbidden(
            "This server answers only as 127.0.0.1, localhost or [::1]. Use one of those, or set "
            "public_url."
        )
    return f"http://{host.removesuffix(':80')}"


def _check_origin(request: web.Request) -> None:
    """The Host test stops DNS rebinding, and the Origin test stops other sites' pages."""
    own = origin(request)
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
