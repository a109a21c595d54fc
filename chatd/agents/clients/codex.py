"""Codex. Its daemon or `codex queue` wakes it, and either's text counts as the user's own words."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, cast

from chatd.agents import processes
from chatd.agents.cards import Host, card_with
from chatd.agents.clients import evidence, transcripts
from chatd.agents.clients.client import Alarm, Client
from chatd.agents.clients.observer import Observer
from chatd.agents.events import Event, Kind
from chatd.agents.install.settings import Json, Setting, follow, hooks_in
from chatd.agents.paths import settings_folder, socket_file

if TYPE_CHECKING:
    from chatd.agents.install.documents import Document

# Codex allows its hooks on these two events no longer.
BRIEF_SECONDS = 3
# `codex queue` needs a second or so, unless it hangs.
QUEUE_SECONDS = 60
HEADLESS_COMMANDS = {"exec", "e", "review", "mcp-server"}
OPTIONS_WITH_NAMES = ("-p", "--profile", "-m", "--model", "-C", "--cd", "--add-dir")
# Codex gives a server only the variables that it asks for.
VARIABLES = [
    *("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "CODEX_HOME", "CHATD_SESSION", "CHATD_HOOK"),
]
# On macOS too.
MANAGED = Path("/etc/codex")


class Rollout(Observer):
    def interpret(self, event: Event) -> Event:
        """After Esc, only the daemon can wake it."""
        if event.kind is Kind.HALTED and _is_daemon(self.pid):
            return event._replace(kind=Kind.CANCELLED)
        return event

    def unreported(self) -> Kind | None:
        """No hook reports an error."""
        last = follow(transcripts.last_line(self.transcript), ["payload"])
        has_failed = follow(last, ["type"]) == "task_complete" and last.get("error")
        self.error = evidence.kind_of(follow(last, ["error", "codex_error_info"]))
        return Kind.FAILED if has_failed else None


class Codex(Client):
    name, title, tested = "codex", "Codex", "0.177.4"
    profile_variable = "CODEX_HOME"
    advice = "When Codex next starts, it asks you to review its hooks. Trust chatd's."
    observer = Rollout

    def settings(self, launcher: Path) -> list[Setting]:
        folder = self._folder()
        server = self.bridge_command(launcher) | {"env_vars": VARIABLES}

        def hook(event: str, job: str, matcher: str | None = None, **more: object) -> Setting:
            command = self.command(launcher, job)
            return self.hook(folder / "hooks.json", event, command, matcher, **more)

        return [
            Setting(folder / "config.toml", ("mcp_servers", "chatd"), server),
            hook("SessionStart", "start"),
            hook("UserPromptSubmit", "prompt"),
            hook("PermissionRequest", "dialog"),
            hook("PreToolUse", "dialog", "^request_user_input$"),
            hook("PostToolUse", "called"),
            hook("Stop", "stop"),
            hook("Interrupt", "halted", timeout=BRIEF_SECONDS),
            hook("SessionEnd", "end", timeout=BRIEF_SECONDS),
        ]

    def follow_edits(self, documents: "dict[Path, Document]") -> None:
        """Codex trusts a hook by its position, so the trust must move with each hook that moves."""
        for file, config in documents.items():
            if file.name == "config.toml" and (
                hooks := documents.get(file.with_name("hooks.json"))
            ):
                _move_trust(config, hooks)

    def trouble(self) -> str | None:
        from chatd.agents.install import switches

        config = switches.read(user := self._folder() / "config.toml")
        folders = switches.project_folders()
        trust = (follow(config, ("projects", str(folder), "trust_level")) for folder in folders)
        is_trusted = next(filter(None, trust), None) == "trusted"
        project = [folder / ".codex/config.toml" for folder in folders if is_trusted]
        rules = MANAGED / "requirements.toml"
        files = [rules, MANAGED / "managed_config.toml", *project, user, MANAGED / "config.toml"]
        found = [
            *switches.deciding(files, "features.hooks", "features.codex_hooks", off=False),
            *switches.deciding([rules], "allow_managed_hooks_only", off=True),
        ]
        return found[0].explained(MANAGED) if found else self._trouble_with_one_hook(config)

    def hook_shell(self) -> str:
        import pwd

        with suppress(KeyError):
            shell = pwd.getpwuid(os.getuid()).pw_shell
            # Codex passes over one that it does not know, such as a service account's nologin.
            if Path(shell).name in ("sh", "bash", "zsh"):
                return shell
        return super().hook_shell()

    def before_bridge(self, pid: int) -> None:
        """A daemon starts the bridge for its first thread, though not for each."""
        import subprocess

        if _is_daemon(pid):
            subprocess.Popen(
                [sys.executable, "-P", "-m", "chatd.agents.codex_scout", str(pid)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )

    def has_sent(self, raw: Json, pid: int) -> bool:
        """It sets no variable. A session that it keeps no record of has no transcript."""
        if transcript := raw.get("transcript_path"):
            return bool(re.search(r"/rollout-[^/]*\Z", str(transcript)))
        return any(Path(word).name.startswith("codex") for word in processes.command_line(pid)[:1])

    def terminal(self, raw: Json, pid: int, event: Event) -> int | None:
        """One daemon runs the hooks of every terminal, and an editor's threads have none."""
        # A terminal outlasts its threads.
        if event.kind is Kind.END or socket_file(self.name, event.session).exists():
            return None
        if "terminal_pid" in raw:
            return cast("int | None", raw["terminal_pid"])
        if card := card_with(self.name, event.session):
            return card.host.terminal
        if not _is_daemon(pid):
            return None if "app-server" in processes.command_line(pid) else pid
        # One with no record, as of /side, runs beside the terminal's own.
        if not event.transcript:
            return None
        from chatd.agents.clients import codex_daemon

        with suppress(OSError), codex_daemon.connected() as daemon:
            return daemon.terminal_of(event.session)
        return None

    def variables(self, host: Host, event: Event) -> Mapping[str, str]:
        return super().variables(host, event) if _is_daemon(host.pid) else os.environ

    def is_headless(self, raw: Json, pid: int) -> bool:
        return not HEADLESS_COMMANDS.isdisjoint(processes.words(pid, OPTIONS_WITH_NAMES))

    def alarm(self, pid: int) -> Alarm:
        if not _is_daemon(pid):
            return _queue
        from chatd.agents.clients import codex_daemon

        codex_daemon.find_in_advance()
        return codex_daemon.wake

    def _trouble_with_one_hook(self, config: Json) -> str | None:
        from chatd.agents.install import edits, switches

        file = self._folder() / "hooks.json"
        for event, index, group, number, hook in hooks_in(switches.read(file)):
            if not (isinstance(hook, dict) and edits.is_ours(hook)):
                continue
            keys = (_trust_key(path, event, index, number) for path in _spellings_of(file))
            states = [follow(config, ("hooks", "state", key)) for key in keys]
            if any(follow(state, ["enabled"]) is False for state in states):
                return f"chatd's {event} hook is disabled. Start codex, and enable it in /hooks."
            # Trust holds only for the hook as it was then.
            filled = dict(sorted((hook | {"async": False}).items()))
            matcher = {"matcher": group["matcher"]} if "matcher" in group else {}
            digest = switches.digest({"event_name": _label(event), "hooks": [filled], **matcher})
            if f"sha256:{digest}" not in [follow(state, ["trusted_hash"]) for state in states]:
                return f"it has not been told to trust chatd's {event} hook. Start codex to do so."
        return None

    def _folder(self) -> Path:
        return settings_folder(self.profile_variable, ".codex")


def _is_daemon(pid: int) -> bool:
    return {"app-server", "unix://"} <= set(processes.command_line(pid))


def _queue(thread: str, text: str) -> None:
    import subprocess

    command = ["codex", "queue", "--thread", thread, "--message", text]
    try:
        subprocess.run(command, timeout=QUEUE_SECONDS, check=True)
    except subprocess.SubprocessError as failure:
        raise OSError("codex queue has failed") from failure


def _move_trust(config: "Document", hooks: "Document") -> None:
    if not isinstance(trust := follow(config.content, ("hooks", "state")), dict) or not trust:
        return
    for file in _spellings_of(hooks.file):
        before = dict(_by_position(file, hooks.original))
        held = [(hook, trust.pop(key)) for key, hook in before.items() if key in trust]
        for key, hook in _by_position(file, hooks.content):
            if found := next((entry for entry in held if entry[0] == hook), None):
                held.remove(found)
                trust[key] = found[1]
    if config.content["hooks"] == {"state": {}}:
        del config.content["hooks"]


def _spellings_of(file: Path) -> set[Path]:
    return {file, file.parent.resolve() / file.name}


def _label(event: str) -> str:
    return re.sub(r"\B(?=[A-Z])", "_", event).lower()


def _trust_key(file: Path, event: str, index: int, number: int) -> str:
    return f"{file}:{_label(event)}:{index}:{number}"


def _by_position(file: Path, content: Json) -> Iterator[tuple[str, object]]:
    """Each hook under the key of its trust, with all that tells it from another."""
    for event, index, group, number, hook in hooks_in(content):
        yield _trust_key(file, event, index, number), (event, group.get("matcher"), hook)


CLIENT = Codex()
