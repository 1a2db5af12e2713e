"""A block or a question holds up only the tasks that depend on it."""

import json
import re
from pathlib import Path

import pytest

import hillgraph
from hillgraph.formats.plans.outline import Outline
from hillgraph.formats.plans.plan_files import PlanFiles
from hillgraph.jobs.contract.progress import Standing, next_task
from hillgraph.jobs.protocol import Attempt, History, Target
from hillgraph.runtime.report import pages
from tests.kit import git, statuses

PLAN = """\
### Task 1: A
Files: `a`, `a.txt`
Check: `test -e a.txt`
### Task 2: B
Files: `b.txt`
Depends on: Task 1
Check: `test -e b.txt`
### Task 3: C
Files: `c.txt`
Check: `test -e c.txt`
"""
# It builds the first task only once it is told how.
AGENT = """t=$(grep -o '^# Task .' {prompt_file} | tr -dc 0-9 | tr 123 abc)
if [ $t != a ] || grep -q 'the secret' {prompt_file}; then touch $t.txt; else date +%N > a; fi"""


def states(summary):
    return [row["state"] for row in summary["board"]]


def test_the_rest_goes_on_and_a_retry_hears_the_steering(repo, cli, no_sandbox):
    config = {"contract": {"max_attempts": 1}, "agent": AGENT, "search": {"parallel": 2}}
    summary = hillgraph.run(root := repo({"plan.md": PLAN}), config=config)
    assert (summary["outcome"], states(summary)) == ("blocked", ["blocked", "pending", "done"])
    assert "| 2: B | pending | after Task 1 |" in summary["closing"]
    first = git(root, "rev-parse", summary["checkpoint"])
    assert "use `--retry`" in cli(root, "resume", "--max-iterations", 50).stderr
    assert cli(root, "resume", "--retry").returncode == 4
    assert git(root, "rev-parse", summary["checkpoint"]) != first
    assert "resume --retry" in cli(root, "steer", "Here is the secret.").stdout
    summary = json.loads(cli(root, "resume", "--retry", "--json").stdout)
    assert (summary["outcome"], statuses(summary)[2:]) == ("complete", ["retry", "accepted", "accepted"])
    done = cli(root, "resume", "--retry")
    assert done.returncode == 2 and "nothing to retry" in done.stderr


@pytest.mark.parametrize(
    ("first", "second", "spent", "goes"),
    [
        ("`a`", "Files: `b`", 0, True),
        ("`a`", "Files: `b`", 1, False),
        ("`a`", "Edit b.py", 0, False),
        ("`package.json`", "Files: `b`", 0, False),
        ("`a`", "Dependencies: None", 1, True),
        ("`a`", "Dependencies: None", 2, False),
        ("`a.py`", "Dependencies: None\n\nEdit a.py", 0, False),
    ],
)
def test_when_a_task_overtakes_one_that_is_under_way(first, second, spent, goes):
    plan = Outline(f"## Task 1: A\nFiles: {first}\n## Task 2: B\n{second}", "plan.md")
    busy = Attempt(iteration=1, target=Target(id="", title="", data={"task": "1", "number": 1}))
    tasks, history = {"1": Standing(), "2": Standing(spent=spent)}, History(under_way={1: busy})
    assert next_task(PlanFiles(plan, None), tasks, [], history, 3) == ("2" if goes else None)


def test_a_question_is_put_when_nothing_else_is_left(repo):
    summary = hillgraph.run(repo({"plan.md": PLAN}), "plan.md", agent=AGENT)
    assert (summary["question"]["subject"], states(summary)) == ("AC-1.1", ["waiting", "pending", "done"])


def test_blocked_parks_a_task_after_one_turn_and_the_branch_is_the_pull_request(repo, agent):
    root = repo({"plan.md": f"# Letters\n{PLAN}### Task 4: Deploy to production\n"})
    git(
        root,
        "-c",
        "user.name=a",
        "-c",
        "user.email=a@localhost",
        "commit",
        "--amend",
        "-qm",
        "docs: add a plan",
    )
    stuck = {"a": "half", "reply": "BLOCKED: which name?"}
    script = agent(stuck, {"c.txt": "", "reply": "SUMMARY: Write c"}, {"first.txt": ""}, {"b.txt": ""})
    summary = hillgraph.run(root, "plan.md", agent=script.command())
    assert (states(summary), len(script.calls)) == (["waiting", "pending", "done"], 2)
    assert summary["question"]["concern"].startswith("which name?\n")
    assert "- Task 4: Deploy" in summary["closing"]
    summary = hillgraph.run(
        root, resume=summary["run"], answer=("edit", "AC-1.1: Use first. Check: `test -e first.txt`")
    )
    assert summary["outcome"] == "complete" and not re.search(
        "test -e a.txt|which name", script.calls[2]["prompt"]
    )
    log = git(root, "log", "--reverse", "--format=%s", "--name-only", f"HEAD..{summary['branch']}")
    assert [line for line in log.splitlines() if line] == [
        *("feat: write c", "c.txt", "plan.md"),
        *("feat: A", "a", "first.txt", "plan.md"),
        *("feat: B", "b.txt", "plan.md"),
    ]
    assert git(root, "show", f"{summary['branch']}~2:plan.md").count("✅") == 1
    assert git(root, "status", "--porcelain", "--ignored") == ""
    page = pages.markdown(Path(summary["run_dir"]))
    assert page.startswith("# Letters\n") and "<details><summary>Closing" not in page
    for part in (
        "### Left for a person\n\n- Task 4: Deploy",
        "### What was built",
        "| AC-1.1 | met | Use first. |",
    ):
        assert part in page


def test_a_task_that_is_left_blocked_gets_no_more_turns(repo, agent):
    script = agent({"reply": "BLOCKED: no key"})
    summary = hillgraph.run(
        repo({"plan.md": "## Task 1: A\nCheck: `false`\n"}), "plan.md", agent=script.command(), answer="keep"
    )
    assert (summary["outcome"], len(script.calls)) == ("blocked", 1)
    assert summary["conclusion"] == "Task 1 (A) cannot be done as written: no key"


def test_a_retry_also_allows_more_reopenings(repo, agent, cli):
    plan = "### Task 1: A\nCheck: `grep a x`\n### Task 2: B\nCheck: `grep b x`\n"
    config = {"contract": {"max_reopens": 0}, "agent": agent({"x": "a"}, {"x": "b"}, {"x": "ab"}).command()}
    summary = hillgraph.run(root := repo({"plan.md": plan}), config=config)
    assert summary["outcome"] == "blocked" and "Another task undoes this one" in summary["closing"]
    assert cli(root, "resume", "--retry").returncode == 0


@pytest.mark.parametrize(
    ("command", "check", "advice"),
    [
        ("exit 1", "false", "The implementer itself failed"),
        ("true", "false", "changed no file"),
        ("touch pytest.ini", "false", "a file that is sealed"),
        ("touch a", "no-such-program", "program is not there"),
        ("touch a", "python -Sc 'import absent'", "A module is not found"),
        ("echo '# TODO' > a.py", "false", "allow_shortcuts"),
        ("touch bad", "false", "breaks the build, the lint or other tests"),
        ("touch a", "false", "A criterion is not met"),
    ],
)
def test_the_advice_follows_from_the_cause(repo, no_sandbox, command, check, advice):
    config = {"contract": {"max_attempts": 1, "lint": "test ! -e bad"}, "agent": command}
    closing = hillgraph.run(repo({"plan.md": f"## Task 1: A\nCheck: `{check}`\n"}), config=config)["closing"]
    assert advice in closing and ("models.ladder" in closing) == (advice == "A criterion is not met")
