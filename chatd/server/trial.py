"""A server on trial answers only /healthz, since its installer may yet restore a backup.

The trial lasts while the installer holds a flock, so it ends even if the installer is killed.
"""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from chatd.errors import Unavailable


def lock_file(data_dir: Path) -> Path:
    return data_dir / "upgrade.lock"


@contextmanager
def held(data_dir: Path) -> Iterator[None]:
    with lock_file(data_dir).open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            yield
        finally:
            lock_file(data_dir).unlink(missing_ok=True)


def hold_back(app: web.Application, data_dir: Path) -> None:
    on_trial = _is_held(data_dir)

    @web.middleware
    async def gate(request: web.Request, handler: Handler) -> web.StreamResponse:
        nonlocal on_trial
        on_trial = on_trial and _is_held(data_dir)
        if on_trial and request.path != "/healthz":
            raise Unavailable("chatd is being upgraded. Try again in a few seconds.")
        return await handler(request)

    if on_trial:
        app.middlewares.append(gate)


def _is_held(data_dir: Path) -> bool:
    with suppress(OSError), lock_file(data_dir).open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
