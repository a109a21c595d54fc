"""Every route, in one place."""

from aiohttp import web

from chatd.mcp_server.sse import SseTransport
from chatd.mcp_server.streamable import StreamableTransport
from chatd.web import chat_api, health, hook_api, oauth
from chatd.web.guards import MAX_REQUEST_BYTES, guard
from chatd.web.pages import routes as pages
from chatd.web.services import SERVICES, Services


def create(services: Services) -> web.Application:
    app = web.Application(middlewares=[guard], client_max_size=MAX_REQUEST_BYTES)
    app[SERVICES] = services
    streamable = StreamableTransport(services.dispatcher, services.bearers)
    sse = SseTransport(services.dispatcher, services.bearers)
    # People type an address with a slash at its end, and some clients add one.
    for slash in ("", "/"):
        app.router.add_post(f"/mcp{slash}", streamable.post)
        app.router.add_route("*", f"/mcp{slash}", streamable.refuse_other_methods)
        app.router.add_post(f"/sse{slash}", streamable.post)
        app.router.add_get(f"/sse{slash}", sse.open, allow_head=False)
    app.router.add_post("/messages", sse.post)
    for module in (health, chat_api, hook_api, oauth):
        app.add_routes(module.routes)
    pages.add_routes(app)
    return app
