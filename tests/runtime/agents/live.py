"""Each real agent CLI, through hillgraph and in its sandbox. `make agents` runs this, offline."""

import json
import os
import shutil
from pathlib import Path

import pytest

import hillgraph
from hillgraph.runtime.execution.shell import Shell
from hillgraph.runtime.journal.log import history_of
from hillgraph.runtime.journal.notes import Notes
from tests.jobs.contract.conftest import approving
from tests.jobs.skills.samples import DESCRIPTION, GOOD
from tests.kit import git, statuses
from tests.metric import files
from tests.runtime.agents import recordings
from tests.runtime.agents.offline import is_offline
from tests.runtime.agents.programs import CLOSING, KEY, PROGRAMS
from tests.stand_in import INPUT_TOKENS, OUTPUT_TOKENS

if not is_offline():
    pytest.skip("a real agent CLI runs only offline: use `make agents`", allow_module_level=True)

EDIT = {"src/n.txt": "11\n"}
GOAL = """raise the "number", don't stop"""
# These retry for over a minute and have no setting for it, so most tests let our timeout end them.
SLOW = {
    "opencode1": {"unreachable"},
    "opencode2": {"unreachable", "outage", "capacity"},
    "aider": {"unreachable", "outage", "capacity", "quota"},
}
MOVED = {
    "claude": ["CLAUDE_CONFIG_DIR"],
    "codex": ["CODEX_HOME", "CODEX_SQLITE_HOME"],
    "gemini": ["GEMINI_CLI_HOME"],
    "opencode": ["XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME", "OPENCODE_CONFIG_DIR"],
}


class Agent:
    def __init__(self, name, request):
        self.name, self.program, self.calls, self.then = name, PROGRAMS[name], [], None
        self.fixture = request.getfixturevalue
        self.recording = request.config.getoption("--record")
        self.home = self.fixture("tmp_path") / "user"
        self.home.mkdir()
        raw, ask = Shell.raw, Shell.ask

        def watched(shell, command, *args):
            done = raw(shell, command, *args)
            if command.startswith(self.program.command):
                self.calls.append(done)
                if self.then:
                    self.serve(self.then)
            return done

        def asked(shell, argv, trust):
            done = ask(shell, argv, trust)
            self.record(argv[-1], done)
            return done

        self.fixture("monkeypatch").setattr(Shell, "raw", watched)
        self.fixture("monkeypatch").setattr(Shell, "ask", asked)

    def serve(self, reply):
        server = self.fixture("model_server")(reply)
        for name, value in self.program.environment(self.home, server.origin).items():
            self.fixture("monkeypatch").setenv(name, value)
        return server

    def run(self, timeout=180, flags="", goal=GOAL, challenger=False, **caps):
        config = {"workspace": {"sandbox": "required"}, "models": {"challenger": challenger}}
        self.repo = self.fixture("repo")(files(goal=goal, **config))
        agent = {"command": f"{self.program.command} {flags}", "timeout_seconds": timeout}
        return hillgraph.run(
            self.repo, config={"agent": agent, "budget": {"outage_seconds": 0} | caps}, max_iterations=1
        )

    def record(self, scenario, done=None):
        if self.recording:
            recordings.save(self.name, scenario, done or self.calls[0], self.home.parent)

    def edited(self, summary):
        assert statuses(summary) == ["accepted"], self.calls
        return git(self.repo, "diff", "--name-only", "work", summary["branch"]) == "src/n.txt"


@pytest.fixture(params=PROGRAMS)
def agent(request):
    return Agent(request.param, request)


def only(*names):
    return pytest.mark.parametrize("agent", names, indirect=True)


def test_it_edits_and_reports_its_usage(agent):
    server = agent.serve(agent.program.script(EDIT))
    summary = agent.run()
    agent.record("edit")
    assert agent.edited(summary) and summary["attempts"][0]["description"] in CLOSING
    assert json.dumps(GOAL)[1:-1] in json.dumps(server.requests[-1])
    usage = summary["usage"]
    if agent.name == "aider":  # it counts a streamed reply's tokens itself
        assert usage["input_tokens"] > 500 and usage["output_tokens"] > 10
    else:  # opencode leaves out the call that names its session
        replies = sum("tools" in request for request in server.requests)
        assert (usage["input_tokens"], usage["output_tokens"]) == (
            replies * INPUT_TOKENS,
            replies * OUTPUT_TOKENS,
        )
    assert bool(usage["dollars"]) == (agent.name != "codex")


def test_it_challenges_its_own_change_by_default(agent):
    witness = {".challenge/witnesses/ten.sh": "# It is ten.\ngrep -x 10 src/n.txt\n"}
    agent.serve(agent.program.script(EDIT, witness))
    summary = agent.run(challenger=None)
    assert statuses(summary) == ["refuted"], (summary["challenge"], agent.calls)


@only("claude", "gemini")
def test_its_edit_counts_when_it_runs_out_of_turns(agent):
    agent.serve(agent.program.script(EDIT))
    if (settings := agent.home / ".gemini/settings.json").exists():
        settings.write_text(json.dumps(json.loads(settings.read_text()) | {"model": {"maxSessionTurns": 2}}))
    summary = agent.run(flags="--max-turns 2" if agent.name == "claude" else "")
    agent.record("out_of_turns")
    assert agent.edited(summary) and "unfinished" in summary["attempts"][0]["description"]


@only("gemini")
def test_a_long_brief_reaches_the_model_whole(agent):
    server, goal = agent.serve(agent.program.script(EDIT)), " ".join(f"word{n}" for n in range(20_000))
    assert agent.edited(agent.run(goal=goal)) and goal in json.dumps(server.requests[-1])


@only("claude")
def test_a_turn_that_would_go_on_for_ever_ends_at_the_dollar_cap(agent):
    server = agent.serve(lambda request: [("Read", {"file_path": "src/n.txt"})])
    each = (INPUT_TOKENS * 3 + OUTPUT_TOKENS * 15) / 1e6
    summary = agent.run(dollars=4.5 * each)
    assert len(server.requests) == 5 and summary["usage"]["dollars"] == pytest.approx(5 * each)


@only("claude")
def test_a_subagents_tokens_count(agent):
    task = [("Agent", {"description": "look", "prompt": "Look around.", "subagent_type": "general-purpose"})]
    replies = [task]
    server = agent.serve(lambda request: replies.pop() if replies else "Nothing to do.")
    summary = agent.run()
    agent.record("subagent")
    assert len(server.requests) >= 3
    assert summary["usage"]["input_tokens"] == len(server.requests) * INPUT_TOKENS


@pytest.mark.parametrize("trouble", ["outage", "capacity", "quota", "unreachable"])
def test_an_outage_costs_no_attempt(agent, trouble):
    server = agent.serve(lambda request: agent.program.errors[trouble])
    if trouble == "unreachable":
        server.close()
    agent.then = agent.program.script(EDIT)
    summary = agent.run(timeout=20 if trouble in SLOW.get(agent.name, ()) else 180)
    agent.record(trouble)
    assert agent.edited(summary) and len(agent.calls) == 2


@only(*SLOW)
@pytest.mark.skipif(os.geteuid() != 0, reason="it takes minutes, so one user does it")
def test_it_gives_up_on_an_unreachable_provider_by_itself(agent):
    agent.serve(None).close()
    agent.then = agent.program.script(EDIT)
    summary = agent.run()
    agent.record("given_up")
    assert agent.edited(summary) and agent.calls[0].exit_code is not None


def test_a_bad_key_stops_the_run(agent):
    agent.serve(lambda request: agent.program.errors["bad_key"])
    with pytest.raises(hillgraph.InputError, match=r"cannot sign in: .*API key"):
        agent.run()
    agent.record("bad_key")
    assert len(agent.calls) == 1


@only("claude", "codex", "gemini", "aider")
def test_no_key_stops_the_run(agent, monkeypatch):
    agent.serve(agent.program.script(EDIT))
    for name in [name for name, value in os.environ.items() if value == KEY]:
        monkeypatch.delenv(name)
    with pytest.raises(hillgraph.InputError, match="cannot sign in"):
        agent.run()
    agent.record("no_key")


def test_a_refused_request_is_a_crash(agent):
    agent.serve(lambda request: agent.program.errors["bad_request"])
    summary = agent.run()
    agent.record("bad_request")
    assert statuses(summary) == ["crashed"] and "That makes no sense" in summary["attempts"][0]["note"]


@only("claude", "codex", "gemini", "opencode1", "opencode2")
def test_it_edits_with_its_folders_moved(agent, monkeypatch, tmp_path):
    for name in MOVED[agent.program.command]:
        monkeypatch.setenv(name, str(tmp_path / "moved" / name))
    agent.serve(agent.program.script(EDIT))
    assert agent.edited(agent.run())


@only("gemini")
def test_it_edits_before_it_has_a_folder(agent, monkeypatch):
    """With no settings, only its Vertex mode can be pointed at the stand-in."""
    origin = agent.serve(agent.program.script(EDIT)).origin
    shutil.rmtree(agent.home / ".gemini")
    vertex = {"GOOGLE_GENAI_USE_VERTEXAI": "true", "GOOGLE_VERTEX_BASE_URL": origin, "GOOGLE_API_KEY": KEY}
    for name, value in vertex.items():
        monkeypatch.setenv(name, value)
    assert agent.edited(agent.run())


def test_it_answers_as_a_worker(agent, repo):
    agent.serve(lambda request: "yes")
    config = {
        "prompt": {"candidate": "prompt.txt", "corpus": "cases.csv"},
        "models": {"worker": {"command": agent.program.command}},
        "noise": "none",
        "workers": {"concurrency": 1},
    }
    root = repo({"prompt.txt": "Answer.", "cases.csv": "input,expected\nRain?,yes\nSnow?,no\n"})
    assert hillgraph.run(root, config=config, agent="true", max_iterations=0)["baseline"] == 0.5


def test_it_finds_a_skill_and_does_its_task(agent, repo):
    server = agent.serve(agent.program.script({"out.txt": "shipped\n"}))
    task = {"prompt": "Ship it.", "files": ["out.txt"], "expectations": [{"check": "grep shipped out.txt"}]}
    own = {"SKILL.md": GOOD, "evals/evals.json": json.dumps([task]), "evals/out.txt": "waiting\n"}
    root = repo({f"skills/deploy/{name}": text for name, text in own.items()})
    models = {"worker": {"command": agent.program.command}}
    config = {"skills": {"behaviour": True}, "models": models, "noise": "none"}
    assert hillgraph.run(root, config=config, agent="true", max_iterations=0)["baseline"] == 1
    seen = json.dumps(server.requests)
    # Neither is in our prompt, so the program found the skill. Aider knows no skills, and is given the text.
    assert ("- deploy: " if agent.name == "codex" else DESCRIPTION) in seen
    assert ("Iron Laws" in seen) == (agent.name == "aider") and "grep shipped" not in seen


BENCH = {  # its tools to run a command, to read a file and to write one
    "claude": (("Bash", "command"), ("Read", "file_path"), "Write"),
    "codex": (("exec_command", "cmd"), None, None),
    "gemini": (("run_shell_command", "command"), ("read_file", "file_path"), "write_file"),
    "opencode1": (("bash", "command"), ("read", "filePath"), "write"),
    "opencode2": (("shell", "command"), ("read", "path"), "write"),
}


@only(*BENCH)
def test_it_may_run_commands_and_use_its_memory(agent):
    (shell, key), reading, writing = BENCH[agent.name]

    def steps():
        line = 'python3 -m cProfile -m this | grep ncalls; cat "$HILLGRAPH_HISTORY/index.tsv"'
        yield [(shell, {key: f'{line}; echo by-shell >> "$HILLGRAPH_NOTES"', "description": "Profile"})]
        [folder] = Path(os.environ["HILLGRAPH_HOME"]).glob("runs/*/*/history")
        notes = str(folder.with_name("edit.scratch") / "notes.md")
        if reading:
            yield [(reading[0], {reading[1]: path}) for path in (str(folder / "0/result.json"), notes)]
            yield [(writing, {reading[1]: notes, "content": "by-shell\nby-tool\n"})]

    replies = steps()
    server = agent.serve(lambda request: next(replies, CLOSING) if request.get("tools") else "A title")
    summary = agent.run()
    seen, notes = json.dumps(server.requests[-1]), Notes(history_of(Path(summary["run_dir"])).start).read()
    assert "tottime" in seen and "baseline" in seen.partition("tottime")[2], seen[-3000:]
    assert "by-shell" in notes
    assert not reading or ("by-tool" in notes and "numbers" in seen.partition("tottime")[2]), seen[-3000:]


def test_it_reviews_a_task_and_sees_no_hidden_file(agent, repo):
    (shell, key), reading, _ = BENCH.get(agent.name, ((None, None), None, None))
    if reading:
        looks = [(reading[0], {reading[1]: path}) for path in ("greet.txt", "key.txt")]
    else:
        looks = [(shell, {key: "cat greet.txt key.txt; git log -p"})] if shell else None
    replies = iter([looks, None] * 2)
    verdict = approving("- AC-1.1 (criterion)")
    server = agent.serve(lambda request: (next(replies) if request.get("tools") else None) or verdict)
    config = {"models": {"reviewer": {"command": agent.program.command}}, "harness": {"hidden": ["key.txt"]}}
    root = repo({"plan.md": "## Task 1: Greet\n", "key.txt": "forty-two", "greet.txt": "hello\n" + "\n" * 9})
    summary = hillgraph.run(root, "plan.md", config=config, agent="echo again >> greet.txt")
    assert (statuses(summary), summary["outcome"]) == (["accepted"], "complete"), agent.calls
    seen = json.dumps(server.requests)
    assert "forty-two" not in seen and ("hello" in seen or not looks)
