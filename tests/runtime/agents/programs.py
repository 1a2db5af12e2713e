"""The real agent CLIs: their packages, how each is pointed at the stand-in, and how it is made to edit."""

import json
import os
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass

from tests.kit import write
from tests.runtime.agents.offline import PROJECT

INSTALLS = PROJECT / "build/agents"
KEY = "dummy-key"
CLOSING = "SUMMARY: the scripted edit"
GEMINI_SETTINGS = {
    ".gemini/settings.json": json.dumps(
        {"security": {"auth": {"selectedType": "gemini-api-key"}}, "general": {"maxAttempts": 1}}
    )
}


def _claude(home, origin):
    return {
        "ANTHROPIC_BASE_URL": origin,
        "ANTHROPIC_API_KEY": KEY,
        "ANTHROPIC_MODEL": "claude-sonnet-4-5",
        "CLAUDE_CODE_MAX_RETRIES": "0",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }


def _codex(home, origin):
    config = f"""model = "scripted"
model_provider = "stand-in"
[model_providers.stand-in]
name = "stand-in"
base_url = "{origin}/v1"
env_key = "OPENAI_API_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
[features]
plugins = false
"""
    write(os.environ.get("CODEX_HOME", home / ".codex"), {"config.toml": config})
    return {"OPENAI_API_KEY": KEY}


def _gemini(home, origin):
    write(os.environ.get("GEMINI_CLI_HOME", home), GEMINI_SETTINGS)
    return {
        "GOOGLE_GEMINI_BASE_URL": origin,
        "GEMINI_API_KEY": KEY,
        "GEMINI_MODEL": "gemini-2.5-pro",
    }


def _opencode(home, origin):
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{origin}/v1", "apiKey": KEY},
        "models": {"m": {"cost": {"input": 1, "output": 10}}},
    }
    write(home, {"opencode.json": json.dumps({"model": "stand-in/m", "provider": {"stand-in": provider}})})
    return {"OPENCODE_CONFIG": str(home / "opencode.json"), "OPENCODE_DISABLE_MODELS_FETCH": "1"}


def _aider(home, origin):
    return {
        "OPENAI_API_BASE": f"{origin}/v1",
        "OPENAI_API_KEY": KEY,
        "AIDER_MODEL": "openai/gpt-4o",
        "AIDER_EDIT_FORMAT": "whole",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    }


def _by_tools(read, write, key):
    """Some refuse to write a file that they have not read."""
    return lambda files: [
        [(read, {key: path}) for path in files],
        [(write, {key: path, "content": text}) for path, text in files.items()],
        CLOSING,
    ]


def _by_shell(files):
    commands = (f"printf %s {shlex.quote(text)} > {shlex.quote(path)}" for path, text in files.items())
    return [[("exec_command", {"cmd": command}) for command in commands], CLOSING]


def _by_listing(files):
    """Aider asks again once it has added the files that a reply names."""
    return ["".join(f"{path}\n```\n{text}```\n\n" for path, text in files.items()) + CLOSING] * 2


def _openai(status, code, message):
    return status, {"error": {"type": code, "code": code, "message": message}}, {"retry-after-ms": "1"}


def _anthropic(status, kind, message):
    return status, {"type": "error", "error": {"type": kind, "message": message}}


def _google(status, name, message, *details):
    return status, {"error": {"code": status, "status": name, "message": message, "details": details}}


_DAILY = {
    "@type": "type.googleapis.com/google.rpc.QuotaFailure",
    "violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}],
}
# Where a CLI passes the provider's words on, they say nothing of an outage, so the status has to.
OPENAI = {
    "outage": _openai(500, "server_error", "Something broke."),
    "capacity": _openai(503, "server_is_overloaded", "Not now."),
    "quota": _openai(429, "insufficient_quota", "No more today."),
    "bad_key": _openai(401, "invalid_api_key", "That API key is unknown."),
    "bad_request": _openai(400, "invalid_request_error", "That makes no sense."),
}
ANTHROPIC = {
    "outage": _anthropic(500, "api_error", "Something broke."),
    "capacity": _anthropic(529, "overloaded_error", "Not now."),
    "quota": _anthropic(400, "invalid_request_error", "Your credit balance is too low."),
    "bad_key": _anthropic(401, "authentication_error", "That API key is unknown."),
    "bad_request": _anthropic(400, "invalid_request_error", "That makes no sense."),
}
GOOGLE = {
    "outage": _google(500, "INTERNAL", "Something broke."),
    "capacity": _google(503, "UNAVAILABLE", "Not now."),
    "quota": _google(429, "RESOURCE_EXHAUSTED", "No more today.", _DAILY),
    "bad_key": _google(400, "INVALID_ARGUMENT", "API key not valid."),
    "bad_request": _google(400, "INVALID_ARGUMENT", "That makes no sense."),
}


@dataclass(frozen=True)
class Program:
    command: str
    package: str
    version: str
    point: Callable  # (home, the stand-in's origin) -> the variables that it needs
    replies: Callable  # {path: text} -> what the model says, in turn, to have them written
    errors: dict

    @property
    def folder(self):
        return INSTALLS / f"{self.command}-{self.version}"

    def environment(self, home, origin):
        programs = self.folder / ("bin" if self.command == "aider" else "node_modules/.bin")
        return {"HOME": str(home), "PATH": f"{os.environ['PATH']}:{programs}", **self.point(home, origin)}

    def script(self, *edits):
        """A `reply` for the stand-in, which makes one edit in each of the agent's turns, and then none."""
        edits, replies = list(edits), []

        def reply(request):
            if not request.get("tools") and self.command != "aider":
                return "A title"
            if not re.search(r'"call_\d+"|"functionResponse"|I added these files', json.dumps(request)):
                replies[:] = self.replies(edits.pop(0)) if edits else []
            return replies.pop(0) if replies else "I have nothing to change."

        return reply


_CLAUDE_TOOLS = _by_tools("Read", "Write", "file_path")
_GEMINI_TOOLS = _by_tools("read_file", "write_file", "file_path")
PROGRAMS = {
    "claude": Program("claude", "@anthropic-ai/claude-code", "2.1.358", _claude, _CLAUDE_TOOLS, ANTHROPIC),
    "codex": Program("codex", "@openai/codex", "0.177.3", _codex, _by_shell, OPENAI),
    "gemini": Program("gemini", "@google/gemini-cli", "0.72.0", _gemini, _GEMINI_TOOLS, GOOGLE),
    "opencode1": Program(
        "opencode", "opencode-ai", "1.19.5", _opencode, _by_tools("read", "write", "filePath"), OPENAI
    ),
    "opencode2": Program(
        "opencode", "@opencode/cli", "2.2.5", _opencode, _by_tools("read", "write", "path"), OPENAI
    ),
    "aider": Program("aider", "aider-chat", "0.86.2", _aider, _by_listing, OPENAI),
}
