"""The presets, against programs that replay what the real CLIs printed."""

import json
import os
import re
import shlex
import sys

import pytest

import hillgraph
from hillgraph.runtime.execution import processes, sandbox, shell
from hillgraph.runtime.journal.budget import Meter
from hillgraph.runtime.llm.prices import priced
from hillgraph.runtime.settings import Actor
from tests.kit import statuses, write
from tests.metric import BUMP, in_turn, quick_files, survivors
from tests.runtime.agents import recordings
from tests.runtime.agents.programs import PROGRAMS

REPLAY = """#!{python} -IS
import json, os, pathlib, sys, time
here = pathlib.Path(__file__).parent
script, log = json.loads((here / "script").read_text()), here / "calls"
if sys.argv[-1] in ("--help", "--version"):
    assert not sys.stdin.read() and not os.path.exists("src")
    turn = script[sys.argv[-1]]
else:
    with log.open("a") as file:
        print(json.dumps([sys.argv[1:], sys.stdin.read()]), file=file)
    turn = script["turns"][len(log.read_text().splitlines()) - 1]
    if os.system(turn.get("does", "")):
        sys.exit("its command failed")
print(*turn.get("stdout", []), sep="\\n", flush=True)
print(*turn.get("stderr", []), sep="\\n", flush=True, file=sys.stderr)
if turn["exit_code"] is None:
    time.sleep(60)
    sys.exit("nobody ended it")
sys.exit(turn["exit_code"])
"""
_FOLDER = r"--(add-dir|include-directories) \S+/(history|edit\.scratch) "
ARGUMENTS = {
    "claude": "-p --output-format stream-json --verbose --permission-mode acceptEdits --model m",
    "codex": "exec --json --sandbox workspace-write --model m -",
    "gemini": "--skip-trust -o json --approval-mode auto_edit --model m -p ",
    "opencode1": "run --format json --model m",
    "opencode2": "run --standalone --format json --model m",
    "aider": "--yes-always --no-auto-commits --no-dirty-commits",
}
USAGE = {  # the stand-in counts 100 tokens in and 10 out for each reply
    "claude": (300, 30, 0.00135),
    "codex": (200, 20, 0),
    "gemini": (300, 30, priced(Actor(name="gemini-2.5-pro"), 300, 30).dollars),
    "opencode1": (300, 30, 0.0006),
    "opencode2": (300, 30, 0.0006),
}


def recorded(*scenarios):
    return [(name, kind) for name in PROGRAMS for kind in scenarios if kind in recordings.load(name)]


class Replay:
    def __init__(self, name, tmp_path, repo, monkeypatch):
        self.bin, self.repo, self.command = tmp_path / "bin", repo, PROGRAMS[name].command
        self.printed = recordings.load(name)
        self.edit = self.printed["edit"] | {"does": BUMP, "exit_code": 0}
        self.answers = {flag: self.printed.get(flag, {"exit_code": 2}) for flag in ("--help", "--version")}
        write(self.bin, {self.command: REPLAY.format(python=sys.executable)})
        (self.bin / self.command).chmod(0o755)
        monkeypatch.setenv("PATH", f"{self.bin}{os.pathsep}{os.environ['PATH']}")

    def lay(self, *turns, flags="", before="", timeout=60, **config):
        write(self.bin, {"script": json.dumps(self.answers | {"turns": turns})})
        agent = {"command": f"{before} {self.command} {flags}", "name": "m", "timeout_seconds": timeout}
        config = {"agent": agent, "workspace": {"writable": str(self.bin)}, "max_iterations": 1} | config
        return self.repo(quick_files(models={"challenger": False}, **config))

    def run(self, *turns, **options):
        return hillgraph.run(self.lay(*turns, **options))

    def without(self, flag):
        lines = self.answers["--help"]["stdout"]
        self.answers["--help"] = {"stdout": [line.replace(flag, "--other") for line in lines], "exit_code": 0}

    @property
    def calls(self):
        return [json.loads(line) for line in (self.bin / "calls").read_text().splitlines()]


@pytest.fixture
def replay(tmp_path, repo, monkeypatch):
    monkeypatch.setattr(processes, "GRACE_SECONDS", 0)
    monkeypatch.setattr(Meter, "sleep", lambda meter, seconds: meter.check())
    (tmp_path / "user").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    for name in [name for name in os.environ if name.startswith(("XDG_", "CODEX_", "CLAUDE_", "GEMINI_"))]:
        monkeypatch.delenv(name)
    return lambda name: Replay(name, tmp_path, repo, monkeypatch)


def spent(summary):
    return tuple(summary["usage"][key] for key in ("input_tokens", "output_tokens", "dollars"))


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_preset_gets_its_flags_and_the_prompt_once_and_reports_usage(replay, no_sandbox, name):
    agent = replay(name)
    summary = agent.run(agent.edit)
    assert [(a["status"], a["description"]) for a in summary["attempts"]] == [
        ("accepted", "the scripted edit")
    ]
    [(arguments, stdin)] = agent.calls
    line, folders = re.subn(_FOLDER, "", " ".join(arguments))
    assert line.startswith(ARGUMENTS[name]) and folders == {"claude": 2, "codex": 1, "gemini": 2}.get(name, 0)
    assert ("raise the number" in stdin) == (name != "aider")
    assert "raise the number" not in arguments[-1]
    assert spent(summary) == pytest.approx(USAGE[name]) if name in USAGE else all(spent(summary))


def test_a_subagents_tokens_count(replay):
    agent = replay("claude")
    result = json.loads(agent.printed["subagent"]["stdout"][-1])
    [every] = [model["inputTokens"] for model in result["modelUsage"].values()]
    assert spent(agent.run(agent.printed["subagent"]))[0] == every > result["usage"]["input_tokens"]


@pytest.mark.parametrize("name", PROGRAMS)
def test_an_outage_costs_no_attempt(replay, name):
    agent = replay(name)
    troubles = ("outage", "capacity", "quota", "unreachable", "given_up")
    failures = [agent.printed[trouble] for trouble in troubles if trouble in agent.printed]
    # Codex is ended without waiting for a timeout.
    waits = name != "codex" and any(failure["exit_code"] is None for failure in failures)
    summary = agent.run(*failures, agent.edit, timeout=2 if waits else 3600)
    assert (statuses(summary), summary["usage"]["calls"]) == (["accepted"], 1)
    assert len(agent.calls) == len(failures) + 1


@pytest.mark.parametrize(("name", "trouble"), recorded("bad_key", "no_key"))
def test_an_agent_that_cannot_sign_in_stops_the_run_in_its_own_words(replay, name, trouble):
    agent = replay(name)
    with pytest.raises(hillgraph.InputError, match=r"(?i)cannot sign in: .*(api.key|/login)"):
        agent.run(agent.printed[trouble])


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_refused_request_is_a_crash_whatever_was_edited(replay, name):
    agent = replay(name)
    [attempt] = agent.run(agent.printed["bad_request"] | {"does": BUMP})["attempts"]
    assert attempt["status"] == "crashed" and "That makes no sense" in attempt["note"]


@pytest.mark.parametrize("name", ["claude", "gemini"])
def test_the_edit_of_an_agent_that_runs_out_of_turns_is_measured(replay, name):
    agent = replay(name)
    [attempt] = agent.run(agent.printed["out_of_turns"] | {"does": BUMP})["attempts"]
    assert attempt["status"] == "accepted" and "unfinished edit of src/n.txt" in attempt["description"]


def test_a_subscriptions_limit_is_an_outage_and_a_reply_about_limits_is_not(replay):
    agent = replay("claude")
    limit = {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected"}}
    refused = [limit, {"type": "result", "is_error": True, "result": "Come back at 5"}]
    about = [line.replace("SUMMARY:", "Rate limit exceeded is") for line in agent.edit["stdout"]]
    turns = [{"stdout": lines, "exit_code": 0} for lines in (list(map(json.dumps, refused)), about)]
    assert statuses(agent.run(*turns)) == ["no_change"] and len(agent.calls) == 2


@pytest.mark.parametrize(("name", "troubles"), [("gemini", ["quota"]), ("codex", ["outage", "capacity"])])
def test_an_outage_is_seen_through_a_wrapper(replay, name, troubles):
    agent = replay(name)
    failures = (agent.printed[trouble] | {"exit_code": 1} for trouble in troubles)
    assert statuses(agent.run(*failures, agent.edit, before="env")) == ["accepted"]


def test_any_command_that_cannot_connect_is_an_outage_unless_it_did_its_work(repo, tmp_path, no_sandbox):
    refused = "echo 'Error: connect ECONNREFUSED' >&2; exit 1"
    agent = in_turn(tmp_path / "notes", refused, f"{BUMP}; {refused}", "echo Connection refused is fine")
    assert statuses(hillgraph.run(repo(quick_files()), agent=agent, max_iterations=2)) == [
        "crashed",
        "no_change",
    ]


@pytest.mark.parametrize("name", USAGE)
def test_an_agent_that_lingers_after_its_result_is_ended_and_its_edit_counts(replay, name):
    agent = replay(name)
    summary = agent.run(agent.edit | {"exit_code": None}, timeout=3600)
    assert statuses(summary) == ["accepted"] and spent(summary) == pytest.approx(USAGE[name])
    assert not survivors(summary)


@pytest.mark.parametrize("name", ["claude", "codex", "opencode1", "opencode2"])
def test_an_agent_that_falls_silent_before_its_result_times_out(replay, name):
    agent = replay(name)
    unfinished = agent.edit | {"stdout": agent.edit["stdout"][:-1], "exit_code": None}
    assert statuses(agent.run(unfinished, timeout=3)) == ["timeout"]


def test_the_users_own_flags_stand(replay):
    agent = replay("claude")
    agent.run(agent.edit, flags="--print --permission-mode=plan")
    assert (
        re.sub(_FOLDER, "", shlex.join(agent.calls[0][0]))
        == "--print --permission-mode=plan --output-format stream-json --verbose --model m"
    )


@pytest.mark.parametrize(("nests", "mode"), [(True, "workspace-write"), (False, "danger-full-access")])
def test_codex_keeps_its_own_sandbox_wherever_that_can_start(replay, sandboxed, monkeypatch, nests, mode):
    monkeypatch.setattr(sandbox, "nests", lambda: nests)
    agent = replay("codex")
    agent.run(agent.edit)
    assert mode in agent.calls[0][0]


def test_a_codex_sandbox_that_the_user_chose_and_that_cannot_start_is_named(replay, sandboxed, monkeypatch):
    monkeypatch.setattr(sandbox, "nests", lambda: False)
    with pytest.raises(hillgraph.InputError, match="own sandbox cannot start"):
        replay("codex").run(flags="-s workspace-write")


@pytest.mark.parametrize(
    ("name", "variable", "folder"),
    [
        ("claude", "CLAUDE_CONFIG_DIR", "moved"),
        ("codex", "CODEX_HOME", "moved"),
        ("gemini", "GEMINI_CLI_HOME", "moved/.gemini"),
        ("gemini", "UNRELATED", "user/.gemini"),
        ("opencode2", "XDG_DATA_HOME", "moved/opencode"),
        ("opencode2", "XDG_CONFIG_HOME", "moved/opencode"),
    ],
)
def test_an_agents_folder_is_open_to_it_alone(
    replay, sandboxed, monkeypatch, tmp_path, name, variable, folder
):
    monkeypatch.setenv(variable, str(tmp_path / "moved"))
    agent, login = replay(name), tmp_path / folder / "login"
    write(login.parent, {"login": "key\n"})
    metric = f"! test -s {login} && cat src/n.txt"
    does = f"grep -q key {login} && echo other > {login} && {BUMP}"
    summary = agent.run(agent.edit | {"does": does}, metric=metric)
    assert statuses(summary) == ["accepted"] and login.read_text() == "key\n"


def test_a_folder_that_the_command_names_is_its_own_too(replay, sandboxed, tmp_path):
    agent = replay("codex")
    write(tmp_path / "user/other", {"config.toml": ""})
    does = f"rm $CODEX_HOME/config.toml && {BUMP}"
    assert statuses(agent.run(agent.edit | {"does": does}, before="CODEX_HOME=~/other")) == ["accepted"]
    assert (tmp_path / "user/other/config.toml").exists()


@pytest.mark.parametrize(
    ("name", "flag", "works"),
    [
        ("claude", "--permission-mode", False),
        ("codex", "--json", False),
        ("aider", "--no-detect-urls", False),
        ("gemini", "--approval-mode", False),
        ("gemini", "--skip-trust", True),
    ],
)
def test_check_names_a_flag_that_the_installed_version_lacks(replay, cli, name, flag, works):
    agent = replay(name)
    agent.without(flag)
    agent.answers["--version"] = {"stdout": ["v0.9.1"], "exit_code": 0}
    done = cli(agent.lay(), "check")
    assert f"{name} 0.9.1 lacks {flag}" in " ".join((done.stdout + done.stderr).split())
    assert (done.returncode == 0) == works and not (agent.bin / "calls").exists()


@pytest.mark.parametrize("exit_code", [0, 1, None])
def test_a_program_without_help_gets_every_flag(replay, monkeypatch, exit_code):
    monkeypatch.setattr(shell, "ASK_SECONDS", 1)
    agent = replay("opencode2")
    agent.answers["--help"] = agent.edit | {"exit_code": exit_code}
    assert statuses(agent.run(agent.edit)) == ["accepted"] and "--standalone" in agent.calls[0][0]
