"""The OAuth endpoints that clients call. The owner's half is in `pages/consent.py`."""

import base64
import functools
import json
import re
import time
from collections.abc import Awaitable, Callable
from urllib.parse import unquote_plus

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, ValidationError

from chatd.auth import clients, code_grant, device_grant, grants
from chatd.auth.clients import CODE_GRANT, DEVICE_GRANT, GRANT_TYPES, REFRESH_GRANT, Client
from chatd.auth.grants import SCOPE
from chatd.common.formats import to_json
from chatd.common.responses import json_response
from chatd.errors import OAuthError
from chatd.web.guards import client_address, origin, read_form
from chatd.web.services import SERVICES

AUTH_METHODS = ["none", "client_secret_post", "client_secret_basic"]

routes = web.RouteTableDef()


class Registration(BaseModel):
    """The SDK's model would demand a redirect URI of a device, and respell those that it gets."""

    client_name: str | None = None
    redirect_uris: list[str] | None = None
    grant_types: list[str] | None = None
    token_endpoint_auth_method: str | None = None


def endpoint(
    handler: Callable[[web.Request], Awaitable[dict[str, object]]], status: int = 200
) -> Handler:
    @functools.wraps(handler)
    async def respond(request: web.Request) -> web.Response:
        try:
            return json_response(to_json(await handler(request)), status)
        except OAuthError as error:
            response = json_response(to_json(error.as_dict()), 400)
            if error.code == "invalid_client":
                response.set_status(401)
                response.headers[hdrs.WWW_AUTHENTICATE] = 'Basic realm="chatd"'
            return response

    return respond


def check_resource(request: web.Request, resource: str | None) -> None:
    """One token serves every route of this server, and nothing else (RFC 8707)."""
    own = origin(request)
    port = "(:443)?" if own.startswith("https:") else "(:80)?"
    if resource and not re.fullmatch(f"(?ai:{re.escape(own)}){port}(/mcp|/sse)?/?", resource):
        raise OAuthError("invalid_target", f"The resource is not this server. Use {own}/mcp.")


@routes.get("/.well-known/oauth-protected-resource{path:(/mcp/?|/sse/?)?}")
@endpoint
async def resource_metadata(request: web.Request) -> dict[str, object]:
    return {
        "resource": origin(request) + request.match_info["path"],
        "resource_name": "chatd",
        "authorization_servers": [origin(request)],
        "scopes_supported": [SCOPE],
        "bearer_methods_supported": ["header"],
    }


@routes.get("/.well-known/oauth-authorization-server")
@endpoint
async def server_metadata(request: web.Request) -> dict[str, object]:
    issuer = origin(request)
    return {
        "issuer": issuer,
        "authorization_endpoint": f"{issuer}/oauth/authorize",
        "token_endpoint": f"{issuer}/oauth/token",
        "registration_endpoint": f"{issuer}/oauth/register",
        "revocation_endpoint": f"{issuer}/oauth/revoke",
        "device_authorization_endpoint": f"{issuer}/oauth/device_authorization",
        "scopes_supported": [SCOPE],
        "response_types_supported": ["code"],
        "grant_types_supported": GRANT_TYPES,
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": AUTH_METHODS,
        "revocation_endpoint_auth_methods_supported": AUTH_METHODS,
        "authorization_response_iss_parameter_supported": True,
    }


@routes.post("/oauth/register")
@functools.partial(endpoint, status=201)
async def register(request: web.Request) -> dict[str, object]:
    services = request.app[SERVICES]
    services.registrations.spend(client_address(request))
    try:
        asked = Registration.model_validate(json.loads(await request.read()))
    except ValidationError as error:
        field = error.errors()[0]["loc"] or ["The body"]
        raise OAuthError("invalid_client_metadata", f"{field[0]} has the wrong type.") from None
    except (ValueError, RecursionError):
        raise OAuthError("invalid_client_metadata", "Send a JSON object in UTF-8.") from None
    method = asked.token_endpoint_auth_method or "none"
    if method not in AUTH_METHODS:
        advice = f"token_endpoint_auth_method must be one of {', '.join(AUTH_METHODS)}."
        raise OAuthError("invalid_client_metadata", advice)
    wanted = asked.grant_types or [CODE_GRANT, REFRESH_GRANT]
    grant_types = [kind for kind in GRANT_TYPES if kind in wanted]
    if CODE_GRANT not in grant_types and DEVICE_GRANT not in grant_types:
        advice = f"grant_types must hold {CODE_GRANT} or {DEVICE_GRANT}."
        raise OAuthError("invalid_client_metadata", advice)
    if not asked.redirect_uris and DEVICE_GRANT not in grant_types:
        raise OAuthError("invalid_redirect_uri", "Give redirect_uris, or ask for the device grant.")

    client, secret = await clients.register(
        services.db,
        asked.client_name or "",
        asked.redirect_uris or [],
        grant_types,
        with_secret=method != "none",
    )
    return {
        "client_id": client.id,
        "client_id_issued_at": int(time.time()),
        **({"client_secret": secret, "client_secret_expires_at": 0} if secret else {}),
        "client_name": client.name,
        "redirect_uris": client.redirect_uris,
        "grant_types": grant_types,
        "response_types": ["code"],
        "token_endpoint_auth_method": method,
        "scope": SCOPE,
    }


@routes.post("/oauth/token")
@endpoint
async def token(request: web.Request) -> dict[str, object]:
    db, settings = request.app[SERVICES].db, request.app[SERVICES].settings
    client, form = await _client_and_form(request)
    check_resource(request, form.get("resource"))
    grant_type = _required(form, "grant_type")
    if grant_type not in GRANT_TYPES:
        raise OAuthError("unsupported_grant_type", f"Use one of {', '.join(GRANT_TYPES)}.")
    client.require(grant_type)
    if grant_type == CODE_GRANT:
        code, verifier = _required(form, "code"), _required(form, "code_verifier")
        redirect_uri = form.get("redirect_uri", "")
        tokens = await code_grant.redeem(db, settings, client, code, verifier, redirect_uri)
    elif grant_type == REFRESH_GRANT:
        tokens = await grants.refresh(db, settings, client, _required(form, "refresh_token"))
    else:
        tokens = await device_grant.redeem(db, settings, client, _required(form, "device_code"))
    return {
        "access_token": tokens.access_token,
        "token_type": "Bearer",
        "expires_in": tokens.expires_in,
        **({"refresh_token": tokens.refresh_token} if REFRESH_GRANT in client.grant_types else {}),
        "scope": SCOPE,
    }


@routes.post("/oauth/revoke")
@endpoint
async def revoke(request: web.Request) -> dict[str, object]:
    client, form = await _client_and_form(request)
    db, unwanted = request.app[SERVICES].db, _required(form, "token")
    await grants.revoke(db, client, unwanted)
    await device_grant.withdraw(db, client, unwanted)
    return {}


@routes.post("/oauth/device_authorization")
@endpoint
async def device_authorization(request: web.Request) -> dict[str, object]:
    services = request.app[SERVICES]
    services.device_codes.spend(client_address(request))
    client, form = await _client_and_form(request)
    check_resource(request, form.get("resource"))
    client.require(DEVICE_GRANT)
    device_code, user_code = await device_grant.start(services.db, client)
    return {
        "device_code": device_code,
        "user_code": user_code,
        "verification_uri": f"{origin(request)}/device",
        "verification_uri_complete": f"{origin(request)}/device?user_code={user_code}",
        "expires_in": int(device_grant.LIFETIME.total_seconds()),
        "interval": device_grant.POLL_SECONDS,
    }


async def _client_and_form(request: web.Request) -> tuple[Client, dict[str, str]]:
    form = await read_form(request)
    client_id, secret = form.get("client_id", ""), form.get("client_secret", "")
    scheme, _, credentials = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
    if scheme.lower() == "basic":
        try:
            client_id, secret = map(unquote_plus, base64.b64decode(credentials).decode().split(":"))
        except ValueError:
            raise OAuthError(
                "invalid_client", "Basic credentials are ID:SECRET in base64."
            ) from None
    return await clients.authenticate(request.app[SERVICES].db, client_id, secret), form


def _required(form: dict[str, str], name: str) -> str:
    if name not in form:
        raise OAuthError("invalid_request", f"{name} is missing. Send it in a URL-encoded form.")
    return form[name]
