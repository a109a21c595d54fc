"""A token bucket for each key, in one process's memory."""

import math
import time
from collections import OrderedDict

from chatd.errors import RateLimited

# Bounds memory when the keys are strangers' addresses. The longest idle key goes first.
MAX_KEYS = 100_000


class Throttle:
    """Allows `per_minute` uses at once, and as many again each minute. 0 allows everything."""

    def __init__(self, per_minute: int, cause: str) -> None:
        self._per_minute = per_minute
        self._cause = cause
        self._buckets: OrderedDict[str, tuple[float, float]] = OrderedDict()

    def spend(self, key: str) -> None:
        if not self._per_minute:
            return
        now = time.monotonic()
        left, then = self._buckets.get(key, (self._per_minute, now))
        left = min(self._per_minute, left + (now - then) * self._per_minute / 60)
        if left < 1:
            raise RateLimited(self._cause, math.ceil((1 - left) * 60 / self._per_minute))
        self._buckets[key] = (left - 1, now)
        self._buckets.move_to_end(key)
        if len(self._buckets) > MAX_KEYS:
            self._buckets.popitem(last=False)

    def refund(self, key: str) -> None:
        """Give back a use, so that only failed attempts count."""
        if bucket := self._buckets.get(key):
            self._buckets[key] = (bucket[0] + 1, bucket[1])
