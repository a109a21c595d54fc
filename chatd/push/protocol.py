"""A push as its service wants it (RFC 8030, 8291 and 8292). Nothing here does I/O."""

import functools
import re
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Mapping
from typing import NamedTuple, Self

import http_ece
import jwt
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from chatd.chat.arguments import Arguments, quoted
from chatd.errors import InvalidArgument

# Those of Chrome and most browsers that are built on it, Chromium, Firefox, Safari and Edge.
SERVICES = (
    r"fcm\.googleapis\.com",
    r"jmt[0-9]+\.google\.com",
    r"updates\.push\.services\.mozilla\.com",
    r"([a-z0-9-]+\.)+push\.apple\.com",
    r"([a-z0-9-]+\.)+notify\.windows\.com",
)
# Far longer than any service's.
MAX_ENDPOINT_LENGTH = 2000
ENDPOINT = re.compile(r"https://([^/]*)/[!-~]*")
AUTH_SECRET_BYTES = 16
# How long a service keeps a push for a device that is off. It spans a night.
KEEP_SECONDS = 12 * 3600
# A token may last a day at most, and Apple asks that it be renewed no more than hourly.
TOKEN_SECONDS = 6 * 3600
# Apple wants a contact, and refuses a local one. This domain is reserved, so it is nobody's.
NO_CONTACT = "mailto:chatd@example.com"


class Subscription(NamedTuple):
    endpoint: str
    public_key: bytes
    auth_secret: bytes

    @classmethod
    def parse(cls, values: Mapping[str, object]) -> Self:
        arguments = Arguments(values, ("endpoint", "p256dh", "auth"))
        endpoint = arguments.line("endpoint", MAX_ENDPOINT_LENGTH) or ""
        service_of(endpoint)
        try:
            public_key, secret = (decode(arguments.text(name) or "") for name in ("p256dh", "auth"))
            ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), public_key)
            if len(secret) != AUTH_SECRET_BYTES:
                raise ValueError
        except ValueError:
            raise InvalidArgument(
                "The keys of this subscription are not those of Web Push. Turn notifications off "
                "and on again."
            ) from None
        return cls(endpoint, public_key, secret)


def service_of(endpoint: str) -> str:
    """The host of an endpoint, which is refused unless it is a browser's own push service."""
    parts = ENDPOINT.fullmatch(endpoint)
    if not (parts and re.fullmatch("|".join(SERVICES), parts[1])):
        raise InvalidArgument(
            f"{quoted(parts[1] if parts else endpoint)} is not the https push service of Chrome, "
            "Firefox, Safari or Edge. Use one of those browsers, or run chatd watch."
        )
    return parts[1]


def new_key() -> bytes:
    return ec.generate_private_key(ec.SECP256R1()).private_numbers().private_value.to_bytes(32)


def public_key(private_key: bytes) -> str:
    """As a browser subscribes with it."""
    point = _load(private_key).public_key()
    return encode(point.public_bytes(Encoding.X962, PublicFormat.UncompressedPoint))


def encrypt(
    content: bytes, to: Subscription, *, key: bytes | None = None, salt: bytes | None = None
) -> bytes:
    """Each push has a key and a salt of its own, unless a test gives them."""
    body: bytes = http_ece.encrypt(
        content, salt, None, _load(key or new_key()), to.public_key, to.auth_secret
    )
    return body


def headers(service: str, private_key: bytes) -> dict[str, str]:
    expiry = (int(time.time()) // TOKEN_SECONDS + 2) * TOKEN_SECONDS
    return {
        "Authorization": _vapid(service, private_key, expiry),
        "Content-Encoding": "aes128gcm",
        "Content-Type": "application/octet-stream",
        "TTL": str(KEEP_SECONDS),
        # A phone that is dozing takes no other kind.
        "Urgency": "high",
    }


def encode(data: bytes) -> str:
    return urlsafe_b64encode(data).decode().rstrip("=")


def decode(text: str) -> bytes:
    return urlsafe_b64decode(f"{text}==")


@functools.lru_cache
def _vapid(service: str, private_key: bytes, expiry: int) -> str:
    claims = {"aud": f"https://{service}", "exp": expiry, "sub": NO_CONTACT}
    token = jwt.encode(claims, jwt.Key.load(_load(private_key), "ES256"))
    return f"vapid t={token}, k={public_key(private_key)}"


def _load(private_key: bytes) -> ec.EllipticCurvePrivateKey:
    return ec.derive_private_key(int.from_bytes(private_key), ec.SECP256R1())
