"""`chatd serve`: start everything, keep it running, and stop it in order."""

import asyncio
import gc
import logging
import signal
import socket
import sys
from collections.abc import Callable, Coroutine, Iterator
from contextlib import ExitStack, suppress
from typing import Any

import uvloop

from chatd import __version__
from chatd.auth import accounts
from chatd.common.formats import setup_invitation
from chatd.config import Settings
from chatd.db import migrate
from chatd.db.cluster import Cluster
from chatd.db.locate import Location, locate
from chatd.db.pool import Database
from chatd.errors import TEMPORARY, CommandError, InternalError
from chatd.server import cleanup, metrics_app, sockets, systemd, trial
from chatd.server.serving import serving
from chatd.web import app
from chatd.web.services import Services

log = logging.getLogger(__name__)

LAST_WRITES_SECONDS = 0.5
# Time for a connection that was just accepted to send its request, and for woken waits to answer.
SETTLE_SECONDS = 0.1
CLUSTER_CHECK_SECONDS = 0.5
# Python's own 700 would stop to collect many times within one wake of a crowd.
ALLOCATIONS_PER_COLLECTION = 20_000


def serve(settings: Settings, before_migrating: Callable[[], object]) -> None:
    sockets.raise_descriptor_limit()
    sockets.warn_of_few_descriptors(settings)
    # Until the loop takes over, this unwinds the stack below and so stops a private cluster.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with ExitStack() as stack:
        # Bound first: a port in use should fail before a database is made.
        listening = [stack.enter_context(sock) for sock in sockets.listening(settings)]
        scraped = settings.metrics_listen and stack.enter_context(
            sockets.bind(settings.metrics_listen, "metrics_listen")
        )
        location = stack.enter_context(locate(settings, create=True))
        before_migrating()
        uvloop.run(_run(settings, location, listening, [scraped] if scraped else []))
    log.info("stopped")


async def _run(
    settings: Settings,
    location: Location,
    listening: list[socket.socket],
    scraped: list[socket.socket],
) -> None:
    applied = await migrate.migrate(location.url)
    if migrate.is_everything(applied):
        log.info("this database is new: %s", location)
    else:
        for name in applied:
            log.info("migration applied: %s", name)
    stop = asyncio.Event()
    for signum in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signum, stop.set)

    async with Database(location.url) as db:
        await cleanup.record_retention(db, settings)
        retention = await cleanup.retention(db, settings)
        log.info("%s", retention)
        setup_token = await accounts.new_setup_link(db)
        services = Services(settings.model_copy(update={"retention_days": retention.days}), db)
        application = app.create(services)
        trial.hold_back(application, settings.data_dir)
        # A chore that fails ends the process: better a restart than waits that never wake.
        async with asyncio.TaskGroup() as group:
            chores = [group.create_task(chore) for chore in _chores(services, location)]
            async with (
                serving(metrics_app.create(db), scraped),
                serving(application, listening) as runner,
            ):
                _announce(settings, location, listening, setup_token)
                await stop.wait()
                systemd.notify("STOPPING=1")
                for site in runner.sites:
                    await site.stop()
                services.chat.hub.close()
                await asyncio.sleep(SETTLE_SECONDS)
            with suppress(TimeoutError):
                await asyncio.wait_for(services.chat.finish(), LAST_WRITES_SECONDS)
            for chore in chores:
                chore.cancel()


def _announce(
    settings: Settings, location: Location, listening: list[socket.socket], setup_token: str | None
) -> None:
    address, *others = map(sockets.address_of, listening)
    url = settings.public_url or f"http://{address}"
    log.info("chatd %s is listening on %s, with %s", __version__, address, location)
    for other in others:
        log.info("and on %s", other)
    log.info("agents connect to %s/mcp", url)
    if setup_token:
        print(setup_invitation(url, setup_token), flush=True)
    # What exists by now lives for ever, so the collector need not walk it again and again.
    gc.freeze()
    gc.set_threshold(ALLOCATIONS_PER_COLLECTION)
    systemd.notify("READY=1")


def _chores(services: Services, location: Location) -> Iterator[Coroutine[Any, Any, None]]:
    yield from services.chores()
    if services.settings.cleanup_interval_seconds:
        yield _clean_up(services.db, services.settings)
    if location.cluster:
        yield _supervise(location.cluster)
    if seconds := systemd.watchdog_seconds():
        yield _feed_watchdog(seconds)


async def _clean_up(db: Database, settings: Settings) -> None:
    while True:
        try:
            # Another instance may since have been told to keep messages for longer.
            days = max(settings.retention_days, await cleanup.recorded_retention(db) or 0)
            log.info("%s", await cleanup.run(db, days))
        except TEMPORARY as trouble:
            log.warning("cleanup was cut short, and will run again: %s", trouble.code)
        except InternalError:
            log.error("cleanup was cut short by a bug, and old messages are kept meanwhile")
        await asyncio.sleep(settings.cleanup_interval_seconds)


async def _supervise(cluster: Cluster) -> None:
    while True:
        await asyncio.sleep(CLUSTER_CHECK_SECONDS)
        if not cluster.postmaster():
            log.warning("the private PostgreSQL is down; starting it")
            try:
                await cluster.revive()
            except (CommandError, OSError) as error:
                log.error("%s", error)


async def _feed_watchdog(seconds: float) -> None:
    """This proves that the event loop turns. A restart would not mend the database."""
    while True:
        systemd.notify("WATCHDOG=1")
        await asyncio.sleep(seconds / 3)
