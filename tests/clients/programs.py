"""How to run each client against the scripted model, with no account and no telemetry."""

import json
import os

import pytest

from tests.support.processes import free_port

SUBTASK = "Do a part of the work."
GUARDED = "sleep 2; touch made"
QUESTION = {
    "header": "Colour",
    "question": "Which colour?",
    "options": [{"label": name, "description": name} for name in ("Red", "Blue")],
}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))


class Program:
    clear = "/clear"
    resume = ("--continue",)
    escapes = 1
    # What it shows once it takes Esc.
    busy = ""
    works_beside_subagent = False
    interrupted = "(?i)interrupted|cancell?ed|aborted"

    # The tool that writes a file, and its arguments for the path and the text.
    writer = "write_file", "file_path", "content"

    @classmethod
    def writing(cls, file):
        tool, path, text = cls.writer
        return tool, {path: str(file), text: "New.\n"}

    @classmethod
    def running(cls, command):
        tool, arguments = cls.needs_permission
        return tool, arguments | {"cmd" if "cmd" in arguments else "command": command}

    @staticmethod
    def finish_subagent(request):
        request.say()


class Claude(Program):
    name, title = "claude", "Claude Code"
    writer = "Write", "file_path", "content"
    subagent = "Agent", {"description": "Help", "prompt": SUBTASK}
    works_beside_subagent = True
    terminal = ("claude", "--permission-mode", "default")
    headless = ("claude", "--permission-mode", "default", "-p")
    ready = "for shortcuts|shift\\+tab"
    tool = "mcp__chatd__{}"
    needs_permission = "Bash", {"command": GUARDED}
    question = "AskUserQuestion", {"questions": [QUESTION | {"multiSelect": False}]}

    @staticmethod
    def prepare(home, folders, model_url):
        projects = {str(folder): {"hasTrustDialogAccepted": True} for folder in folders}
        write(home / ".claude.json", {"hasCompletedOnboarding": True, "projects": projects})

    @staticmethod
    def variables(model_url):
        off = (
            "DISABLE_TELEMETRY",
            "DISABLE_ERROR_REPORTING",
            "DISABLE_AUTOUPDATER",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
            "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
        )
        model = {"ANTHROPIC_BASE_URL": model_url, "ANTHROPIC_AUTH_TOKEN": "dummy"}
        return model | dict.fromkeys(off, "1")

    @staticmethod
    def ordinary_call(file):
        return "Read", {"file_path": str(file)}


class Codex(Program):
    name, title = "codex", "Codex"
    subagent = "multi_agent_v1.spawn_agent", {"message": SUBTASK}
    works_beside_subagent = True
    terminal = ("codex",)
    headless = ("codex", "exec", "--skip-git-repo-check")
    resume = ("resume", "--last")
    ready = "scripted.* · "
    tool = "mcp__chatd.{}"
    needs_permission = (
        "exec_command",
        {"cmd": GUARDED, "sandbox_permissions": "require_escalated", "justification": "May I?"},
    )
    question = "request_user_input", {"questions": [QUESTION | {"id": "colour"}]}

    @staticmethod
    def prepare(home, folders, model_url):
        trusted = "".join(
            f'\n[projects.{json.dumps(str(folder))}]\ntrust_level = "trusted"\n'
            for folder in folders
        )
        write(
            home / ".codex/config.toml",
            'model = "scripted"\nmodel_provider = "scripted"\n'
            # On a busy machine, the bridge may need more than the second that Codex gives it.
            "mcp_optional_startup_grace_ms = 30000\n"
            "check_for_update_on_startup = false\n\n[analytics]\nenabled = false\n\n"
            f'[model_providers.scripted]\nname = "scripted"\nbase_url = "{model_url}/v1"\n'
            f'wire_api = "responses"\n{trusted}',
        )
        updater = {"updater": {"autoUpdateEnabled": False}}
        write(home / ".codex/app-server-daemon/settings.json", updater)

    @staticmethod
    def variables(model_url):
        return {}

    @staticmethod
    def ordinary_call(file):
        return "exec_command", {"cmd": f"cat {file.name}"}

    @classmethod
    def writing(cls, file):
        patch = f"*** Begin Patch\n*** Add File: {file.name}\n+New.\n*** End Patch\n"
        return "exec_command", {"cmd": f"apply_patch <<'END'\n{patch}END"}


class Gemini(Program):
    name, title = "gemini", "Gemini CLI"
    subagent = "invoke_agent", {"agent_name": "generalist", "prompt": SUBTASK}
    terminal = ("gemini",)
    headless = ("gemini", "-p")
    resume = ("--resume", "latest")
    ready = "Type your message"
    tool = "mcp_chatd_{}"
    needs_permission = "run_shell_command", {"command": GUARDED}
    question = "ask_user", {"questions": [QUESTION | {"type": "choice"}]}

    @staticmethod
    def prepare(home, folders, model_url):
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "model": {"name": "scripted"},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        }
        write(home / ".gemini/settings.json", settings)

    @staticmethod
    def variables(model_url):
        return {
            "GOOGLE_GEMINI_BASE_URL": model_url,
            "GEMINI_API_KEY": "dummy",
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
        }

    @staticmethod
    def ordinary_call(file):
        return "read_file", {"file_path": str(file)}

    @staticmethod
    def finish_subagent(request):
        request.call("complete_task", result={"response": "Done."})


class OpenCode(Program):
    name, title = "opencode", "OpenCode"
    writer = "write", "filePath", "content"
    subagent = "task", {"description": "Help", "prompt": SUBTASK, "subagent_type": "general"}
    clear, escapes = "/new", 2
    terminal = ("opencode",)
    headless = ("opencode", "run")
    ready = "commands"
    tool = "chatd_{}"
    needs_permission = "bash", {"command": GUARDED, "description": "Make it"}
    question = "question", {"questions": [QUESTION]}

    @staticmethod
    def prepare(home, folders, model_url):
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{model_url}/v1"},
            "models": {"scripted": {}},
        }
        settings = {"model": "scripted/scripted", "provider": {"scripted": provider}}
        # Stricter than its default, so that only an approval lets chatd's tools run.
        settings["permission"] = {"*": "ask", "read": "allow", "task": "allow", "question": "allow"}
        write(home / ".config/opencode/opencode.json", settings)

    @staticmethod
    def variables(model_url):
        off = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "SHARE")
        return {"npm_config_offline": "true"} | {f"OPENCODE_DISABLE_{name}": "1" for name in off}

    @staticmethod
    def ordinary_call(file):
        return "read", {"filePath": str(file)}


class OpenCode2(OpenCode):
    ready, busy = "· scripted", "esc interrupt"
    writer = "write", "path", "content"
    subagent = "subagent", {"description": "Help", "prompt": SUBTASK, "agent": "general"}
    needs_permission = "shell", {"command": GUARDED}

    @staticmethod
    def variables(model_url):
        path = f"{os.environ['OPENCODE2_PATH']}:{os.environ['CLIENTS_PATH']}"
        return OpenCode.variables(model_url) | {"PATH": path}

    @staticmethod
    def prepare(home, folders, model_url):
        OpenCode.prepare(home, folders, model_url)
        # Otherwise all homes' servers would want the same port.
        write(home / ".config/opencode/service.json", {"port": free_port()})

    @staticmethod
    def ordinary_call(file):
        return "read", {"path": str(file)}


class Copilot(Program):
    name, title = "copilot", "Copilot CLI"
    writer = "create", "path", "file_text"
    escapes = 2
    subagent = (
        "task",
        {
            "agent_type": "general-purpose",
            "name": "helper",
            "description": "Help",
            "prompt": SUBTASK,
        },
    )
    terminal = ("copilot",)
    headless = ("copilot", "-p")
    ready = "commands"
    tool = "chatd-{}"
    needs_permission = "bash", {"command": GUARDED, "description": "Make it"}
    question = (
        "ask_user",
        {
            "message": QUESTION["question"],
            "requestedSchema": {
                "properties": {"colour": {"type": "string", "enum": ["Red", "Blue"]}}
            },
        },
    )

    @staticmethod
    def prepare(home, folders, model_url):
        write(home / ".copilot/config.json", {"trustedFolders": list(map(str, folders))})
        write(home / ".copilot/settings.json", {"enabledFeatureFlags": {"EXTENSIONS": True}})

    @staticmethod
    def variables(model_url):
        return {
            "COPILOT_OFFLINE": "true",
            "COPILOT_PROVIDER_BASE_URL": f"{model_url}/v1",
            "COPILOT_MODEL": "gpt-4.1",
            "COPILOT_AUTO_UPDATE": "false",
        }

    @staticmethod
    def ordinary_call(file):
        return "view", {"path": str(file)}


class Pi(Program):
    """It has no subagents, and only an extension opens a dialog."""

    name, title = "pi", "Pi"
    writer = "write", "path", "content"
    clear = "/new"
    terminal = ("pi",)
    headless = ("pi", "-p")
    ready = "scripted"
    tool = "mcp__chatd__{}"
    subagent = question = None
    needs_permission = "bash", {"command": GUARDED}

    @staticmethod
    def prepare(home, folders, model_url):
        provider = {"baseUrl": f"{model_url}/v1", "api": "openai-completions", "apiKey": "dummy"}
        providers = {"scripted": provider | {"models": [{"id": "scripted"}]}}
        write(home / ".pi/agent/models.json", {"providers": providers})
        write(
            home / ".pi/agent/extensions/guard.js",
            """export default (pi) => pi.on("tool_call", async ({ toolName }, { ui }) => ({
              block: toolName === "bash" && !(await ui.confirm("Allow once?", "It is a command.")),
            }));""",
        )

    @staticmethod
    def variables(model_url):
        return {"PI_OFFLINE": "1"}

    @staticmethod
    def ordinary_call(file):
        return "read", {"path": str(file)}


class Qwen(Program):
    name, title = "qwen", "Qwen Code"
    subagent = "agent", {"description": "Help", "prompt": SUBTASK, "run_in_background": False}
    terminal = ("qwen", "--approval-mode", "default")
    headless = ("qwen", "-p")
    ready = "Type your message"
    # It gives the prompt back, if the model had yet to answer.
    interrupted = r"(?s)\A(?!.*esc to cancel)"
    tool = "mcp__chatd__{}"
    needs_permission = "run_shell_command", {"command": "touch made"}
    question = "ask_user_question", {"questions": [QUESTION | {"multiSelect": False}]}

    @staticmethod
    def prepare(home, folders, model_url):
        settings = {
            "security": {"auth": {"selectedType": "openai"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False},
            "permissions": {"allow": ["agent"]},
            # These ask the model too.
            "memory": {"enableManagedAutoMemory": False, "enableManagedAutoDream": False},
            "ui": {"enableFollowupSuggestions": False},
            # Otherwise it adds this itself.
            "$version": 4,
        }
        write(home / ".qwen/settings.json", settings)

    @staticmethod
    def variables(model_url):
        return {
            "OPENAI_BASE_URL": f"{model_url}/v1",
            "OPENAI_API_KEY": "dummy",
            "OPENAI_MODEL": "scripted",
        }

    @staticmethod
    def ordinary_call(file):
        return "read_file", {"file_path": str(file)}


PROGRAMS = (Claude, Codex, Gemini, OpenCode, OpenCode2, Copilot, Pi, Qwen)
WAKEABLE = tuple(program for program in PROGRAMS if program is not Gemini)
DELEGATING = tuple(program for program in PROGRAMS if program.subagent)


def each(programs):
    return pytest.mark.parametrize("program", programs, ids=lambda each: each.__name__.lower())
