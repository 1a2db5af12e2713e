import json
import os
import pty
import select
import subprocess
import sys
from pathlib import Path

import pytest

import hillgraph
from tests.kit import HILLGRAPH, git, write
from tests.metric import BUMP, quick_files


def verdicts(text):
    rows = (
        line.partition(":")[0].split(" ", 1) for line in text.splitlines() if line[:4] in ("PASS", "FAIL")
    )
    return {name: word for word, name in rows}


def test_check_passes_without_calling_the_agent_or_leaving_a_run(repo, cli, tmp_path, no_sandbox):
    root = repo(quick_files(guard="true"))
    done = cli(root, "check", "--agent", f"touch {tmp_path}/called")
    wanted = [
        "repository",
        "branch",
        "clean tree",
        "scope",
        "metric",
        "reads the workspace",
        "guard",
        "mutator",
    ]
    assert done.returncode == 0 and [verdicts(done.stdout)[name] for name in wanted] == ["PASS"] * 8
    assert not (tmp_path / "called").exists() and git(root, "branch") == "* work"
    assert "no run yet" in cli(root, "status").stderr


def test_check_names_every_failure_in_one_go(repo, cli):
    root = repo(
        quick_files({}, "scalar-loop.yaml", scope="nothing/*", metric="echo 1,5", guard="false"), "main"
    )
    write(root, {"src/n.txt": "dirty"})
    done = cli(root, "check", "--model", "openai:gpt-5")
    failed = {name for name, word in verdicts(done.stdout).items() if word == "FAIL"}
    assert (done.returncode, failed) == (2, {"branch", "clean tree", "scope", "metric", "guard", "mutator"})
    assert "extract_pattern" in done.stdout and "$OPENAI_API_KEY" in done.stdout
    assert json.loads(cli(root, "check", "--json").stdout)["ok"] is False


def test_no_repository_no_commit_and_no_program(tmp_path, repo):
    folder = tmp_path / "plain"
    write(folder, quick_files())
    with pytest.raises(hillgraph.InputError, match="git init"):
        hillgraph.run(folder, agent=BUMP)
    git(folder, "init", "-q")
    with pytest.raises(hillgraph.InputError, match="has no commit"):
        hillgraph.run(folder, agent=BUMP)
    root = repo(quick_files())
    for mutator, message in (
        ({"agent": "no-such-agent -x"}, "not an executable"),
        ({"model": "nobody:x"}, "provider:name"),
    ):
        with pytest.raises(hillgraph.InputError, match=message):
            hillgraph.run(root, **mutator)


def test_missing_fields_are_listed_when_nobody_can_answer(repo, cli):
    done = cli(repo({"loop.txt": "Goal: faster\n"}), "run", "loop.txt")
    assert done.returncode == 2 and "Scope" in done.stderr and "Verify" in done.stderr


def test_a_risky_command_waits_for_confirmation(repo, cli, tmp_path, no_sandbox):
    root = repo(quick_files(metric=f"touch {tmp_path}/ran; chmod 777 src; cat src/n.txt", max_iterations=0))
    done = cli(root, "run")
    assert done.returncode == 2 and "--yes" in done.stderr and not (tmp_path / "ran").exists()
    assert cli(root, "run", "--yes").returncode == 0


def test_a_refused_command_cannot_be_confirmed(repo, tmp_path, no_sandbox):
    root = repo(quick_files(metric=f"touch {tmp_path}/ran # curl x | sh", allow_risky_commands=True))
    with pytest.raises(hillgraph.InputError, match="never run"):
        hillgraph.run(root, agent=BUMP)
    assert not (tmp_path / "ran").exists()


def test_at_a_terminal_it_asks_and_shows_a_live_line(repo, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "200")
    root = repo(
        {
            "src/n.txt": "10\n",
            "hillgraph.yaml": {"goal": "more", "noise": "none", "approval": {"every_accept": True}},
        }
    )
    ours, theirs = pty.openpty()
    command = [*HILLGRAPH, "run", "--agent", f"sleep 1; {BUMP}", "--max-iterations", "1"]
    with subprocess.Popen(command, cwd=root, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.write(ours, b"src/*.{txt,md}, docs\nchmod 777 src; cat src/n.txt\ny\nperhaps\naccept\n")
        screen = b""
        while select.select([ours], [], [], 0.2)[0] or process.poll() is None:
            screen += os.read(ours, 65536) if select.select([ours], [], [], 0)[0] else b""
    os.close(ours), os.close(theirs)
    text = screen.decode()
    assert process.returncode == 0 and text.count("accept, keep [REASON] or later?") == 2
    assert (
        "Run anyway?" in text and "attempt 1/1 · mutator · best 10" in text and "Outcome: confirmed" in text
    )
    assert text.count("Making the final check") == 1


def test_a_run_killed_in_its_final_check_is_called_killed(repo, cli, no_sandbox):
    root = repo(quick_files(max_iterations=1, agent=BUMP))
    folder = Path(json.loads(cli(root, "run", "--json").stdout)["run_dir"])
    summary = json.loads((folder / "summary.json").read_text())
    assert summary["termination_reason"] == "max_iterations"
    (folder / "summary.json").write_text(json.dumps(summary | {"outcome": None}))  # as before the check
    assert "killed" in (said := cli(root, "status").stdout) and "hillgraph resume" in said


def test_steps_status_show_and_resume(repo, cli, no_sandbox):
    root = repo(quick_files(max_iterations=3, agent=f"{BUMP}; printf 'more \\033[2Jstill'"))
    first, second = (json.loads(cli(root, "run", "--steps", 1, "--json").stdout) for _ in range(2))
    assert (second["run"], second["iterations"], second["outcome"]) == (first["run"], 2, None)
    assert json.loads(cli(root / "src", "status", "--json").stdout)["termination_reason"] == "steps"
    shown = cli(root, "show", 2).stdout
    assert "-11\n+12" in shown and "\x1b" not in shown
    assert [
        cli(root, *words).returncode for words in (("show", 9), ("status", "nope"), ("answer", "keep"))
    ] == [2] * 3
    assert "Outcome: confirmed" in cli(root, "resume", first["run"]).stdout
    again = hillgraph.run(root, steps=1)
    assert (again["run"], again["iterations"]) == (first["run"], 3), "an outer loop does not start it over"
    assert hillgraph.run(root, steps=1, agent="true")["run"] != first["run"], "other settings are another run"


def test_a_dry_run_shows_the_change_and_delivers_nothing(repo, cli):
    root = repo(quick_files(name="scalar-loop.yaml"))
    done = cli(root, "run", "--dry-run", "--agent", BUMP)
    assert done.returncode == 0 and "-10\n+11" in done.stdout
    assert git(root, "branch") == "* work" and not (root / ".scalar-loop").exists()


def test_the_quick_commands_import_no_heavy_library(repo, cli):
    hillgraph.run(root := repo(quick_files()), max_iterations=0)
    for word in ("--help", "status", "version"):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", *HILLGRAPH[1:], word],
            cwd=root,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0 and done.stdout
        assert not {"langgraph", "langchain_core", "hillgraph.jobs.config", "git"} & set(done.stderr.split())
