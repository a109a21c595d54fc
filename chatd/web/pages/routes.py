"""Every route of the pages, and their styles and scripts."""

from importlib.resources import files

from aiohttp import web

from chatd.web.pages import chat, composer, consent, device, panel, push, settings, sign_in
from chatd.web.pages.addresses import HOME
from chatd.web.pages.visit import Visit, owner_page

STATIC_TYPES = {
    "css": "text/css",
    "js": "text/javascript",
    "svg": "image/svg+xml",
    "webmanifest": "application/manifest+json",
}


def add_routes(app: web.Application) -> None:
    app.router.add_get(r"/static/{name:[a-z]{1,32}}.{kind:css|js|svg|webmanifest}", static)
    for module in (sign_in, settings, consent, device, chat, composer, panel, push):
        app.add_routes(module.routes)
    app.router.add_get(HOME + r"/{form:logout|settings/\w+|owner/\w+}", back_to_page)


@owner_page
async def back_to_page(visit: Visit) -> web.Response:
    """Without a script, a refused form leaves the browser at the address that it was sent to."""
    return visit.go_to(visit.address)


async def static(request: web.Request) -> web.Response:
    file = files("chatd.static") / "{name}.{kind}".format_map(request.match_info)
    if not file.is_file():
        raise web.HTTPNotFound
    return web.Response(
        body=file.read_bytes(),
        content_type=STATIC_TYPES[request.match_info["kind"]],
        charset="utf-8",
        headers={"Cache-Control": "no-cache", "X-Content-Type-Options": "nosniff"},
    )
