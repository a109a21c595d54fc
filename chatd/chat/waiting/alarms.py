"""How a watcher follows the owner's alerts."""

import asyncio
import time
from contextlib import suppress

from chatd.chat import alerts
from chatd.chat.access import Gate
from chatd.chat.sessions.liveness import Entry
from chatd.chat.sessions.presence import Presence
from chatd.chat.waiting.rooms import ALERTS, Hub
from chatd.chat.waiting.seats import Seat
from chatd.common.formats import Json
from chatd.errors import TEMPORARY

# A message for the owner is notified. Nothing marks the moment at which a session has been blocked
# for long enough.
LOOK_SECONDS = 5.0
# In a flood, it looks no more often than this.
PACE_SECONDS = 0.1


class Alarm(Seat):
    def __init__(self, hub: Hub, gate: Gate, presence: Presence, entry: Entry) -> None:
        super().__init__(hub, entry.caller, ALERTS)
        self._gate, self._presence, self._entry = gate, presence, entry
        self._event: Json = {}

    async def first(self) -> Json:
        """Show senders that the owner is listening, and return the alerts that there are."""
        self._event = await self._look()
        self.until_exit.enter_context(self._presence.showing(self._entry))
        await self._presence.flush()
        return self._event

    async def next(self) -> Json | None:
        """Return the alerts once they have changed, or None once there will be no more."""
        told = self._event
        while self._event == told:
            await asyncio.sleep(PACE_SECONDS)
            await self.sleep(time.monotonic() + LOOK_SECONDS)
            if self.ended:
                return None
            with suppress(*TEMPORARY):
                self._event = await self._look()
        return self._event

    async def _look(self) -> Json:
        found = await alerts.current(await self._gate.admit(self.caller))
        return {"alerts": [alert.as_dict() for alert in found]}
