"""What an upgrade does to the data, and what it leaves to go back to."""

import asyncio
import shutil
import sys
from contextlib import contextmanager, suppress

import pytest

from chatd.config import Settings
from chatd.db import migrate
from chatd.errors import CommandError
from chatd.installation import data
from tests.support.processes import ROOT, eventually

LAST = migrate.known()[-1][:4]


@pytest.fixture
def migrations(folder, monkeypatch):
    """Those of this process, to which a test may add."""
    copy = shutil.copytree(ROOT / "migrations", folder / "migrations")
    monkeypatch.setattr(migrate, "FOLDER", copy)
    return copy


@pytest.fixture
def settings(postgres, folder):
    asyncio.run(migrate.migrate(url := postgres.new_database()))
    return Settings(database_url=url, data_dir=str(folder / "data"))


def upgrade(settings, *, fails=False):
    with suppress(SystemExit), data.migrated(settings, print, is_upgrade=True):
        if fails:
            raise SystemExit(1)
    return sorted(file.stem[-4:] for file in settings.data_dir.iterdir())


def test_the_backup_from_before_the_last_migration_stays(migrations, settings):
    (first := migrations / "9998_more.sql").write_text("ALTER TABLE claims ADD more int;")
    assert upgrade(settings) == [LAST]
    assert upgrade(settings) == [LAST, "9998"]
    (second := migrations / "9999_most.sql").write_text("ALTER TABLE claims ADD most int;")
    assert upgrade(settings, fails=True) == [LAST, "9998"]

    first.rename(first.with_suffix(".off"))
    second.rename(second.with_suffix(".off"))
    with pytest.raises(CommandError, match=f"To go back.*before-upgrade-{LAST}.dump"):
        upgrade(settings)

    for file in (first, second):
        file.with_suffix(".off").rename(file)
    upgrade(settings)
    assert upgrade(settings) == ["9998", "9999"]


async def test_a_release_takes_no_message_while_it_may_be_taken_back(
    migrations, settings, serve, http
):
    @contextmanager
    def trial():
        (migrations / "9999_more.sql").write_text("ALTER TABLE claims ADD more int;")
        with data.migrated(settings, print, is_upgrade=True):
            yield

    await asyncio.to_thread((steps := trial()).__enter__)
    try:
        server = await serve(
            command=release_with(migrations),
            database_url=settings.database_url,
            data_dir=settings.data_dir,
        )
        async with http.get(f"{server.url}/healthz") as health:
            assert health.status == 200
        async with http.post(f"{server.url}/chat", json={"body": "Early."}) as early:
            assert (early.status, "being upgraded" in await early.text()) == (503, True)
    finally:
        await asyncio.to_thread(steps.__exit__, None, None, None)
    async with http.post(f"{server.url}/chat", json={"body": "With no token."}) as late:
        assert late.status == 401


def release_with(migrations):
    code = "import pathlib, chatd.db.migrate as m; m.FOLDER = pathlib.Path({!r})"
    return sys.executable, "-c", code.format(str(migrations)) + "; import chatd.__main__"


async def test_a_release_that_replaced_the_earlier_one_never_migrates_without_a_backup(
    migrations, settings, user
):
    """As after pipx or uv, which leave only the new code to start."""
    program = user.home / "bin/chatd"
    program.write_text(f"#!{sys.executable}\n{release_with(migrations)[-1]}\n")
    program.chmod(0o755)
    user.env["CHATD_DATABASE_URL"] = settings.database_url
    await user.ok("service", "install", command=[program])

    (migrations / "9999_more.sql").write_text("ALTER TABLE claims ADD more int;")
    (backup := user.data / f"before-upgrade-{LAST}.dump").mkdir(parents=True)
    result = await user("service", "install", command=[program])
    assert (result.status, "The service is stopped" in result.out) == (1, True), result
    assert "another path" not in result.err
    with pytest.raises(CommandError, match="older than this chatd"):
        await migrate.require_current(settings.database_url)

    # As at the next boot.
    backup.rmdir()
    await user.ok("--user", "start", "chatd.service", command=[user.home / "bin/systemctl"])
    await eventually(lambda: "migration applied" in (user.home / "manager/log").read_text())
    assert backup.is_file()
