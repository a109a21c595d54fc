"""How the process's file descriptors are shared out. Each open wait or stream takes one."""

import functools
import resource

# For the database's connections, the listening sockets, templates and the log.
KEPT_BACK = 64


@functools.cache
def limit() -> int:
    """Read once, after the server has raised it as far as it may."""
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def for_connections() -> int:
    return limit() - min(KEPT_BACK, limit() // 2)


def for_waits() -> int:
    """The last eighth stays free for sends, pages, and telling further waits to come back later."""
    return for_connections() * 7 // 8
