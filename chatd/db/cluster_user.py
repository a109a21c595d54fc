"""Who runs the private cluster: chatd's own user, unless that is root, which PostgreSQL refuses."""

import os
import pwd
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

from chatd.errors import CommandError

UNPRIVILEGED_USERS = ("postgres", "chatd", "nobody")


class ClusterUser:
    def __init__(self, folder: Path) -> None:
        """Choose the user for the cluster in `folder`, and let it pass through `data_dir`."""
        data_dir = folder.parent
        self._other = None
        if os.geteuid() != 0:
            return
        self._other = _unprivileged(folder if folder.exists() else data_dir)
        status = data_dir.stat()
        if status.st_uid != self._other.pw_uid:
            data_dir.chmod(status.st_mode | 0o011)
        if subprocess.run(["test", "-x", data_dir], **self.process_options()).returncode:
            raise CommandError(
                f"PostgreSQL runs as {self._other.pw_name}, who cannot reach {data_dir}. Set "
                "data_dir to a folder whose parents are open to all, such as /var/lib/chatd."
            )

    def process_options(self) -> dict[str, Any]:
        """Arguments for `subprocess`. A bare environment hides systemd's and libpq's names."""
        options: dict[str, Any] = {
            "cwd": "/",
            "env": {"PATH": os.defpath, "LC_ALL": "C"},
            "stdin": subprocess.DEVNULL,
        }
        if self._other:
            options |= {"user": self._other.pw_uid, "group": self._other.pw_gid, "extra_groups": []}
        return options

    def hand_over(self, path: Path) -> None:
        if self._other:
            os.chown(path, self._other.pw_uid, self._other.pw_gid, follow_symlinks=False)


def _unprivileged(folder: Path) -> pwd.struct_passwd:
    with suppress(KeyError):
        if owner := folder.stat().st_uid:
            return pwd.getpwuid(owner)
    for name in UNPRIVILEGED_USERS:
        with suppress(KeyError):
            return pwd.getpwnam(name)
    raise CommandError("PostgreSQL does not run as root. Add a user named chatd for it.")
