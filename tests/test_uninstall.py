"""`chatd uninstall` removes all that is chatd's, and nothing else."""

import asyncio

import pytest

from chatd.db.cluster import Cluster
from tests.support.hooks import FakeClaude, hooks_of
from tests.support.processes import eventually


async def test_a_machine_with_only_clients_is_left_as_it_was(home, agent):
    mine = home.home / ".config/chatd/notes.txt"
    mine.parent.mkdir(parents=True)
    mine.write_text("Mine.")
    home.env["CHATD_DATA_DIR"] = str(home.home / "data")
    await home.ok("connect", "claude", "codex", "gemini", "opencode", "copilot")
    with FakeClaude(home) as claude:
        await claude.start()
        await agent.until_state("shop", "idle")
        said = await home.ok("uninstall")
        await eventually(lambda: not hooks_of(home))
    assert said.count("Disconnected ") == 5
    assert f"Kept {mine}" in said
    assert "pipx uninstall chatd" in said
    left = [path for path in home.home.rglob("*") if path.is_file() and not path.is_symlink()]
    assert left == [mine]
    assert not (home.home / ".copilot/extensions/chatd").exists()
    assert not (home.home / ".local/state/chatd").exists()


async def test_a_client_that_cannot_be_disconnected_stops_it(home):
    home.env["CHATD_DATA_DIR"] = str(home.home / "data")
    await home.ok("connect", "gemini")
    (home.home / ".gemini/settings.json").write_text("{")
    result = await home("uninstall")
    assert (result.status, "still installed" in result.err) == (1, True)
    assert (home.home / ".config/chatd/connected.json").exists()


async def test_purge_deletes_only_the_services_own_data_once_nothing_uses_it(user, folder):
    other = folder / "other/postgres"
    other.mkdir(parents=True)
    (settings := user.home / ".config/chatd/chatd.toml").parent.mkdir(parents=True)
    settings.write_text(f'data_dir = "{(data := folder / "data")}"')
    user.env["CHATD_DATA_DIR"] = str(other.parent)
    cluster = Cluster(data)
    await asyncio.to_thread(cluster.__enter__)
    try:
        (data / "mine.dump").touch()
        said = await user.ok("uninstall")
        assert f"Kept the messages and accounts in {data}" in said
        assert f"Kept {settings}." in said
        assert "CHATD_DATA_DIR gives another" in await user.fails("uninstall", "--purge")
        del user.env["CHATD_DATA_DIR"]
        (named := folder / "other.toml").write_text(f'data_dir = "{other.parent}"')
        assert "gives another" in await user.fails("uninstall", "--purge", CHATD_CONFIG=str(named))
        assert "No such option" in (await user("uninstall", "--purge", "--config", named)).err
        assert "a chatd is using the data" in await user.fails("uninstall", "--purge")
    finally:
        await asyncio.to_thread(cluster.__exit__)
    assert f"Deleted the messages and accounts in {data}" in await user.ok("uninstall", "--purge")
    assert [path.name for path in data.iterdir()] == ["mine.dump"]
    assert other.exists()
    assert not user.files()


async def test_purge_leaves_a_folder_named_postgres_that_chatd_did_not_make(user):
    (theirs := user.data / "postgres/PG_VERSION").parent.mkdir(parents=True)
    theirs.write_text("15\n")
    assert f"Kept {theirs.parent}," in await user.ok("uninstall", "--purge")
    assert theirs.exists()


@pytest.mark.parametrize("has_service", [False, True])
async def test_purge_changes_nothing_while_another_chatd_uses_the_data(user, visitor, has_service):
    cluster = Cluster(user.data)
    await asyncio.to_thread(cluster.__enter__)
    try:
        await user.connect(await user.sign_up(await user.ok("service", "install"), visitor), "pi")
        if not has_service:
            await user.ok("service", "remove")
        before = {name for name in user.files() if "postgres" not in name}
        assert "a chatd is using the data" in await user.fails("uninstall", "--purge")
        assert before <= user.files()
        if has_service:
            await user.ok("overview")
    finally:
        await user.stop_service()
        await asyncio.to_thread(cluster.__exit__)
