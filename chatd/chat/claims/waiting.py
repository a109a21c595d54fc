"""Waiting for keys that are held. The claims say who does, for the owner's panel."""

import time
from contextlib import suppress

from chatd.chat.access import Access, Gate
from chatd.chat.claims.holding import Verdict, take
from chatd.chat.claims.keys import ClaimRequest
from chatd.chat.waiting.seats import Seat
from chatd.common.names import name_key
from chatd.errors import TEMPORARY


async def take_when_free(gate: Gate, access: Access, seat: Seat, request: ClaimRequest) -> Verdict:
    """Try again at each release and expiry, until the timeout. An outage does not end the wait."""
    deadline = time.monotonic() + request.timeout_seconds
    verdict = await take(gate, access, request)
    name = name_key(request.session_name)
    shown: list[str] = []

    async def until_all_expire() -> float | None:
        nonlocal shown
        if verdict.held:
            shown = [claim.key for claim in verdict.held]
            await _show(access, name, shown, deadline - time.monotonic())
        return max((claim.seconds_left for claim in verdict.held), default=None)

    async def try_again() -> float | None:
        nonlocal verdict
        verdict = await take(gate, access, request)
        return await until_all_expire()

    try:
        outage = await seat.hold_on(deadline, try_again, await until_all_expire())
    finally:
        if shown and time.monotonic() < deadline:
            await _show(access, name, [], 0)
    if outage and not seat.ended:
        # The try may have gone through, so "not granted" could be false.
        raise outage
    return verdict


async def _show(access: Access, name: str, keys: list[str], seconds: float) -> None:
    """Say that the name waits for these keys, for so long, and for no others."""
    with suppress(*TEMPORARY):
        await access.fetch(
            """
            UPDATE claims SET awaited_by = CASE
                WHEN key = ANY ($3)
                THEN awaited_by || jsonb_build_object($2::text, now() + make_interval(secs => $4))
                ELSE awaited_by - $2
            END WHERE ctid = ANY (ARRAY(
                -- Only those that show the wrong thing are written.
                SELECT ctid FROM claims
                WHERE account_id = $1 AND (key = ANY ($3)) <> (
                    (awaited_by ->> $2)::timestamptz > now() + interval '1 second' IS TRUE
                )
                -- Whoever holds one is releasing or renewing it.
                FOR NO KEY UPDATE SKIP LOCKED
            ))
            """,
            *(name, keys, seconds),
        )
