"""How to start each real client against a proxy, and how to ask it to read a file."""

import json
import os
import subprocess
from pathlib import Path

FRAMEWORKS = Path(__file__).with_name("frameworks.py")
KEY = "dummy"


class Client:
    """Runs with an empty environment and a fresh home. `folder` holds the installed clients.

    An agent that is given a `window` compacts by itself as it nears that many tokens. One that is given
    `mcp`, a command, starts it as an MCP server.
    """

    def __init__(self, folder, home, url, model, window=None, mcp=None):
        self.folder, self.home, self.url, self.model, self.window = folder, home, url, model, window
        self.mcp = mcp and [*map(str, mcp), "--key-env", self.key_variable]
        self.project = home / "project"
        self.project.mkdir(parents=True)

    def work_on(self, first, *later):
        self.run(*self.command(first, resume=False))
        for task in later:
            self.run(*self.command(task, resume=True))

    def calling(self, tool, arguments, request):
        return tool, arguments

    def run(self, *command):
        path = os.pathsep.join([str(self.folder / "node_modules" / ".bin"), os.environ["PATH"]])
        done = subprocess.run(
            command,
            cwd=self.project,
            env={"PATH": path, "HOME": str(self.home)} | self.variables(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]


class Codex(Client):
    key_variable = "OPENAI_API_KEY"

    def variables(self):
        return {"OPENAI_API_KEY": KEY}

    def provider(self):
        return {
            "model_provider": "prefixd",
            "model_providers.prefixd.name": "prefixd",
            "model_providers.prefixd.base_url": f"{self.url}/v1",
            "model_providers.prefixd.env_key": "OPENAI_API_KEY",
            "model_providers.prefixd.wire_api": "responses",
        }

    def command(self, task, resume):
        unwanted = "api_key_model_discovery daemon_auto_start daemon_updates plugins remote_plugin apps"
        settings = {
            "model": self.model,
            **self.provider(),
            "sandbox_mode": "read-only",
            "check_for_update_on_startup": False,
            "analytics.enabled": False,
            "feedback.enabled": False,
            "otel.exporter": "none",
            "otel.metrics_exporter": "none",
            **{f"features.{name}": False for name in unwanted.split()},
        } | ({"model_context_window": self.window} if self.window else {})
        if self.mcp:
            server = {"command": self.mcp[0], "args": self.mcp[1:], "env_vars": [self.key_variable]}
            server |= {"required": True, "startup_timeout_sec": 120, "omit_tools_from": ["deferred"]}
            settings |= {f"mcp_servers.prefixd.{name}": value for name, value in server.items()}
        flags = [f"--config={name}={json.dumps(value)}" for name, value in settings.items()]
        return ["codex", *flags, "exec", *["resume", "--last"] * resume, "--skip-git-repo-check", task]

    def reading(self, path, request):
        arguments = {"cmd": f"cat {path}", "login": False}
        if "tools" in request.body:
            return "exec_command", arguments
        return "exec", f"text((await tools.exec_command({json.dumps(arguments)})).output)"

    def calling(self, tool, arguments, request):
        return "exec", f"text(await tools.{tool}({json.dumps(arguments)}))"


class CodexBuiltIn(Codex):
    """Its own OpenAI provider, which tries a WebSocket first and stamps each item with metadata."""

    def variables(self):
        return {"CODEX_API_KEY": KEY}

    def provider(self):
        return {"openai_base_url": f"{self.url}/v1"}


class ClaudeCode(Client):
    key_variable = "ANTHROPIC_API_KEY"

    def work_on(self, *tasks):
        if self.mcp:
            self.run("claude", "mcp", "add", "prefixd", "--", *self.mcp)
        super().work_on(*tasks)

    def variables(self):
        off = ("TELEMETRY", "ERROR_REPORTING", "AUTOUPDATER")
        return {
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "MCP_TIMEOUT": "120000",  # a busy machine takes longer than the default to start the server
            **{f"DISABLE_{name}": "1" for name in off},
        }

    def command(self, task, resume):
        flags = [
            f"--model={self.model}",
            "--allowedTools=Read,Agent,mcp__prefixd",
            f"--autocompact={self.window or 'auto'}",
        ]
        return ["claude", *flags, *["--continue"] * resume, "-p", task]

    def reading(self, path, request):
        return "Read", {"file_path": str(path)}

    def delegating(self, task):
        return "Agent", {"description": "Read notes", "prompt": task, "run_in_background": False}


class Opencode(Client):
    key_variable = "OPENAI_API_KEY"

    def variables(self):
        options = {"options": {"baseURL": f"{self.url}/v1", "apiKey": KEY}}
        model = {"limit": {"context": self.window, "output": 8000}} if self.window else {}
        compatible = {"npm": "@ai-sdk/openai-compatible", "models": {"gpt-5.5": model}}
        providers = {"anthropic": options, "openai": options, "prefixd": options | compatible}
        config = {"share": "disabled", "enabled_providers": list(providers), "provider": providers}
        if self.mcp:
            config["mcp"] = {"prefixd": {"type": "local", "command": self.mcp}}
        off = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
        return {
            "OPENCODE_CONFIG_CONTENT": json.dumps(config),
            self.key_variable: KEY,
            "npm_config_offline": "true",
            **{f"OPENCODE_DISABLE_{name}": "1" for name in off},
        }

    def command(self, task, resume):
        return ["opencode", "run", f"--model={self.model}", *["--continue"] * resume, task]

    def reading(self, path, request):
        return "read", {"filePath": str(path)}

    def delegating(self, task):
        return "task", {"description": "Read notes", "prompt": task, "subagent_type": "general"}


class Framework(Client):
    """`model` names a function of frameworks.py, then that framework's model."""

    def variables(self):
        return {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_BASE": f"{self.url}/v1",
            "OPENAI_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": KEY,
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
            "LANGSMITH_TRACING": "false",
        }

    def work_on(self, *tasks):
        self.run(self.folder / "py" / "bin" / "python", FRAMEWORKS, *self.model.split(), *tasks)

    def reading(self, path, request):
        return "read_file", {"path": str(path)}
