"""Every route of the pages, and their styles and scripts."""

from importlib.resources import files

from aiohttp import web

from chatd.web.pages import chat, consent, settings, sign_in

STATIC_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


def add_routes(app: web.Application) -> None:
    app.router.add_get(r"/static/{name:[a-z]{1,32}}.{kind:css|js|svg}", static)
    for module in (sign_in, settings, consent, chat):
        app.add_routes(module.routes)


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
