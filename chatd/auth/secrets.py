"""Tokens, codes and cookies: random, opaque, and stored only as their SHA-256."""

import base64
import hashlib
import hmac
import secrets


def mint(prefix: str) -> str:
    """The prefix lets a person or a secret scanner tell what has leaked."""
    return f"chatd_{prefix}_{secrets.token_urlsafe(32)}"


def derive(prefix: str, secret: str, occasion: str) -> str:
    """Like `mint`, but the same each time that the holder of `secret` repeats an occasion."""
    derived = hmac.digest(secret.encode(), occasion.encode(), "sha256")
    return f"chatd_{prefix}_{base64.urlsafe_b64encode(derived).decode().rstrip('=')}"


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode("utf-8", "surrogatepass")).hexdigest()
