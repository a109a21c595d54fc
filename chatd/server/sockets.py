"""The sockets that the server listens on."""

import errno
import logging
import resource
import socket
from contextlib import suppress

from chatd.common import descriptors
from chatd.config import Address, Settings
from chatd.errors import CommandError
from chatd.server import systemd

log = logging.getLogger(__name__)

# Room for every waiter to reconnect at once after a restart.
BACKLOG = 4096
# What to ask for where the hard limit is "unlimited", as on macOS.
ENOUGH_DESCRIPTORS = 65_536


class AddressInUse(CommandError):
    pass


def listening(settings: Settings) -> list[socket.socket]:
    """The sockets that systemd passed, or else one bound to `listen`."""
    passed = systemd.passed_sockets()
    for sock in passed:
        if sock.family == socket.AF_UNIX:
            raise CommandError("systemd passed a Unix socket. Give ListenStream a HOST:PORT.")
        settings.check_exposure(address_of(sock))
    if passed:
        return passed
    settings.check_exposure(settings.listen)
    return [bind(settings.listen, "listen")]


def bind(address: Address, setting: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        return socket.create_server(
            address, family=family, backlog=BACKLOG, dualstack_ipv6=address.host == "::"
        )
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise AddressInUse(
                f"{address} is already in use. Stop what listens there, or change {setting}."
            ) from None
        raise CommandError(
            f"cannot listen on {address}: {error.strerror}. Change {setting}."
        ) from None


def address_of(sock: socket.socket) -> Address:
    return Address(*sock.getsockname()[:2])


def raise_descriptor_limit() -> None:
    """Each open wait is a socket, and the usual soft limit is below `max_waiters_per_account`."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = ENOUGH_DESCRIPTORS if hard == resource.RLIM_INFINITY else hard
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def warn_of_few_descriptors(settings: Settings) -> None:
    if descriptors.for_waits() < settings.max_waiters_per_account:
        log.warning(
            "the limit of %d open files leaves room for %d waits and streams, and more are refused "
            "with rate_limited. Raise it to %d (ulimit -n, LimitNOFILE or docker --ulimit nofile), "
            "or lower max_waiters_per_account",
            descriptors.limit(),
            descriptors.for_waits(),
            2 * settings.max_waiters_per_account + descriptors.KEPT_BACK,
        )
