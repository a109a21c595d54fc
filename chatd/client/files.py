"""Small JSON files that only the user can read, shared safely among processes."""

import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from chatd.client.failures import Outage
from chatd.errors import CommandError

# Longer than a renewal of the sign-in, which is the slowest thing done under the lock.
LOCK_SECONDS = 90.0
# The lock is mostly held for one write to the disk.
LOCK_POLL_SECONDS = 0.02


def read(path: Path) -> dict[str, Any]:
    """Needs no lock, since a file is only ever replaced whole."""
    try:
        return dict(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise CommandError(f"cannot read {path}: {error.strerror}. Check its owner.") from None
    except (ValueError, TypeError):
        raise CommandError(f"{path} is damaged. Delete it, and start again.") from None


@contextmanager
def editing(path: Path) -> Iterator[dict[str, Any]]:
    """Hold the file's lock, and write back whatever is changed in the yielded content."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # On the folder, because the file itself is replaced.
        lock = os.open(path.parent, os.O_RDONLY)
    except OSError as error:
        raise CommandError(
            f"cannot use {path.parent}: {error.strerror}. Check its owner."
        ) from None
    try:
        _take(lock, path)
        content = read(path)
        before = json.dumps(content)
        yield content
        if json.dumps(content) != before:
            write(path, content)
    finally:
        os.close(lock)


def _take(lock: int, path: Path) -> None:
    """Its holder may have been suspended, as by Ctrl-Z, so the wait has an end."""
    deadline = time.monotonic() + LOCK_SECONDS
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(LOCK_POLL_SECONDS)
    raise Outage(f"another chatd command keeps {path} locked. Resume or end it, and try again.")


def write(path: Path, content: dict[str, Any]) -> None:
    """Only inside `editing`, whose lock also lets the draft have a fixed name."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        with open(draft, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            json.dump(content, file, indent=2)
            file.flush()
            os.fsync(file)
        draft.replace(path)
    except OSError as error:
        raise CommandError(
            f"cannot write {path}: {error.strerror}. Check its folder and the disk."
        ) from None
