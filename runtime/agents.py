"""Call an agent command, and tell its work from its provider's outage."""

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from hillgraph.runtime import chat
from hillgraph.runtime.checkout import Checkout
from hillgraph.runtime.errors import CallFailed, InputError, Outage
from hillgraph.runtime.files import clip
from hillgraph.runtime.masking import mask
from hillgraph.runtime.presets import PRESETS, Preset, Report
from hillgraph.runtime.processes import Finished
from hillgraph.runtime.records import Usage
from hillgraph.runtime.settings import Actor
from hillgraph.runtime.shell import Shell, Trust

TIMEOUT = 1800
MAX_ARGUMENT_CHARS = 30_000  # Linux allows an argument 128 kB, and a character takes up to 4 bytes
_BUILTINS = re.compile(r"cd|export|set|exec|eval|if|for|while|case|[.:!]|exit|source|trap|read|umask|ulimit")
_LIMIT = (
    r"(?:usage|rate|weekly|daily|session|spend(?:ing)?|\d+-hour)[ _-]?limit"
    r"(?:ed\b|[ _]?(?:has been |was |is )?(?:reached|exceeded|hit|error))"
    r"|(?:hit|reached|exceeded) (?:your|the) [\w -]{0,30}(?:limit|quota)"
    r"|quota (?:exceeded|exhausted)|resource[ _]exhausted|insufficient_quota|too many requests|overloaded"
    r"|credit balance is too low|out of (?:extra usage|credits)|service ?unavailable|internal ?server ?error"
    r"|(?:api ?error|http|status(?: ?code)?|error(?: code)?)\W{0,3}(?:429|5\d\d)\b|api ?connection ?error"
)
# After exit 0 only a line that opens as a provider's message does, not any sentence that mentions a limit.
_LEAD_IN = (
    r"\W*(?:\d{3}\W+|[\w. ]{0,20}error\b.{0,80}?"
    r"|(?:you.ve|you have|you are|your?|claude|ai|api|sorry)\W+){0,4}"
)
_TEST_OUTPUT = re.compile(r"^(FAIL|ERROR \S+::|E  |not ok|\s*[✕✗●])|\b[aA]ssert|\btest_\w|^\S+:\d+:")
_NO_ACCESS = re.compile(r"(?i)authenticat|invalid.{0,12}api.?key|unauthorized|/login|not logged in")


class TimedOut(CallFailed):
    pass


class Exited(CallFailed):
    def __init__(self, message: str, reply: str) -> None:
        super().__init__(message)
        self.reply = reply


def _words(command: str) -> list[str]:
    try:
        words = shlex.split(command)
    except ValueError:
        return []
    while words and re.match(r"\w+=", words[0]):
        words.pop(0)
    return words


def preset_of(actor: Actor) -> Preset | None:
    """A preset applies to a plain call of its program, never to a pipeline or a list."""
    command = (actor.command or "").strip()
    words = _words(command)
    bare = re.sub(r"'[^']*'|\"[^\"]*\"", "", command)
    return PRESETS.get(Path(words[0]).name) if words and not re.search(r"[;&|<>\n#]", bare) else None


def problem(actor: Actor, repo: Path, is_there: Callable[[str], bool]) -> str | None:
    """Each call costs money, so only the executable is looked for. `is_there`: in the edit directory."""
    words = _words(actor.command or "")
    if not words:
        return None if "\n" in actor.label else f"the shell cannot read `{actor.label}`. Check its quotes."
    for word in words[:2]:
        if not os.path.isabs(word) and os.path.isfile(repo / word) and not is_there(os.path.normpath(word)):
            return f"{word} is not committed, and the agent runs in a copy. Commit it, or give its full path."
    program = os.path.expandvars(os.path.expanduser(words[0]))
    path = os.pathsep.join(
        [str(repo / ".venv/bin"), str(repo / "node_modules/.bin"), os.environ.get("PATH", "")]
    )
    if _BUILTINS.fullmatch(program) or re.search(
        r"[($`{;<>|&]", actor.label.partition(words[0])[0] + program
    ):
        return None  # only the shell can tell which program this runs
    found = shutil.which(str(repo / program) if "/" in program else program, path=path)
    return None if found else f"`{program}` is not an executable on PATH. Install it, or give its path."


def command_line(actor: Actor, *, editing: bool) -> str:
    command, preset = (actor.command or "").strip(), preset_of(actor)
    if preset:
        words = _words(command)
        given = {word.partition("=")[0] for word in words}
        added = [preset.subcommand] if preset.subcommand not in given else []
        model = [f"--model|-m {shlex.quote(actor.name)}"] if actor.name else []
        for flag in (*preset.flags, *(preset.editing if editing else ()), *model):
            names, _, value = flag.partition(" ")
            if given.isdisjoint(names.split("|")):
                added += [names.split("|")[0], value]
        if "{prompt" not in command and preset.prompt not in given:
            flag = preset.prompt.partition(" ")[0]
            command = re.sub(rf"\s{re.escape(flag)}(?=\s+-|$)", "", command) if flag else command
            added.append(preset.prompt)
        command = " ".join(filter(None, [command, *added]))
    return command


def _with_variables(command: str) -> str:
    """Put a variable where each placeholder stands, quoted for its place, so the prompt is never code."""
    quote = ""

    def replace(match: re.Match[str]) -> str:
        nonlocal quote
        if match[1]:
            variable = f"${{HILLGRAPH_{match[1].upper()}}}"
            return {"": f'"{variable}"', '"': variable, "'": f"'\"{variable}\"'"}[quote]
        mark = match[0][-1]
        if (len(match[0]) == 1 or quote == "'") and mark in "'\"" and quote in ("", mark):
            quote = "" if quote else mark
        return match[0]

    return re.sub(r"\{(prompt|prompt_file)\}|\\[\\'\"]|['\"]", replace, command)


def _limit_message(done: Finished, reply: str, prompt: str, checkout: Checkout) -> str | None:
    """A provider's refusal among the last lines, unless they only quote the prompt, a file or a test."""
    for stream in (reply, done.stderr):
        for line in [line.strip()[:300] for line in stream.splitlines() if line.strip()][-3:]:
            mention = re.search(_LIMIT, line, re.I)
            if not mention or line in prompt or _TEST_OUTPUT.search(line):
                continue
            opens = re.match(rf"{_LEAD_IN}(?:{_LIMIT})", line, re.I)
            quoted = (line if opens else mention[0]).replace("\0", "")
            if (opens or done.exit_code) and not checkout.git.maybe("grep", "--cached", "-liF", "-e", quoted):
                return line
    return None


def call(
    shell: Shell,
    checkout: Checkout,
    actor: Actor,
    prompt: str,
    role: str,
    changed: Callable[[], bool] | None = None,
    env: Mapping[str, str] | None = None,
) -> str:
    """The agent's own reply. `changed` is given for a mutator, and says whether it edited anything."""
    command, preset = command_line(actor, editing=changed is not None), preset_of(actor)
    timeout = actor.timeout_seconds or TIMEOUT
    with (
        shell.meter.call(role, Usage(calls=1)),
        tempfile.NamedTemporaryFile(dir=shell.scratch(checkout), suffix=".md") as file,
    ):
        file.write(prompt.encode(errors="replace"))
        file.flush()
        env = {**(env or {}), "HILLGRAPH_PROMPT_FILE": file.name}
        if "{prompt}" in command:
            env["HILLGRAPH_PROMPT"] = clip(prompt.replace("\0", ""), MAX_ARGUMENT_CHARS)
        stdin = "" if re.search(r"\{prompt(_file)?\}", command) else prompt
        done = shell.raw(
            _with_variables(command), checkout, stdin, timeout, Trust(preset.writable if preset else (), env)
        )
        report = Report(done.stdout)
        with suppress(ValueError, LookupError, TypeError, AttributeError):  # not the JSON that we know
            report = preset.read(done) if preset else report
        refusal = report.error if re.search(_LIMIT, report.error, re.I) else None
        if not report.error and done.exit_code is not None:
            refusal = _limit_message(done, report.text, prompt, checkout)
            if refusal and done.exit_code == 0 and (changed() if changed else role == "worker"):
                refusal = None
        usage = chat.priced(actor, report.input_tokens, report.output_tokens)
        if report.dollars is not None:
            usage.dollars, usage.unpriced_calls = report.dollars, 0
        if usage.tokens or usage.dollars or not refusal or (changed and changed()):
            shell.meter.spend(role, usage)
    if refusal:
        raise Outage(clip(refusal, 300))
    if done.exit_code is None:
        raise TimedOut(f"the agent gave no answer within {timeout:g} s")
    if report.error or done.exit_code:
        raise _failure(done, report, preset, edited=bool(changed and not preset and changed()))
    return report.text


def _failure(done: Finished, report: Report, preset: Preset | None, *, edited: bool) -> Exception:
    reason = clip(mask(report.error or done.stderr.strip() or report.text.strip()), 600)
    if preset and _NO_ACCESS.search(report.error or done.stderr):
        return InputError(f"The agent cannot sign in: {reason}\nSign in with its own CLI, and resume.")
    hint = " (If it exits so after good edits, add `|| true`.)" * edited
    return Exited(f"the agent failed with exit {done.exit_code}: {reason}{hint}", report.text)
