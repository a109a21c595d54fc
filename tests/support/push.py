"""A push service on loopback, which also holds the keys of its browsers."""

import asyncio
import json
import os
import re
import ssl
import subprocess
from contextlib import asynccontextmanager
from types import SimpleNamespace

import http_ece
import jwt
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from chatd.db.pool import Database
from chatd.push.protocol import decode, encode
from tests.support.listening import stop_listening
from tests.support.owners import new_account, new_agent
from tests.support.processes import eventually, program

TIMERS = {
    "chatd.push.protocol.SERVICES": [r"(127\.0\.0\.1|localhost):[0-9]+"],
    "chatd.push.posting.TIMEOUT_SECONDS": 55,
    "chatd.push.pusher.LOOK_SECONDS": 0.05,
    "chatd.push.pusher.IDLE_SECONDS": 0.05,
    "chatd.push.pusher.FIRST_RETRY_SECONDS": 0.05,
    "chatd.push.subscriptions.GRACE_SECONDS": 0,
    "chatd.chat.sessions.states.STUCK_SECONDS": 0,
}


class Device:
    """One subscription. Its service gives the statuses in `answers`, and then 201."""

    def __init__(self, endpoint):
        self._key, self._secret = ec.generate_private_key(ec.SECP256R1()), os.urandom(16)
        point = self._key.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
        self.form = {"endpoint": endpoint, "p256dh": encode(point), "auth": encode(self._secret)}
        self.pushes, self.answers = [], []
        self.answering = asyncio.Event()
        self.answering.set()

    async def subscribe(self, owner):
        self.server_key = json.loads((await owner.get("/owner/push")).text)["server_key"]
        assert (await owner.submit("/owner/subscribe", **self.form)).status == 200
        return self

    async def take(self, request):
        token, key = re.fullmatch(
            r"vapid t=(\S+), k=(\S+)", request.headers["Authorization"]
        ).groups()
        signer = ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), decode(key))
        audience = f"https://{request.host}"
        claims = jwt.decode(token, jwt.Key.load(signer, "ES256"), ["ES256"], audience=audience)
        body = await request.read()
        text = http_ece.decrypt(body, private_key=self._key, auth_secret=self._secret).decode()
        self.pushes.append(
            SimpleNamespace(headers=request.headers, key=key, claims=claims, body=body, text=text)
        )
        await self.answering.wait()
        status = self.answers.pop(0) if self.answers else 201
        return web.json_response(
            {"reason": "BadJwtToken"}, status=status, headers={"Location": "/elsewhere"}
        )

    async def told(self, count):
        """The texts of each push, once there are so many."""
        await eventually(lambda: len(self.pushes) >= count)
        return [[a["text"] for a in json.loads(push.text)["alerts"]] for push in self.pushes]


class PushService:
    def __init__(self, certificate):
        self.certificate, self.devices, self.strays = certificate, {}, []

    def device(self):
        path = f"/push/{os.urandom(8).hex()}%2B?v=1"
        self.devices[path] = Device(f"{self.url}{path}")
        return self.devices[path]

    async def handle(self, request):
        if device := self.devices.get(request.raw_path):
            return await device.take(request)
        self.strays.append(request.raw_path)
        return web.Response(status=400)


@asynccontextmanager
async def push_service(folder):
    key, certificate = folder / "push-key.pem", folder / "push.pem"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=push -addext subjectAltName=IP:127.0.0.1"
    command = [program("openssl"), *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate, key)
    service, app = PushService(certificate), web.Application()
    app.router.add_route("*", "/{path:.*}", service.handle)
    await (runner := web.AppRunner(app, handler_cancellation=True)).setup()
    server = await asyncio.get_running_loop().create_server(runner.server, "127.0.0.1", 0, ssl=tls)
    service.url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    try:
        yield service
    finally:
        for device in service.devices.values():
            device.answering.set()
        await stop_listening(server)
        await runner.cleanup()
    assert not service.strays


@asynccontextmanager
async def pushing_site(serve, postgres, folder, http, visitor, timers=None, env=None):
    """A server with a database of its own, since any instance would take its subscriptions."""
    url = postgres.new_database()
    async with push_service(folder) as service:
        env = {"SSL_CERT_FILE": str(service.certificate), "no_proxy": "*"} | (env or {})
        options = {"database_url": url, "timers": TIMERS | (timers or {}), "env": env}
        server = await serve(**options)
        async with Database(url) as db:
            account = await new_account(db)

            async def browser():
                return await (await visitor(server.url)).sign_in(account.name)

            agent = await new_agent(http, db, server, account)
            yield SimpleNamespace(
                server=server,
                service=service,
                options=options,
                db=db,
                account=account,
                agent=agent,
                browser=browser,
            )
