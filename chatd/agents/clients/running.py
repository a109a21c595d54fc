"""Finding a client's processes. Only those of this user and this home count."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from chatd.agents import processes


def processes_of(client: str) -> Iterator[psutil.Process]:
    """By the name of the program, or of the script that Node runs."""
    program = os.path.realpath(shutil.which(client) or client)
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.uids().real != os.getuid():
                continue
            words = [word for word in process.cmdline() if word and not word.startswith("-")]
            is_script = words and Path(words[0]).name in ("node", "bun")
            for word in words[1:2] if is_script else words[:1]:
                is_its = Path(word.removesuffix(" bg-spare")).stem == client
                is_its = is_its or program in (word, process.exe())
                if is_its and process.environ().get("HOME") == os.environ.get("HOME"):
                    yield process


def listener(client: str, port: int | None) -> int | None:
    for process in processes_of(client):
        with suppress(psutil.Error):
            for connection in process.net_connections("tcp"):
                if connection.status == psutil.CONN_LISTEN and connection.laddr.port == port:
                    return process.pid
    return None


def pids_in(client: str, folder: str) -> Iterator[int]:
    for process in processes_of(client):
        with suppress(psutil.Error):
            if process.cwd() == os.path.realpath(folder):
                yield process.pid


def is_in_terminal(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return bool(process.terminal()) and not processes.is_redirected(process.pid)
    return False
