"""`/healthz`: whether a message could be stored now."""

from aiohttp import web

from chatd.common.formats import to_json
from chatd.common.responses import json_response
from chatd.db.cluster import disk_is_full
from chatd.db.failures import DISK_FULL
from chatd.db.probe import require_writable
from chatd.errors import CannotWrite, Unavailable
from chatd.web.services import SERVICES

# A health check should fail sooner than its caller gives up.
HEALTH_SECONDS = 2.0

routes = web.RouteTableDef()


@routes.get("/healthz")
async def health(request: web.Request) -> web.Response:
    services = request.app[SERVICES]
    try:
        await require_writable(services.db, HEALTH_SECONDS)
    except Unavailable:
        # With no room for its log of writes, PostgreSQL stops, and cannot say why itself.
        if not services.settings.database_url and disk_is_full(services.settings.data_dir):
            raise CannotWrite(DISK_FULL) from None
        raise
    return json_response(to_json({"status": "ok"}))
