"""How the chat page's script turns Web Push on and off for its sign-in."""

from aiohttp import web

from chatd.common.formats import to_json
from chatd.common.responses import json_response
from chatd.push import subscriptions
from chatd.push.protocol import Subscription
from chatd.web.pages.addresses import HOME
from chatd.web.pages.visit import Visit, owner_data

routes = web.RouteTableDef()


@routes.get(f"{HOME}/owner/push")
@owner_data
async def status(visit: Visit) -> web.Response:
    found = await subscriptions.status(visit.db, visit.owner.caller)
    return json_response(to_json(found._asdict()))


@routes.post(f"{HOME}/owner/subscribe")
@owner_data
async def subscribe(visit: Visit) -> web.Response:
    await visit.services.pusher.subscribe(visit.owner.caller, Subscription.parse(visit.form))
    return json_response("{}")


@routes.post(f"{HOME}/owner/unsubscribe")
@owner_data
async def unsubscribe(visit: Visit) -> web.Response:
    await subscriptions.end(visit.db, visit.owner.caller)
    return json_response("{}")
