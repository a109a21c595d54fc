"""`/healthz`."""

from aiohttp import web

from chatd.common.formats import to_json
from chatd.common.responses import json_response
from chatd.web.services import SERVICES

# A health check should fail sooner than its caller gives up.
HEALTH_SECONDS = 2.0

routes = web.RouteTableDef()


@routes.get("/healthz")
async def health(request: web.Request) -> web.Response:
    async with request.app[SERVICES].db.connection(HEALTH_SECONDS) as connection:
        await connection.execute("SELECT 1")
    return json_response(to_json({"status": "ok"}))
