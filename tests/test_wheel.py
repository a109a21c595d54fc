"""chatd as a user installs it: from a wheel, far from the checkout."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from tests.support.processes import ROOT


def run(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


async def test_a_wheel_migrates_and_serves(folder, serve, postgres, chatd, visitor, monkeypatch):
    # It would put the checkout before what was installed.
    monkeypatch.delenv("PYTHONPATH", raising=False)
    chatd.env.pop("PYTHONPATH", None)
    source, venv = folder / "source", folder / "venv"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    )
    run(sys.executable, "-m", "build", "--wheel", "--outdir", folder, source)
    shutil.rmtree(source)
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    python = venv / "bin/python"
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--no-deps",
        *folder.glob("*.whl"),
    )
    # Borrows the dependencies. A folder named this way does not bring the editable install along.
    [packages] = venv.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    location = run(python, "-I", "-c", "import chatd.migrations as m; print(m.__file__)")
    assert Path(location).is_relative_to(venv)

    url, command = postgres.new_database(), [venv / "bin/chatd"]
    assert "Applied 0001" in await chatd.ok("migrate", "--database-url", url, command=command)
    browser = await visitor((await serve(database_url=url, command=command)).url)
    for path in (
        "/healthz",
        "/login",
        *(f"/static/{f.name}" for f in (ROOT / "static").glob("[a-z]*")),
    ):
        assert (await browser.get(path)).status == 200
