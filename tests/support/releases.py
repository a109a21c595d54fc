"""Earlier releases of chatd, from the project's history."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.processes import ROOT

COMMITS = {"0.1.0": "ab5eba2", "0.2.0": "dfae166", "0.3.0": "b923047"}


def install_release(version, folder):
    """Return its command, which `upgrade_in_place` overwrites."""
    parts = ("chatd", "migrations", "static")
    archive = subprocess.run(
        ["git", "-C", ROOT, "archive", COMMITS[version], *parts], capture_output=True
    )
    if archive.returncode:
        pytest.skip(f"this checkout's history does not reach {version}")
    (script := folder / "bin/chatd").parent.mkdir(parents=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    for part in parts[1:]:
        (folder / part).rename(folder / "chatd" / part)
    script.write_text(
        f"#!{sys.executable}\nimport os, sys\n"
        f"sys.path[0] = os.environ['PYTHONPATH'] = {str(folder)!r}\n"
        f"import chatd\nassert chatd.__file__.startswith({str(folder)!r})\n"
        "from chatd.cli.main import main\nmain()\n"
    )
    script.chmod(0o755)
    return script


def upgrade_in_place(script):
    script.write_text(Path(sys.executable).with_name("chatd").read_text())
