"""Every route, in one place."""

from aiohttp import web

from chatd.mcp_server.sse import SseTransport
from chatd.mcp_server.streamable import StreamableTransport
from chatd.web import chat_api, health, oauth
from chatd.web.guards import MAX_REQUEST_BYTES, guard
from chatd.web.pages import routes as pages
from chatd.web.services import SERVICES, Services


def create(services: Services) -> web.Application:
    app = web.Application(middlewares=[guard], client_max_size=MAX_REQUEST_BYTES)
    app[SERVICES] = services
    streamable = StreamableTransport(services.dispatcher, services.bearers)
    sse = SseTransport(services.dispatcher, services.bearers)
    app.add_routes(
        [
            web.post("/mcp", streamable.post),
            web.route("*", "/mcp", streamable.refuse_other_methods),
            web.post("/sse", streamable.post),
            web.get("/sse", sse.open, allow_head=False),
            web.post("/messages", sse.post),
        ]
    )
    for module in (health, chat_api, oauth):
        app.add_routes(module.routes)
    pages.add_routes(app)
    return app
