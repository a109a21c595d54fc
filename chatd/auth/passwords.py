"""Argon2, off the event loop and a few at a time."""

import asyncio
import unicodedata
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import argon2

from chatd.errors import InvalidArgument, RateLimited

T = TypeVar("T")

MIN_LENGTH = 8
MAX_LENGTH = 1024
# Each hash takes 64 MiB and a core.
CONCURRENT_HASHES = 2
# A few seconds' work. More is refused rather than queued.
MAX_QUEUED_HASHES = 64

_hasher = argon2.PasswordHasher()
_workers = ThreadPoolExecutor(CONCURRENT_HASHES, thread_name_prefix="argon2")
_queued: set[object] = set()


async def hash_password(password: str) -> str:
    if not MIN_LENGTH <= len(password) <= MAX_LENGTH:
        raise InvalidArgument(
            f"A password has {MIN_LENGTH} to {MAX_LENGTH} characters. Choose another."
        )
    return await _off_loop(lambda: _hasher.hash(_encode(unicodedata.normalize("NFC", password))))


async def matches(password_hash: str | None, password: str) -> bool:
    """Takes as long without a hash as with one, so that timing does not tell which names exist."""

    def verify(form: str) -> bool:
        if password_hash is None:
            _hasher.hash(_encode(form))
            return False
        try:
            return _hasher.verify(password_hash, _encode(form))
        except argon2.exceptions.VerificationError:
            return False

    # Keyboards spell ñ in two ways, and earlier releases hashed whichever was typed.
    composed, apart = (unicodedata.normalize(form, password) for form in ("NFC", "NFD"))
    return await _off_loop(lambda: any(map(verify, dict.fromkeys([composed, password, apart]))))


def _encode(password: str) -> bytes:
    return password.encode("utf-8", "surrogatepass")


async def _off_loop(work: Callable[[], T]) -> T:
    if len(_queued) >= MAX_QUEUED_HASHES:
        raise RateLimited("Too many passwords are being checked at once.", retry_after=3)
    job = asyncio.get_running_loop().run_in_executor(_workers, work)
    _queued.add(job)
    job.add_done_callback(_queued.discard)
    return await job
