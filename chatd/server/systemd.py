"""The little of systemd's protocol that chatd speaks. Without systemd it does nothing."""

import os
import socket
from contextlib import suppress

FIRST_PASSED_DESCRIPTOR = 3


def passed_sockets() -> list[socket.socket]:
    if os.environ.get("LISTEN_PID") != str(os.getpid()):
        return []
    count = int(os.environ.get("LISTEN_FDS", 0))
    sockets = [socket.socket(fileno=FIRST_PASSED_DESCRIPTOR + i) for i in range(count)]
    for passed in sockets:
        passed.set_inheritable(False)
    return sockets


def notify(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.setblocking(False)
            abstract = address.startswith("@")
            channel.sendto(state.encode(), "\0" + address[1:] if abstract else address)


def watchdog_seconds() -> float | None:
    if os.environ.get("WATCHDOG_PID", str(os.getpid())) != str(os.getpid()):
        return None
    return int(os.environ.get("WATCHDOG_USEC", 0)) / 1e6 or None
