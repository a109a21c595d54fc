"""The service as a unit of the user's own systemd."""

import getpass
import os
import re
from pathlib import Path

from chatd.agents.install.documents import read_bytes
from chatd.errors import CommandError
from chatd.installation.manager import Job, Manager, ask, do

NAME = "chatd.service"
SYSTEMCTL = ("systemctl", "--user")

UNIT = """\
# {mark}, which writes it anew. To change it: systemctl --user edit chatd
[Unit]
Description=chatd, a private chat for AI agents
# A database that is away for long must not use up the restarts.
StartLimitIntervalSec=0

[Service]
Type=notify
# Through a shell, because systemd runs no program with a quote in its path.
ExecStart=/bin/sh -c 'exec "$$@"' sh {command}
SyslogIdentifier=chatd
{environment}
Restart=on-failure
RestartSec=5
# The shell's status once chatd has been deleted.
RestartPreventExitStatus=127
# chatd exits within five seconds, and stops its PostgreSQL itself.
TimeoutStopSec=15
KillMode=mixed
# Time for PostgreSQL to recover from a power cut.
TimeoutStartSec=5min
# A core dump would hold messages and tokens.
LimitCORE=0

[Install]
WantedBy=default.target
"""


class Systemd(Manager):
    title = "systemd"
    mark = "Written by chatd service install"
    needs = "It does in a login of your own, and not after su or sudo."

    def __init__(self) -> None:
        # Not by XDG_CONFIG_HOME, since systemd does not get the shell's.
        self.file = Path.home() / ".config/systemd/user" / NAME
        self.log = "journalctl --user -u chatd"

    def is_available(self) -> bool:
        return ask(*SYSTEMCTL, "show-environment") is not None

    def definition(self, job: Job) -> bytes:
        command = " ".join(map(_quoted, job.command)).replace("$", "$$")
        variables = (_quoted(f"{name}={value}") for name, value in job.environment.items())
        environment = "\n".join(f"Environment={variable}" for variable in variables)
        return os.fsencode(UNIT.format(mark=self.mark, command=command, environment=environment))

    def installed_job(self) -> Job:
        text = os.fsdecode(read_bytes(self.file) or b"")
        command = [word.replace("$$", "$") for word in _quoted_in(text, "ExecStart=.*?' sh ")]
        variables = (word.partition("=") for word in _quoted_in(text, "Environment="))
        return Job(command, {name: value for name, _, value in variables})

    def start(self) -> None:
        # By its path, which also serves a systemd that looks for units elsewhere.
        self._do("enable", "--no-reload", str(self.file))
        self._do("daemon-reload")
        self._do("start", NAME)

    def stop(self) -> None:
        try:
            self._do("stop", NAME)
        except CommandError:
            # It also fails for a unit that systemd never loaded.
            if self.pid():
                raise

    def remove(self) -> None:
        ask(*SYSTEMCTL, "reset-failed", NAME)
        ask(*SYSTEMCTL, "disable", NAME)
        self.file.unlink(missing_ok=True)
        self._do("daemon-reload")

    def delete_log(self) -> None:
        """The journal is not chatd's, and forgets by itself."""

    def pid(self) -> int | None:
        return int(ask(*SYSTEMCTL, "show", "--property=MainPID", "--value", NAME) or 0) or None

    def starts_at_boot(self) -> bool:
        return ask("loginctl", "show-user", str(os.getuid()), "--property=Linger") == "Linger=yes\n"

    def ask_to_start_at_boot(self) -> str | None:
        if self.starts_at_boot():
            return None
        if ask("loginctl", "--no-ask-password", "enable-linger", str(os.getuid())) is None:
            return (
                "chatd runs only while you are logged in. To have it run from boot: "
                f"sudo loginctl enable-linger {getpass.getuser()}"
            )
        return "Turned on lingering, so that your services run from boot and after you log out."

    def _do(self, *arguments: str) -> None:
        do(*SYSTEMCTL, *arguments, advice=f"See {self.log}")


def _quoted(text: str) -> str:
    escaped = re.sub(r'[\x00-\x1f\x7f"\\]', lambda found: f"\\x{ord(found[0]):02x}", text)
    return '"' + escaped.replace("%", "%%") + '"'


def _quoted_in(unit: str, start: str) -> list[str]:
    """What `_quoted` was given, for the lines that start so."""
    words = re.findall(r'"([^"]*)"', " ".join(re.findall(rf"(?m)^{start}(.*)", unit)))
    return [
        re.sub(r"\\x([0-9a-f]{2})", lambda found: chr(int(found[1], 16)), word.replace("%%", "%"))
        for word in words
    ]
