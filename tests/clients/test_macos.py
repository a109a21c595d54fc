"""The README's example, with macOS's folders and shell."""

from tests.clients.programs import Codex
from tests.support import mac


async def test_codex_joins_and_is_woken_before_its_first_prompt(machine, agent):
    await machine.install(Codex)
    chatd = mac.command_in(machine.home / "bin")
    await machine.run(chatd, "connect", "codex", "--url", agent.url, CHATD_TOKEN=agent.token)
    mac.use_its_shell(machine.home / ".config/chatd/hook", machine.home)
    machine.asks_for_trust = True
    api = await machine.terminal(Codex, folder="api")
    await agent.until_state("api", "idle")
    await agent.send("Which port?", to="api")
    assert "1 unread message" in (await api.model.next()).text
