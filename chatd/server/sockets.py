"""The sockets that the server listens on."""

import errno
import logging
import resource
import socket
import sys
from contextlib import suppress

from chatd.common import descriptors
from chatd.config import Address, Addresses, Settings
from chatd.errors import CommandError
from chatd.server import systemd

log = logging.getLogger(__name__)

# Room for every waiter to reconnect at once after a restart.
BACKLOG = 4096
# What to ask for where the hard limit is "unlimited", as on macOS.
ENOUGH_DESCRIPTORS = 65_536
# From ip(7). Python's socket module lacks it.
IP_FREEBIND = 15


class AddressInUse(CommandError):
    def __init__(self, address: Address, setting: str) -> None:
        super().__init__(
            f"{address} is already in use. Stop what listens there, or change {setting}."
        )
        self.address = address


def listening(settings: Settings) -> list[socket.socket]:
    """The sockets that systemd passed, or else those bound to `listen`."""
    passed = systemd.passed_sockets()
    for sock in passed:
        if sock.family == socket.AF_UNIX:
            raise CommandError("systemd passed a Unix socket. Give ListenStream a HOST:PORT.")
        settings.check_exposure(address_of(sock))
    if passed:
        return passed
    settings.check_listen()
    return bind_all(settings.listen)


def bind_all(addresses: Addresses) -> list[socket.socket]:
    """Any but the first may be yet to come, as that of Docker's bridge is at boot."""
    return [bind(each, "listen", may_be_absent=each != addresses[0]) for each in addresses]


def bind(address: Address, setting: str, *, may_be_absent: bool = False) -> socket.socket:
    sock = socket.socket(socket.AF_INET6 if ":" in address.host else socket.AF_INET)
    try:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if sock.family == socket.AF_INET6:
            sock.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, address.host != "::")
        if may_be_absent and sys.platform == "linux":
            sock.setsockopt(socket.IPPROTO_IP, IP_FREEBIND, 1)
        sock.bind(address)
        sock.listen(BACKLOG)
        return sock
    except OSError as error:
        sock.close()
        if error.errno == errno.EADDRINUSE:
            raise AddressInUse(address, setting) from None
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
