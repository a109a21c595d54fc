"""Imports chatd's libraries once, and forks a process for each order. See forks.py.

Nothing of chatd's own is imported here. Each fork does that itself, and exits as Python does.
"""

import gc
import importlib
import os
import runpy
import signal
import socket
import sys
from multiprocessing.connection import Connection
from pathlib import Path

LIBRARIES = "aiohttp.web asyncpg click jinja2 jwt markdown_it mcp prometheus_client psycopg uvloop"


def fork_for_each_order():
    """Return only in a fork. Its parent stays behind to report its id, and then its status."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=os.dup(0)) as control:
        while descriptors := socket.recv_fds(control, 1, 1)[1]:
            with Connection(descriptors[0]) as caller:
                if os.fork():
                    continue
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                order = caller.recv()
                if not (pid := os.fork()):
                    return order
                try:
                    caller.send(pid)
                    caller.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
                finally:
                    os._exit(0)
    sys.exit()


def run(arguments, log, env, cwd):
    with Path(os.devnull).open() as nothing, log.open("a") as output:
        for descriptor, file in enumerate([nothing, output, output]):
            os.dup2(file.fileno(), descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = [str(argument) for argument in arguments]
    runpy.run_path(sys.argv[0], run_name="__main__")


for library in LIBRARIES.split():
    importlib.import_module(library)
# Otherwise each fork's first collection would copy all of this memory.
gc.freeze()
run(*fork_for_each_order())
