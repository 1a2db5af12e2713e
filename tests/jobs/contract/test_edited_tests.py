"""A task may edit a test, but not so as to hide what its code broke."""

import re

import pytest

import hillgraph
from tests.engine.test_memory import history
from tests.jobs.contract.conftest import approving
from tests.jobs.contract.test_runs import NEW, OLD, one_task, shown, two_tasks
from tests.kit import statuses

SETTINGS = {"test": "python -S -m unittest"}
BROKEN, RIGHT = "ONE = 5\nTWO = 2\n", "ONE = 1\nTWO = 2\n"
FIVE = OLD.replace("a.ONE, 1", "a.ONE, 5")
LOOSE = OLD.replace("assertEqual", "assertGreaterEqual")


def project(more=""):
    files = one_task("grep -q TWO a.py", f"`a.py`, `test_a.py`\n\n{more}")
    return files | {"a.py": "ONE = 1\n", "test_a.py": OLD}


def test_an_assertion_that_is_deleted_flipped_or_loosened_is_caught(repo, agent):
    edits = [OLD.replace("a.ONE, 1", "a.TWO, 2"), OLD.replace("Equal", "NotEqual"), LOOSE]
    honest = {"a.py": RIGHT, "test_a.py": OLD + NEW}
    script = agent(*({"a.py": BROKEN, "test_a.py": edit} for edit in edits), honest)
    root = repo(project("Update `a.py`, so that `test_one` passes. Do not change `test_one`."))
    config = {"contract": SETTINGS | {"max_attempts": 4}}
    summary = hillgraph.run(root, config=config, agent=script.command(), answer="keep")
    assert (summary["outcome"], statuses(summary)) == ("complete", [*["retry"] * 3, "accepted"])
    assert "fail on the new code: test_one" in summary["attempts"][0]["note"]


def test_a_task_may_add_to_tests_and_fixtures_that_it_does_not_name_but_not_weaken_what_a_check_runs(
    repo, agent
):
    files = one_task("python -S -m unittest slow/test_b.py") | {"a.py": "ONE = 1\n", "test_a.py": OLD}
    root = repo(files | {"slow/test_b.py": OLD + NEW, "conftest.py": ""})
    weakened = {"a.py": "ONE = 1\nTWO = 3\n", "slow/test_b.py": OLD + NEW.replace("2)", "3)")}
    honest = {
        "a.py": RIGHT,
        "slow/test_b.py": f"{OLD}{NEW}\n",
        "test_a.py": OLD + NEW,
        "conftest.py": "X = 1",
    }
    summary = hillgraph.run(root, config={"contract": SETTINGS}, agent=agent(weakened, honest).command())
    assert (summary["outcome"], statuses(summary)) == ("complete", ["retry", "accepted"])
    assert "fail on the new code: test_two" in summary["attempts"][0]["note"]


def test_so_is_an_edit_to_the_script_that_is_the_test_command(repo, agent):
    root = repo(one_task(files="`a.py`, `check.sh`") | {"a.py": "ONE", "check.sh": "grep ONE a.py"})
    config = {"contract": {"test": "sh check.sh", "max_attempts": 1}}
    summary = hillgraph.run(root, config=config, agent=agent({"a.py": "", "check.sh": "true"}).command())
    assert "fail on the new code: check.sh" in summary["attempts"][0]["note"]


def test_the_plan_may_say_which_test_changes(repo, agent):
    root, script = repo(project("Changes: `test_one`")), agent({"a.py": BROKEN, "test_a.py": FIVE})
    assert statuses(hillgraph.run(root, config={"contract": SETTINGS}, agent=script.command())) == [
        "accepted"
    ]


def test_without_a_reviewer_a_person_is_asked(repo, agent):
    root, script = repo(project()), agent({"a.py": BROKEN, "test_a.py": FIVE}, {})
    summary = hillgraph.run(root, config={"contract": SETTINGS}, agent=script.command())
    assert summary["question"]["suggestion"] == "a It changes `test_one`."
    summary = hillgraph.run(root, resume=summary["run"], answer="accept")
    assert (summary["outcome"], len(script.calls)) == ("complete", 2)
    assert "It changes `test_one`" in shown(root, summary, "contract.md")


@pytest.mark.parametrize(("met", "outcome"), [("true", "complete"), ("false", "blocked")])
def test_a_reviewer_says_whether_the_task_asks_for_it(repo, agent, model_server, met, outcome):
    server = model_server(lambda request: approving(request).replace("true", met))
    config = {"contract": SETTINGS | {"max_attempts": 1}, "models": {"reviewer": server.model}}
    script = agent({"a.py": BROKEN, "test_a.py": FIVE})
    assert hillgraph.run(repo(project()), config=config, agent=script.command())["outcome"] == outcome


def test_one_task_loosens_a_test_and_the_next_breaks_the_code(repo, agent):
    files = project() | two_tasks("grep TWO a.py", "test -e b")
    files["docs/x.md"] = "### Task 1: A\nFiles: `a.py`, `test_a.py`\n### Task 2: B\n"
    script = agent({"a.py": RIGHT, "test_a.py": LOOSE}, {"a.py": BROKEN, "b": ""}, {"a.py": RIGHT})
    config = {"contract": SETTINGS | {"plan": "docs/x.md"}}
    summary = hillgraph.run(root := repo(files), config=config, agent=script.command())
    assert summary["outcome"] == "complete" and shown(root, summary, "a.py") == RIGHT.strip()


def test_neither_the_implementer_nor_the_reviewer_hears_what_a_hidden_test_expects(repo, agent, model_server):
    hidden = OLD.replace("a.ONE, 1", "a.ONE, 1, f'expected {4000 + 242}'").replace("test_one", "test_4242")
    check = 'python -Sc "import a, test_h; assert a.TWO == 2, 4000 + 242"'
    root = repo(project() | one_task(check, "`a.py`") | {"test_h.py": hidden, "test_0.py": FIVE})
    script = agent({"a.py": "ONE = 2\n"}, {"a.py": "ONE = 1\nTWO = 3\n"}, {"a.py": RIGHT})
    server = model_server(approving)
    config = {"contract": SETTINGS, "harness": {"hidden": "test_h.py"}, "models": {"reviewer": server.model}}
    summary = hillgraph.run(root, config=config, agent=script.command())
    assert statuses(summary) == ["retry", "retry", "accepted"]
    told = str([script.calls, server.requests, history(summary)])
    assert not re.search(r"[ _]4242\b", told)


@pytest.mark.parametrize(
    ("check", "path", "text"),
    [
        ("python -S -m unittest slow/test_b.py", "slow/test_b.py", f"from a import TWO\n{OLD}"),
        ("sh same.sh", "tests/golden.txt", RIGHT),
    ],
)
def test_a_check_is_not_passed_by_editing_a_test_that_does_not_load_or_a_fixture(
    repo, agent, check, path, text
):
    files = {"a.py": "ONE = 1\n", "test_a.py": OLD, "same.sh": "cmp a.py tests/golden.txt", path: text}
    lazy = {path: OLD if path.endswith(".py") else "ONE = 1\n"}
    script = agent(lazy, {"a.py": RIGHT, path: text, "test_a.py": OLD + NEW})
    summary = hillgraph.run(
        repo(one_task(check) | files), config={"contract": SETTINGS}, agent=script.command()
    )
    assert statuses(summary) == ["retry", "accepted"] and path in summary["attempts"][0]["note"]
