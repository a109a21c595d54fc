"""The server as a service of the user's: installing it, asking after it, and removing it."""

import os
import shutil
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from http.client import HTTPException
from pathlib import Path

from chatd import config
from chatd.agents.install.documents import read_bytes
from chatd.config import Settings
from chatd.errors import CommandError
from chatd.installation import data, saved, variables
from chatd.installation.launchd import Launchd
from chatd.installation.manager import Job, Manager
from chatd.installation.systemd import Systemd
from chatd.installation.undoing import on_failure, written
from chatd.server import sockets

# The database is up to date by then, so a start takes seconds.
START_SECONDS = 60
# The server gives up on its database after two.
HEALTH_SECONDS = 5


def manager() -> Manager:
    return Launchd() if shutil.which("launchctl") else Systemd()


def reachable_manager() -> Manager:
    found = manager()
    if found.is_available():
        return found
    otherwise = (
        f"If it is gone for good, delete {found.file}."
        if found.is_installed()
        else "Where there is none, run chatd serve, and keep it running."
    )
    raise CommandError(f"{found.title} does not answer for this user. {found.needs} {otherwise}")


def is_in_sight() -> bool:
    """For commands that need no home. pathlib raises RuntimeError where the user has none."""
    with suppress(CommandError, RuntimeError):
        return manager().is_installed()
    return False


def is_this_process() -> bool:
    """First by its arguments, since the service's PATH need not lead to the manager's command."""
    with suppress(CommandError):
        if is_in_sight() and manager().installed_job().command[1:] == sys.argv[1:]:
            return True
    return running_pid() == os.getpid()


def running_pid() -> int | None:
    return manager().pid() if is_in_sight() else None


def check() -> str:
    """Raises what is amiss with a service that is installed."""
    found, settings = reachable_manager(), saved.load()
    require_same_settings(found)
    if not found.pid():
        raise CommandError(f"not running. Start it with chatd service install, or see {found.log}")
    if not _is_healthy(settings):
        raise CommandError(f"running, but {settings.url} takes no message. See {found.log}")
    return f"running at {settings.url}"


def _is_healthy(settings: Settings) -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError, HTTPException):
        direct.open(f"http://{settings.listen[0]}/healthz", timeout=HEALTH_SECONDS).close()
        return True
    return False


def install(
    program: Path,
    chosen: saved.Saved,
    say: Callable[[str], None],
    upgrade: AbstractContextManager[None] | None = None,
) -> None:
    """Start it, or start it anew. A failure takes back every step, and `upgrade` is one of them."""
    found, settings = reachable_manager(), chosen.settings
    was_installed = found.is_installed()
    if not was_installed and read_bytes(found.file) is not None:
        raise CommandError(f"chatd did not write {found.file}. Stop that service, and delete it.")
    if not all(address.port for address in settings.listen):
        raise CommandError("clients could not find a service on port 0. Give listen a fixed one.")
    settings.check_listen()
    if was_installed:
        require_same_settings(found)
        variables.adopt(found.installed_job().environment, say)

    def start_again() -> None:
        try:
            # With no earlier release to switch back to, this one would start, and migrate.
            if not upgrade and data.is_behind(saved.load()):
                say("The service is stopped until chatd service install can upgrade its data.")
                return
            found.start()
            _await_health(found, saved.load())
        except CommandError:
            found.stop()
            say(f"The service is stopped, since it does not start with {config.user_file()}.")
        else:
            say("The service is running again, as it was.")

    with ExitStack() as steps:
        if running_pid():
            steps.enter_context(on_failure(start_again))
        if was_installed:
            # Before the backup, so that restoring it loses no message.
            found.stop()
        _require_free_address(settings)
        steps.enter_context(data.migrated(settings, say, is_upgrade=bool(upgrade)))
        if upgrade:
            steps.enter_context(upgrade)
        steps.enter_context(saved.written(chosen))
        steps.enter_context(written(found.file, found.definition(job(program, settings))))
        if not was_installed:
            steps.enter_context(on_failure(found.remove))
        steps.enter_context(on_failure(found.stop))
        found.start()
        _await_health(found, settings)


@contextmanager
def paused(settings: Settings) -> Iterator[None]:
    if not running_pid():
        yield
        return
    (found := manager()).stop()
    try:
        yield
    finally:
        with suppress(CommandError):
            found.start()
            _await_health(found, settings)


def remove() -> list[str]:
    """Return what was done and what stays, a line for each thing."""
    manager().delete_log()
    if not manager().is_installed():
        return []
    found = reachable_manager()
    found.stop()
    found.remove()
    lines = [f"Stopped the service, and removed {found.file}."]
    if found.starts_at_boot():
        lines.append(
            "Kept lingering on, since other services of yours may need it. "
            "To turn it off: loginctl disable-linger"
        )
    return lines


def job(program: Path, settings: Settings) -> Job:
    command = [str(program), "serve", "--config", str(config.user_file())]
    return Job(command, variables.of_this_shell(settings))


def require_same_settings(found: Manager) -> None:
    for its in found.installed_job().command[-1:]:
        if Path(its).resolve() != config.user_file().resolve():
            raise CommandError(
                f"your service reads {its}, and this shell {config.user_file()}. Set "
                "XDG_CONFIG_HOME as it was, or first run chatd service remove."
            )


def _require_free_address(settings: Settings) -> None:
    try:
        for sock in sockets.bind_all(settings.listen):
            sock.close()
    except sockets.AddressInUse as taken:
        raise CommandError(
            f"{taken.address} is already in use. If scripts/run has it, stop that with Ctrl-C "
            "and try again: its data carries over. Otherwise pass another --listen."
        ) from None


def _await_health(found: Manager, settings: Settings) -> None:
    deadline = time.monotonic() + START_SECONDS
    while not _is_healthy(settings):
        if not found.pid() or time.monotonic() > deadline:
            raise CommandError(f"the service did not start. See {found.log}")
        time.sleep(0.1)
