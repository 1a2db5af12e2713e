"""A stage of a pipeline that crashes is a crash, though the shell reports only the last stage."""

import subprocess
from dataclasses import replace

import pytest

import hillgraph
from tests.kit import statuses
from tests.metric import in_turn, quick_files

LINTER = """from src.code import FAULTS
for n in range(FAULTS): print(f"src/code.py:{n}: bad")
raise SystemExit(FAULTS > 0)
"""
CRASH, MEND = "echo 'FAULTS = 1 / 0' > src/code.py", "echo 'FAULTS = 0' > src/code.py"
CODE = {"src/code.py": "FAULTS = 3\n", "lint.py": LINTER}
COUNT = "python -BS lint.py | grep src/ | wc -l"


def test_crashing_the_linter_is_no_gain_and_mending_every_finding_is(repo, tmp_path, no_sandbox):
    root = repo(quick_files(CODE, metric={"command": COUNT, "direction": "lower", "holdout": f"{COUNT} "}))
    summary = hillgraph.run(root, agent=in_turn(tmp_path / "p", CRASH, MEND), max_iterations=2)
    assert statuses(summary) == ["crashed", "accepted"] and summary["outcome"] == "confirmed"
    assert "ZeroDivisionError" in summary["attempts"][0]["note"]


def test_crashing_only_the_hold_out_is_not_confirmed(repo):
    metric = {"command": "wc -c < src/code.py", "direction": "lower", "holdout": COUNT}
    summary = hillgraph.run(
        repo(quick_files(CODE, metric=metric)), agent="echo x > src/code.py", max_iterations=1
    )
    assert (summary["outcome"], summary["left_out"][0]["why"]) == ("no_gain", "the hold-out fails with it")


def test_a_guard_fails_behind_tail(repo):
    root = repo(quick_files(guard="test $(cat src/n.txt) -lt 11 2>&1 | tail -5"))
    assert statuses(hillgraph.run(root, agent="echo 11 > src/n.txt", max_iterations=1)) == ["guard_failed"]


def test_a_contract_check_fails_behind_tail(repo):
    criterion = "- It runs. Check: `ls a.sh && sh a.sh | tail -1`\n"
    plan = f"### Task 1: A\n**Files:**\n- Create: `a.sh`\n\n**Acceptance criteria:**\n{criterion}"
    root = repo({"plan.md": plan, "hillgraph.yaml": {"contract": {"max_attempts": 1}}})
    assert hillgraph.run(root, agent="echo 'exit 3' > a.sh")["outcome"] == "blocked"


def judge(folder, command, kind, *tools):
    """What the command gives with the last of these scripts as `tool`. The first is the baseline's."""
    from hillgraph.runtime.execution import pipelines
    from hillgraph.runtime.execution.units import Command
    from hillgraph.runtime.journal.values import Output

    unit = Command("", command.replace("tool", "sh tool"), kind=kind)
    for tool in tools:
        (folder / "tool").write_text(tool)
        done = subprocess.run(
            pipelines.watched(unit), shell=True, cwd=folder, capture_output=True, text=True, input=""
        )
        output = pipelines.judged(
            unit, Output(text=done.stdout, stderr=done.stderr, exit_code=done.returncode)
        )
        unit = replace(unit, usual=output.stages)
    return output


FINDS = "echo a.py:1: x; echo b.py:2: x; exit 1"


@pytest.mark.parametrize(
    "command",
    [
        "tool | grep x | wc -l",
        "tool 2>&1 | grep -c x",
        "tool 2>/dev/null | grep x | wc -l",
        "n=$(tool | wc -l); echo $n",
        'cd . && echo "`tool | grep -c x || true`"',
        "for n in 1 2; do tool | wc -l; done | tail -1",
    ],
)
@pytest.mark.parametrize(
    ("tool", "passes"),
    [
        ("echo b.py:2: x; exit 1", True),
        ("exit 0", True),
        ("echo 'cannot load the plug-in' >&2; exit 1", False),
        ("echo a.py:1: x; exit 2", False),
        ("echo a.py:1: x; kill -9 $$", False),
        ("echo 'a.py:1: E999 SyntaxError: invalid syntax'; exit 1", False),
    ],
)
def test_findings_are_told_from_a_crash(tmp_path, command, tool, passes):
    assert judge(tmp_path, command, "number", FINDS, tool).ok == passes


@pytest.mark.parametrize(
    ("command", "passes"),
    [
        ("yes | head -1", True),
        ("python -Sc 'while 1: print(1)' | head -1", True),
        ("echo a | grep b | wc -l", True),
        ("tool | grep -q b.py", True),
        ("test $(tool | wc -l) -lt 3", True),
        ("(tool || true) | tail -1", True),
        ("tool | tail -1", False),
        ("no-such-program | wc -l", False),
        ("{ tool | cat; }; echo done", False),
    ],
)
def test_a_check_has_no_baseline_to_go_by(tmp_path, command, passes):
    assert judge(tmp_path, command, "check", FINDS).ok == passes


@pytest.mark.parametrize(
    "command",
    [
        "echo 'a | b' \"c | $(echo d | cat)\" e\\|f | cat # g | h",
        "cat <<'END' | tr a b\na | a\nEND\necho $(( 1 | 2 )) | cat",
        "case a in b|a) echo yes | cat;; esac | cat",
        "f() { echo $1 | cat; }; x=1; f $x |\n  cat; false; echo $? | cat",
        "! echo a | grep b && if echo a | grep -q a; then echo ${x:-a|b} | cat >&2; fi; exit 3",
    ],
)
def test_a_watched_command_does_what_it_did(tmp_path, command):
    plain, watched = (judge(tmp_path, command, kind, "") for kind in ("plain", "check"))
    assert watched == plain and plain.text + plain.stderr
