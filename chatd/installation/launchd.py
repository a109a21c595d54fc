"""The service as a launchd agent. It follows launchd.plist(5), and has never run on a Mac."""

import os
import plistlib
import re
import time
from collections.abc import Callable
from pathlib import Path
from xml.parsers.expat import ExpatError

from chatd.agents.install.documents import read_bytes
from chatd.errors import CommandError
from chatd.installation.manager import Job, Manager, ask, do

LABEL = "local.chatd.service"
# chatd exits within five seconds, and stops its PostgreSQL itself.
STOP_SECONDS = 15
# launchctl returns before launchd has done the work, which is over by then.
SETTLE_SECONDS = 2 * STOP_SECONDS


class Launchd(Manager):
    title = "launchd"
    mark = LABEL
    needs = "It does once you have logged in at this Mac's screen."

    def __init__(self) -> None:
        self.file = Path.home() / f"Library/LaunchAgents/{LABEL}.plist"
        self.log = str(Path.home() / "Library/Logs/chatd.log")
        self._domain = f"gui/{os.getuid()}"
        self._service = f"{self._domain}/{LABEL}"

    def is_available(self) -> bool:
        return ask("launchctl", "print", self._domain) is not None

    def definition(self, job: Job) -> bytes:
        return plistlib.dumps(
            {
                "Label": LABEL,
                "ProgramArguments": job.command,
                "EnvironmentVariables": job.environment,
                "RunAtLoad": True,
                "KeepAlive": {"SuccessfulExit": False},
                "ExitTimeOut": STOP_SECONDS,
                # Any other type has its processor time and its disk throttled.
                "ProcessType": "Interactive",
                "StandardOutPath": self.log,
                "StandardErrorPath": self.log,
            }
        )

    def installed_job(self) -> Job:
        try:
            found = plistlib.loads(read_bytes(self.file) or b"")
        except (ValueError, ExpatError):
            raise CommandError(f"{self.file} is damaged. Run chatd service remove.") from None
        return Job(found.get("ProgramArguments", []), found.get("EnvironmentVariables", {}))

    def start(self) -> None:
        # It gets the first setup link.
        Path(self.log).parent.mkdir(parents=True, exist_ok=True)
        Path(self.log).touch(0o600)
        self._do("enable", self._service)
        self._do("bootstrap", self._domain, str(self.file))
        self._await("start", self.pid)

    def stop(self) -> None:
        ask("launchctl", "bootout", self._service)
        self._await("stop", lambda: self._state() is None)

    def remove(self) -> None:
        self.file.unlink(missing_ok=True)

    def delete_log(self) -> None:
        Path(self.log).unlink(missing_ok=True)

    def pid(self) -> int | None:
        found = re.search(r"(?m)^\s*pid = (\d+)$", self._state() or "")
        return int(found[1]) if found else None

    def starts_at_boot(self) -> bool:
        return False

    def _state(self) -> str | None:
        return ask("launchctl", "print", self._service)

    def _do(self, *arguments: str) -> None:
        do("launchctl", *arguments, advice="Check that Login Items, in System Settings, allows it.")

    def _await(self, step: str, is_done: Callable[[], object]) -> None:
        deadline = time.monotonic() + SETTLE_SECONDS
        while not is_done():
            if time.monotonic() > deadline:
                raise CommandError(f"the service did not {step}. See {self.log}")
            time.sleep(0.1)
