"""The application on `metrics_listen`."""

from contextlib import suppress

from aiohttp import web
from prometheus_client import REGISTRY
from prometheus_client.exposition import choose_encoder

from chatd.common import metrics
from chatd.db.pool import Database
from chatd.errors import TEMPORARY, InternalError
from chatd.server import cleanup

# A scrape matters most in an outage, so it does not wait long for the database.
DATABASE_SECONDS = 1.0


def create(db: Database) -> web.Application:
    async def scrape(request: web.Request) -> web.Response:
        # From the database, since a timer's process may be the one that cleans up.
        with suppress(*TEMPORARY, InternalError):
            if finished := await cleanup.last_finished(db, DATABASE_SECONDS):
                metrics.LAST_CLEANUP.set(finished.timestamp())
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return web.Response(body=encode(REGISTRY), headers={"Content-Type": content_type})

    app = web.Application()
    app.add_routes([web.get("/metrics", scrape)])
    return app
