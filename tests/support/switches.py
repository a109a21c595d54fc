"""The switches that turn a client's hooks off, for the doctor's tests and the real clients'."""

import hashlib
import json
import re
from typing import NamedTuple

from chatd.agents.install.documents import Document
from chatd.agents.install.settings import hooks_in

OFF, ON = {"disableAllHooks": True}, {"disableAllHooks": False}
CODEX_OFF, CODEX_ON = ({"features": {"hooks": on}} for on in (False, True))
GEMINI_OFF, GEMINI_ON = ({"hooksConfig": {"enabled": on}} for on in (False, True))
ONLY_MANAGED = {"allowManagedHooksOnly": True}
CLAUDE, CODEX, GEMINI = ".claude/settings.json", ".codex/config.toml", ".gemini/settings.json"
CLAUDE_LOCAL, COPILOT = ".claude/settings.local.json", ".github/copilot/settings.json"
START = "HOME/.codex/hooks.json:session_start:0:0"
PROMPT = "HOME/.codex/hooks.json:user_prompt_submit:0:0"
# What Copilot CLI calls chatd's hooks on sessionStart and userPromptSubmitted.
COPILOT_KEYS = [
    "e2e80ea5132d1731a0b04945fa5d127dc95acfacd4cff16353893e209fccfeff",
    "3365360b95cbba57b041e6a79ee28052e0a7463ff88dc188ee5a64adf9da60b2",
]


class Case(NamedTuple):
    """`shop` is a repository in the home folder, and `managed` stands for the machine's folder."""

    client: str
    # What the doctor must say, or None where the hooks run.
    cause: str | None
    files: dict | None = None
    variables: dict | None = None
    folder: str = "shop"

    def set_up(self, home):
        (home / "shop/src").mkdir(parents=True, exist_ok=True)
        if self.client == "codex":
            _trust_hooks(home)
        for path, content in (self.files or {}).items():
            merge(home / path, json.loads(json.dumps(content).replace("HOME", str(home))))


def merge(file, content):
    def into(old, new):
        for key, value in new.items():
            old[key] = into(old.get(key, {}), value) if isinstance(value, dict) else value
        return old

    into((document := Document(file)).content, content)
    document.save()


def _trust_hooks(home):
    """As Codex does when its user trusts them."""
    file, state = home / ".codex/hooks.json", {}
    for event, _, group, _, hook in hooks_in(Document(file).content):
        label = re.sub(r"\B(?=[A-Z])", "_", event).lower()
        trusted = {"event_name": label, **group, "hooks": [hook | {"async": False}]}
        digest = hashlib.sha256(json.dumps(trusted, sort_keys=True, separators=",:").encode())
        state[f"{file}:{label}:0:0"] = {"trusted_hash": f"sha256:{digest.hexdigest()}"}
    merge(home / CODEX, {"hooks": {"state": state}})


def _states(**state):
    return {CODEX: {"hooks": {"state": {START: state, PROMPT: state}}}}


def _shop_is(level):
    return {CODEX: {"projects": {"HOME/shop": {"trust_level": level}}}}


CASES = {
    "claude": Case("claude", None),
    "claude user": Case("claude", f"disableAllHooks in HOME/{CLAUDE}", {CLAUDE: OFF}),
    "claude project": Case("claude", f"HOME/shop/{CLAUDE}", {f"shop/{CLAUDE}": OFF}),
    "claude project above": Case("claude", None, {f"shop/{CLAUDE}": OFF}, folder="shop/src"),
    "claude local above": Case(
        "claude", CLAUDE_LOCAL, {f"shop/{CLAUDE_LOCAL}": OFF}, folder="shop/src"
    ),
    "claude local wins": Case("claude", None, {f"shop/{CLAUDE}": OFF, f"shop/{CLAUDE_LOCAL}": ON}),
    "claude user wins": Case("claude", f"HOME/{CLAUDE}", {CLAUDE: OFF, f"shop/{CLAUDE}": ON}),
    "claude variable": Case("claude", "CLAUDE_CODE_SAFE_MODE", {}, {"CLAUDE_CODE_SAFE_MODE": "1"}),
    "claude env": Case(
        "claude", "env.CLAUDE_CODE_SIMPLE in", {CLAUDE: {"env": {"CLAUDE_CODE_SIMPLE": "1"}}}
    ),
    "claude policy of the user's": Case("claude", None, {CLAUDE: ONLY_MANAGED}),
    "claude managed": Case("claude", "administrator", {"managed/managed-settings.json": OFF}),
    "claude managed wins": Case("claude", None, {"managed/managed-settings.json": ON, CLAUDE: OFF}),
    "claude managed only": Case(
        "claude", "allowManagedHooksOnly", {"managed/managed-settings.d/a.json": ONLY_MANAGED}
    ),
    "claude managed plug-ins only": Case(
        "claude",
        "strictPluginOnlyCustomization",
        {"managed/managed-settings.json": {"strictPluginOnlyCustomization": ["hooks"]}},
    ),
    "codex": Case("codex", None),
    "codex user": Case("codex", f"features.hooks in HOME/{CODEX}", {CODEX: CODEX_OFF}),
    "codex old name": Case("codex", "codex_hooks", {CODEX: {"features": {"codex_hooks": False}}}),
    "codex project": Case(
        "codex",
        f"HOME/shop/{CODEX}",
        _shop_is("trusted") | {f"shop/{CODEX}": CODEX_OFF},
        folder="shop/src",
    ),
    "codex untrusted project": Case(
        "codex", None, _shop_is("untrusted") | {f"shop/{CODEX}": CODEX_OFF}
    ),
    "codex one by one": Case("codex", "SessionStart hook is disabled", _states(enabled=False)),
    "codex changed": Case("codex", "trust chatd's SessionStart", _states(trusted_hash="sha256:0")),
    "codex managed default": Case("codex", "managed/config", {"managed/config.toml": CODEX_OFF}),
    "codex managed default loses": Case(
        "codex", None, {"managed/config.toml": CODEX_OFF, CODEX: CODEX_ON}
    ),
    "codex managed": Case("codex", "administrator", {"managed/managed_config.toml": CODEX_OFF}),
    "codex managed rule": Case("codex", "requirements", {"managed/requirements.toml": CODEX_OFF}),
    "codex managed only": Case(
        "codex",
        "allow_managed_hooks_only",
        {"managed/requirements.toml": {"allow_managed_hooks_only": True}},
    ),
    "gemini": Case("gemini", None),
    "gemini user": Case("gemini", f"hooksConfig.enabled in HOME/{GEMINI}", {GEMINI: GEMINI_OFF}),
    "gemini project": Case("gemini", f"HOME/shop/{GEMINI}", {f"shop/{GEMINI}": GEMINI_OFF}),
    "gemini project wins": Case("gemini", None, {GEMINI: GEMINI_OFF, f"shop/{GEMINI}": GEMINI_ON}),
    "gemini one by one": Case(
        "gemini",
        f"hooksConfig.disabled in HOME/{GEMINI}",
        {
            GEMINI: {"hooksConfig": {"disabled": ["chatd"]}},
            f"shop/{GEMINI}": {"hooksConfig": {"disabled": ["other"]}},
        },
    ),
    "gemini untrusted": Case(
        "gemini",
        "does not trust HOME/shop/src",
        {".gemini/trustedFolders.json": {"HOME": "TRUST_FOLDER", "HOME/shop": "DO_NOT_TRUST"}},
        {"GEMINI_CLI_TRUST_WORKSPACE": ""},
        "shop/src",
    ),
    "gemini trusted below": Case(
        "gemini",
        None,
        {".gemini/trustedFolders.json": {"HOME": "DO_NOT_TRUST", "HOME/shop/src": "TRUST_PARENT"}},
        {"GEMINI_CLI_TRUST_WORKSPACE": ""},
    ),
    "gemini variable": Case(
        "gemini", "GEMINI_RESTRICTED_MODE", {}, {"GEMINI_RESTRICTED_MODE": "true"}
    ),
    "gemini managed": Case("gemini", "administrator", {"managed/settings.json": GEMINI_OFF}),
    "gemini managed default": Case(
        "gemini", "system-defaults.json", {"managed/system-defaults.json": GEMINI_OFF}
    ),
    "copilot": Case("copilot", None),
    "copilot user, which spares the folder of hooks": Case(
        "copilot", None, {".copilot/settings.json": OFF}
    ),
    "copilot project": Case("copilot", COPILOT, {f"shop/{COPILOT}": OFF}, folder="shop/src"),
    "copilot by Claude's file": Case("copilot", CLAUDE_LOCAL, {f"shop/{CLAUDE_LOCAL}": OFF}),
    "copilot's own file wins": Case(
        "copilot", None, {f"shop/{CLAUDE}": OFF, f"shop/{COPILOT}": ON}
    ),
    "copilot one by one": Case(
        "copilot",
        "sessionStart hook is disabled",
        {".copilot/settings.json": {"disabledHooks": COPILOT_KEYS}},
    ),
    "copilot managed only": Case(
        "copilot", "allowManagedHooksOnly", {"managed/managed-settings.json": ONLY_MANAGED}
    ),
    "opencode": Case("opencode", None),
    "opencode variable": Case("opencode", "OPENCODE_PURE", {}, {"OPENCODE_PURE": "1"}),
}
