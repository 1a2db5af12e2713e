"""The agent CLIs that hillgraph knows: which flags they need, and how they report usage and failure."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from hillgraph.runtime.processes import Finished


@dataclass
class Report:
    text: str
    error: str = ""  # what the CLI itself called a failure; never its tools' output
    input_tokens: int = 0
    output_tokens: int = 0
    dollars: float | None = None


@dataclass(frozen=True)
class Preset:
    flags: Sequence[str]  # "--flag|--alias value", added unless the user gave one of the spellings
    read: Callable[[Finished], Report]
    writable: Sequence[str]
    editing: Sequence[str] = ()  # flags that a reviewer does not get
    subcommand: str = ""
    prompt: str = ""  # how the prompt is passed, if not on standard input
    reports_dollars: bool = False


def _events(text: str) -> list[dict[str, Any]]:
    events = []
    for line in text.split("\n"):
        with suppress(ValueError, RecursionError):
            events.append(json.loads(line))
    return [event for event in events if isinstance(event, dict)]


def _claude(done: Finished) -> Report:
    report, limited = Report(done.stdout), False
    for event in _events(done.stdout):
        if event.get("type") == "rate_limit_event":  # also sent as a mere warning
            limited = event.get("rate_limit_info", {}).get("status") == "rejected"
        elif event.get("type") == "result":
            usage, text = event.get("usage", {}), event.get("result") or ""
            tokens = sum(count for name, count in usage.items() if name.endswith("input_tokens"))
            error = (text or event.get("subtype", "failed")) if event.get("is_error") else ""
            report = Report(text, error, tokens, usage.get("output_tokens", 0), event.get("total_cost_usd"))
    if limited and (report.error or done.exit_code):
        report.error = f"usage limit reached. {report.error}"
    return report


def _codex(done: Finished) -> Report:
    events = _events(done.stdout)
    report = Report("" if events else done.stdout)
    for event in events:
        if event.get("type") == "item.completed" and event["item"].get("type") == "agent_message":
            report.text = event["item"]["text"]
        elif event.get("type") == "turn.completed":
            report.input_tokens += event["usage"].get("input_tokens", 0)
            report.output_tokens += event["usage"].get("output_tokens", 0)
        elif event.get("type") == "turn.failed":
            report.error = event["error"]["message"]
    return report


def _gemini(done: Finished) -> Report:
    stream = done.stdout if done.stdout.strip() else done.stderr
    reply = json.JSONDecoder().raw_decode(stream, stream.index("{"))[0]
    report = Report(reply.get("response") or "", (reply.get("error") or {}).get("message", ""))
    for model in reply.get("stats", {}).get("models", {}).values():
        report.input_tokens += model["tokens"].get("prompt", 0)
        report.output_tokens += model["tokens"].get("candidates", 0) + model["tokens"].get("thoughts", 0)
    if done.exit_code == 41:
        report.error = f"authentication failed. {report.error}"
    return report


def _aider(done: Finished) -> Report:
    def count(text: str) -> int:
        return round(float(text.rstrip("kM").replace(",", "")) * {"k": 1e3, "M": 1e6}.get(text[-1], 1))

    report = Report(re.sub(r"(?m)^(Tokens|Cost): .*\n", "", done.stdout))
    for sent, received in re.findall(
        r"(?m)^Tokens: ([\d.,]+[kM]?) sent.*?([\d.]+[kM]?) received", done.stdout
    ):
        report.input_tokens += count(sent)
        report.output_tokens += count(received)
    if costs := re.findall(r"\$([\d.]*\d)\s+session", done.stdout):
        report.dollars = float(costs[-1])
    # It exits 0 after an API failure. One that it got over is followed by a reply's token count.
    if errors := re.findall(r"(?ms)^(litellm\.\w+.{0,300})", done.stdout.rpartition("\nTokens: ")[2]):
        report.error = " ".join(errors[-1].split())
    return report


def _opencode(done: Finished) -> Report:
    events = _events(done.stdout)
    report = Report("" if events else done.stdout)
    for event in events:
        part = event.get("part", {})
        if event.get("type") == "text":
            report.text = part["text"]
        elif event.get("type") == "step_finish":
            tokens = part["tokens"]
            report.input_tokens += tokens.get("input", 0) + sum(tokens.get("cache", {}).values())
            report.output_tokens += tokens.get("output", 0) + tokens.get("reasoning", 0)
            report.dollars = (report.dollars or 0) + part.get("cost", 0)
        elif event.get("type") == "error":
            report.error = json.dumps(event["error"])
    return report


PRESETS = {
    "claude": Preset(
        ["-p|--print", "--output-format stream-json", "--verbose"],
        _claude,
        ["~/.claude", "~/.claude.json"],
        editing=["--permission-mode|--dangerously-skip-permissions acceptEdits"],
        reports_dollars=True,
    ),
    "codex": Preset(
        ["--json"],
        _codex,
        ["~/.codex"],
        editing=[
            "--sandbox|-s|--full-auto|--yolo|--dangerously-bypass-approvals-and-sandbox workspace-write"
        ],
        subcommand="exec",
        prompt="-",
    ),
    "gemini": Preset(
        ["--skip-trust", "-o|--output-format json"],
        _gemini,
        ["~/.gemini"],
        editing=["--approval-mode|--yolo|-y auto_edit"],
        prompt="-p {prompt}",
    ),
    "aider": Preset(
        [
            *("--yes-always", "--no-auto-commits", "--no-dirty-commits", "--no-gitignore", "--no-pretty"),
            *("--no-check-update", "--no-analytics", "--no-detect-urls", "--no-show-model-warnings"),
        ],
        _aider,
        ["~/.aider"],
        prompt="--message-file {prompt_file}",
        reports_dollars=True,
    ),
    "opencode": Preset(
        ["--standalone", "--format json"],
        _opencode,
        ["~/.local/share/opencode", "~/.local/state/opencode", "~/.config/opencode"],
        subcommand="run",
        prompt="{prompt}",
        reports_dollars=True,
    ),
}
