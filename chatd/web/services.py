"""What every handler shares."""

from collections.abc import Coroutine, Iterator
from typing import Any

from aiohttp import web

from chatd.auth.bearers import Bearers
from chatd.chat.service import Chat
from chatd.common.throttle import Throttle
from chatd.config import Settings
from chatd.db.listener import Listener
from chatd.db.pool import Database
from chatd.mcp_server.dispatch import Dispatcher
from chatd.push.pusher import Pusher


class Services:
    def __init__(self, settings: Settings, db: Database) -> None:
        self.settings = settings
        self.db = db
        self.chat = Chat(db, settings)
        self.bearers = Bearers(db)
        self.dispatcher = Dispatcher(self.chat)
        self.pusher = Pusher(db, self.chat.owner_view)
        # By address and never by account, so that a stranger cannot lock the owner out.
        self.password_guesses = Throttle(10, "Too many wrong passwords came from this address.")
        self.code_guesses = Throttle(10, "Too many wrong codes came from this address.")
        # Enough for every agent on one machine to sign in at once.
        self.registrations = Throttle(30, "Too many clients registered from this address.")
        self.device_codes = Throttle(30, "Too many device codes went to this address.")

    def chores(self) -> Iterator[Coroutine[Any, Any, None]]:
        """What must run for as long as requests are served."""
        hub = self.chat.hub

        def on_hint(account_id: int, subject: str) -> None:
            if subject == "access":
                self.bearers.forget()
            hub.take_hint(account_id, subject)

        yield Listener(self.db.url, on_hint, hub.recheck_all).run()
        yield self.bearers.note_open_streams(lambda: hub.connection_ids)
        yield hub.poll()
        yield self.chat.presence.run()
        yield self.dispatcher.waits.run()
        yield self.pusher.run()


SERVICES = web.AppKey("services", Services)
