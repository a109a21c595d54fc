"""Stands in for systemctl, loginctl and launchctl: `service_manager.py PROGRAM ARGUMENT...`.

It runs the job in the unit or the property list with none of the caller's environment. In
~/manager, it records each call in `calls`, and fails one that is a line of `refused`.
"""

import os
import plistlib
import re
import shlex
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

STATE = Path.home() / "manager"
PID, UNIT, LINGER = STATE / "pid", STATE / "unit", STATE / "linger"


def job_in(file):
    if file.suffix == ".plist":
        job = plistlib.loads(file.read_bytes())
        return job["ProgramArguments"], job["EnvironmentVariables"]

    def words(key):
        lines = " ".join(re.findall(rf"(?m)^{key}=(.*)", file.read_text().replace("%%", "%")))
        return [
            re.sub(r"\\x(..)", lambda code: chr(int(code[1], 16)), word)
            for word in shlex.split(lines)
        ]

    command = [word.replace("$$", "$") for word in words("ExecStart")]
    return command, dict(word.split("=", 1) for word in words("Environment"))


def running():
    with suppress(FileNotFoundError, psutil.NoSuchProcess):
        process = psutil.Process(int(PID.read_text()))
        if process.status() != psutil.STATUS_ZOMBIE:
            return process
    return None


def forget_signals():
    """A real manager's job inherits none from whoever asked for it, pending or blocked."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def start(file):
    command, environment = job_in(Path(file))
    with (STATE / "log").open("a") as log:
        process = subprocess.Popen(
            command,
            env={"HOME": os.environ["HOME"], **environment},
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
            preexec_fn=forget_signals,
        )
    PID.write_text(str(process.pid))


def stop():
    if process := running():
        process.terminate()
    while running():
        time.sleep(0.02)
    PID.unlink(missing_ok=True)


def main(call):
    with (STATE / "calls").open("a") as calls:
        print(*call, file=calls)
    if " ".join(call) in (STATE / "refused").read_text().splitlines():
        sys.exit("Refused.")
    match call:
        case ["systemctl", "--user", "enable", "--no-reload", file]:
            UNIT.write_text(file)
        case ["systemctl", "--user", "start", "chatd.service"]:
            start(UNIT.read_text())
        case ["launchctl", "bootstrap", _, file]:
            start(file)
        case ["systemctl", "--user", "stop", "chatd.service"] | ["launchctl", "bootout", _]:
            stop()
        case ["systemctl", "--user", "show", "--property=MainPID", "--value", "chatd.service"]:
            print(getattr(running(), "pid", 0))
        case ["launchctl", "print", target] if target.count("/") == 2:
            if not PID.exists():
                sys.exit(113)
            print(f"\tpid = {process.pid}" if (process := running()) else "\tstate = not running")
        case ["loginctl", "--no-ask-password", "enable-linger", _]:
            LINGER.touch()
        case ["loginctl", "show-user", _, "--property=Linger"]:
            print(f"Linger={'yes' if LINGER.exists() else 'no'}")


if __name__ == "__main__":
    main(sys.argv[1:])
