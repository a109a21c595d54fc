"""Starts Python scripts with chatd's libraries already imported, which is most of a server's start.

multiprocessing's fork server would skip the interpreter's own exit, and so what that logs.
"""

import multiprocessing
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path


class Forks:
    def __init__(self, env):
        self._control, theirs = socket.socketpair()
        with theirs:
            script = Path(__file__).with_name("fork_server.py")
            self._server = subprocess.Popen([sys.executable, "-P", script], stdin=theirs, env=env)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._control.close()
        self._server.wait()

    def start(self, arguments, log, env, cwd):
        """The first of the arguments is the script."""
        ours, theirs = multiprocessing.Pipe()
        with theirs:
            socket.send_fds(self._control, [b"."], [theirs.fileno()])
        ours.send((arguments, log, env, cwd))
        return Fork(ours)


class Fork:
    """As much of `subprocess.Popen` as a server needs."""

    def __init__(self, reports):
        self._reports = reports
        self.pid, self.returncode = reports.recv(), None

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def wait(self, timeout=None):
        if self.returncode is None:
            if not self._reports.poll(timeout):
                raise subprocess.TimeoutExpired(f"process {self.pid}", timeout)
            with self._reports:
                self.returncode = self._reports.recv()
        return self.returncode

    def send_signal(self, how):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, how)

    def kill(self):
        self.send_signal(signal.SIGKILL)
