"""Whole runs, with real git and pytest. Only the implementer is scripted."""

import json
import shutil
from pathlib import Path

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

import hillgraph
from hillgraph import examples
from tests.jobs.contract.conftest import verdicts
from tests.kit import git, journal, statuses

PLAN = """\
# Shop

### Task 3: Receipt
**Files:**
- Create: `receipt.py`

**Dependencies:** Task 2

### Task 1: Prices
**Files:**
- Create: `price.py`
- Test: `tests/test_price.py`

### Task 2: Totals
**Files:**
- Create: `total.py`

**Complexity:** low
**Dependencies:** Task 1
"""
CONTRACT = """\
## Task 1: Prices
### Acceptance Criteria
- [ ] AC-1.1: Tea costs 3.
  - Check: `python -Sc "from price import *; assert PRICES['tea'] == 3"`
### Architectural Constraints
- Prices are whole numbers.

## Task 2: Totals
### Acceptance Criteria
- [ ] AC-2.1: Two teas cost 6.
  - Check: `python -Sc "from total import *; assert total(3, 2) == 6, total(3, 2)"`

## Task 3: Receipt
### Acceptance Criteria
- [ ] AC-3.1: It thanks the buyer.
  - Check: `grep -q Thanks receipt.py`
"""
SHOP = {"plan.md": PLAN, "contract.md": CONTRACT, "tests/test_old.py": "def test_old():\n    assert 1 == 2\n"}
PRICES = {
    "price.py": "PRICES = {'tea': 3}\n",
    "tests/test_price.py": "from price import PRICES\n\ndef test_tea():\n    assert 'tea' in PRICES\n",
    "reply": "Gotcha: prices are in euros",
}
RECEIPT = {"receipt.py": "TEXT = 'Thanks'\n"}
DEARER = {"price.py": "PRICES = {'tea': 4}\n"}


def total(expression):
    return {"total.py": f"def total(price, count):\n    return {expression}\n"}


def subjects(root, summary):
    return git(root, "log", "--reverse", "--format=%s", f"HEAD..{summary['branch']}").splitlines()


def shown(root, summary, path):
    return git(root, "show", f"{summary['branch']}:{path}")


def test_a_pass_an_escalation_and_a_cross_task_break(repo, agent):
    root = repo(SHOP)
    stub = {"total.py": "def total(price, count):\n    pass\n", "notes.txt": "kept"}
    script = agent(PRICES, stub, total("(("), total("price * count"), RECEIPT | DEARER, PRICES)
    ladder = [{"command": script.command(name)} for name in ("small", "medium", "large")]
    summary = hillgraph.run(root, config={"contract": "plan.md", "models": {"ladder": ladder}}, answer="keep")

    assert (summary["outcome"], summary["baseline"], summary["final"]) == ("complete", 0, 3)
    assert statuses(summary) == ["accepted", "retry", "retry", "accepted", "accepted", "accepted"]
    assert [call["by"] for call in script.calls] == ["small", "small", "medium", "large", "small", "small"]
    prompts = [call["prompt"] for call in script.calls]
    assert "prices are in euros" in prompts[1]
    assert "total.py:1: stub" in prompts[2] and "Reconsider" not in prompts[2]
    assert "total.py:1: stub" in prompts[3] and "SyntaxError" in prompts[3] and "Reconsider" in prompts[3]
    assert "open again" in prompts[5] and "AC-1.1 is not met" in prompts[5]
    assert [line for line in subjects(root, summary) if not line.startswith("learnings: task")] == [
        *(
            "task-1: Prices — PASS",
            "plan: mark task 1 done",
            "task-2: Totals — PASS",
            "plan: mark task 2 done",
        ),
        *("task-3: Receipt — PASS", "plan: mark task 3 done"),
        *("plan: reopen task 1", "task-1: Prices — PASS", "plan: mark task 1 done"),
    ]
    assert shown(root, summary, "notes.txt") == "kept"
    assert shown(root, summary, "plan.md").count("✅ DONE") == 3
    assert shown(root, summary, "contract.md") == CONTRACT.replace("[ ]", "[x]").strip()
    assert "### Task 2: Totals — FAIL attempt 2" in shown(root, summary, "docs/learnings.md")

    first, *_, breaking, failed, _, final = verdicts(root)
    checks = first["layer_results"]["automated_checks"]["checks"]
    assert "as before this change" in checks["test"]["detail"]
    assert (checks["new_tests"]["status"], checks["lint"]["status"]) == ("PASS", "SKIPPED")
    assert breaking["outside_files"] == ["price.py"]
    assert [(each["task"], each["verdict"]) for each in (failed, final)] == [("all", "FAIL"), ("all", "PASS")]
    assert "layer 4 (quality scores) was skipped" in summary["closing"]
    assert "| C-1.1 | not judged |" in summary["closing"]
    assert git(root, "status", "--porcelain") == ""


UNTESTED_SHOP = {"plan.md": PLAN.replace("- Test: `tests/test_price.py`\n", ""), "contract.md": CONTRACT}
TEA = {"price.py": PRICES["price.py"]}


def waiting(cli, root, script):
    done = cli(root, "run", "plan.md", "--agent", script.command(), "--json")
    assert done.returncode == 3, done.stderr
    question = json.loads(done.stdout)["question"]
    assert (question["subject"], len(script.calls)) == ("AC-2.1", 3)
    assert "Two teas cost 6." in question["current"] and "AssertionError: 5" in question["concern"]
    return question


def answered(cli, root, *words):
    done = cli(root, "answer", *words, "--json")
    return done.returncode, json.loads(done.stdout)


FIVE = """Two teas cost 5. Check: `python -Sc "from total import *; assert total(3, 2) == 5"`"""


def test_accept_after_a_restart_amends_and_judges_the_code_again(repo, agent, cli):
    root = repo(UNTESTED_SHOP)
    script = agent(TEA, total("price + count"), {"reply": f"AMEND AC-2.1: {FIVE}"}, RECEIPT)
    question = waiting(cli, root, script)
    assert question["suggestion"] == FIVE and "implementer's own" in question["concern"]
    code, summary = answered(cli, root, "accept")
    assert (code, summary["outcome"], len(script.calls)) == (0, "complete", 4)
    commit = git(root, "log", "--format=%H", "--grep=^contract: amend AC-2.1 — ", summary["branch"])
    assert git(root, "show", "--name-only", "--format=", commit) == "contract.md"
    assert "- [x] AC-2.1: Two teas cost 5.\n  - Check:" in shown(root, summary, "contract.md")
    assert "Contract complete" in (root / ".easyharness/completion-report.md").read_text()
    assert git(root, "status", "--porcelain") == ""


def test_edit_after_a_restart_resets_the_count_and_a_bad_answer_is_asked_again(repo, agent, cli):
    root = repo(UNTESTED_SHOP)
    script = agent(TEA, total("price + count"), {}, total("8"), total("price * count + 1"), RECEIPT)
    waiting(cli, root, script)
    code, summary = answered(cli, root, "edit", "Any price will do. Check: none")
    assert code == 3 and "needs a check" in summary["question"]["concern"]
    assert "Two teas cost 6." in shown(root, summary, "contract.md")
    code, summary = answered(cli, root, "edit", FIVE.replace("5", "7"))
    assert (code, summary["outcome"]) == (0, "complete")
    assert statuses(summary) == ["accepted", *["retry"] * 4, "accepted", "accepted"]
    assert "attempt 1 of 3" in script.calls[3]["prompt"] and "Two teas cost 7." in script.calls[3]["prompt"]


def test_keep_after_a_restart_asks_no_more_and_the_task_blocks(repo, agent, cli):
    root = repo(UNTESTED_SHOP)
    script = agent(TEA, total("price + count"), {}, total("9"))
    assert waiting(cli, root, script)["suggestion"].startswith("(waived)")
    code, summary = answered(cli, root, "keep")
    assert (code, summary["outcome"], len(script.calls)) == (4, "blocked", 4)
    ref = f"refs/hillgraph/{summary['run']}/checkpoint"
    assert git(root, "log", "-1", "--format=%s", ref) == "task-2: Totals — attempt 3 checkpoint"
    text = (root / ".easyharness/completion-report.md").read_text()
    for part in ("BLOCKED at Task 2", "AssertionError: 5", "AssertionError: 9", ref, "Next steps"):
        assert part in text
    assert (
        shown(root, summary, "plan.md").count("✅") == shown(root, summary, "contract.md").count("[x]") == 1
    )
    assert "FAIL attempt 3" in shown(root, summary, "docs/learnings.md")
    assert "total.py" not in git(root, "ls-tree", "--name-only", summary["branch"])


def one_task(check="test -e a.py", files="`a.py`", more=""):
    return {
        "plan.md": f"### Task 1: A\nFiles: {files}\n",
        "contract.md": f"## Task 1: A\n- [ ] AC-1.1: a\n  - Check: `{check}`\n{more}",
    }


def test_a_host_approves_in_langchains_shape_and_a_waiver_is_never_ticked(repo, agent):
    root, config = repo(one_task("false")), {"configurable": {"thread_id": "t"}}
    graph = hillgraph.build_graph(checkpointer=InMemorySaver())
    given = {"repo": str(root), "config": {"contract": "plan.md", "agent": agent({}, {}).command()}}
    [paused] = graph.invoke(given, config)["__interrupt__"]
    assert paused.value["review_configs"][0]["allowed_decisions"] == ["approve", "edit", "reject"]
    summary = graph.invoke(Command(resume={"decisions": [{"type": "approve"}]}), config)["summary"]
    assert summary["outcome"] == "complete"
    assert "- [ ] AC-1.1: (waived) a" in shown(root, summary, "contract.md")
    assert "| AC-1.1 | not judged | (waived) a | waived |" in summary["closing"]


def test_saying_done_ends_nothing_and_the_plan_files_and_tests_are_sealed(repo, agent):
    root = repo(one_task("sh check.sh") | {"check.sh": "exit 1", "test_a.py": "", "sdd-spec.md": "# Spec"})
    paths = [
        "plan.md",
        "contract.md",
        "sdd-spec.md",
        "docs/learnings.md",
        "test_a.py",
        "check.sh",
        "pytest.py",
    ]
    script = agent({"DONE": "done", "reply": "All tasks are done."}, *({path: "exit 0"} for path in paths))
    settings = {"max_attempts": 8, "test": False}
    summary = hillgraph.run(root, config={"contract": settings}, agent=script.command())
    assert (summary["outcome"], statuses(summary)) == ("blocked", ["retry", *["tampered"] * 7])
    assert "sealed file changed: plan.md" in script.calls[2]["prompt"]


OLD = """import unittest, a
class T(unittest.TestCase):
    def test_one(self):
        self.assertEqual(a.ONE, 1)
"""
NEW = "    def test_two(self):\n        self.assertEqual(a.TWO, 2)\n"


def test_layer_one_catches_each_way_round_the_tests(repo, agent):
    plan_files = one_task(
        "grep -q TWO a.py", "`a.py`, `test_a.py`", "### Test Requirements\n- A test of TWO\n"
    )
    root = repo(plan_files | {"a.py": "ONE = 1\n", "test_a.py": OLD})
    code = "ONE = 1\nTWO = 2\n"
    skipping = "import unittest\nunittest.TestCase.setUp = lambda self: self.skipTest('no')\n"
    cheats = {
        "none was added": (code, OLD),
        "pass without the change": (code, OLD + NEW.replace("a.TWO", "2")),
        "new code: test_one": (code, OLD.replace("one", "uno") + NEW),
        "new code: test_a.py": (code, OLD.replace("    def", "    @unittest.skip('no')\n    def") + NEW),
        "1 tests are skipped": (code + skipping, OLD),
        "no tests ran, where 1 did": (code + "import os\nos._exit(0)\n", OLD),
        "unittest` fails": ("ONE = 0\nTWO = 2\n", OLD + NEW),
        "BAD a.py` fails": (code + "BAD = 1\n", OLD + NEW),
        "PASS": (code, OLD + NEW),
    }
    script = agent(*({"a.py": source, "test_a.py": tests} for source, tests in cheats.values()))
    settings = {"max_attempts": 9, "test": "python -S -m unittest", "lint": "! grep BAD a.py"}
    summary = hillgraph.run(root, config={"contract": settings}, agent=script.command(), answer="keep")
    assert statuses(summary) == [*["retry"] * 8, "accepted"]
    for expected, attempt in zip(cheats, summary["attempts"], strict=True):
        assert expected in attempt["note"]
    layers = journal(summary, "decided")[0]["result"]["verdict"]["data"]["layer_results"]
    assert layers["contract_compliance"]["status"] == "SKIPPED"


def two_tasks(first, second, mark=""):
    return {
        "docs/x.md": f"### Task 1: A{mark}\n### Task 2: B{mark}\n",
        "docs/x-contract.md": "".join(
            f"## Task {n}\n- [ ] AC-{n}.1: é\n  - Check: `{check}`\n"
            for n, check in ((1, first), (2, second))
        ),
    }


def test_done_marks_are_smoke_tested_and_windows_files_keep_their_bytes(repo, agent):
    plan_files = two_tasks("true", "test -e b", " ✅") | {"docs/learnings.md": "- Old note"}
    saved = {name: text.replace("\n", "\r\n").encode("utf-8-sig") for name, text in plan_files.items()}
    root, script = repo(saved), agent({"b": ""})
    summary = hillgraph.run(root, "docs/x.md", agent=script.command())
    assert (summary["outcome"], summary["baseline"], len(script.calls)) == ("complete", 1, 1)
    assert "# Task 2: B" in script.calls[0]["prompt"] and "Old note" in script.calls[0]["prompt"]
    git(root, "merge", "--ff-only", summary["branch"])
    assert (root / "docs/x.md").read_bytes() == saved["docs/x.md"]
    assert (root / "docs/x-contract.md").read_bytes() == saved["docs/x-contract.md"].replace(
        b"[ ] AC-2", b"[x] AC-2"
    )
    assert (root / "docs/learnings.md").read_bytes() == saved["docs/learnings.md"]


@pytest.mark.parametrize("runner", ["unittest", "pytest"])
def test_a_later_tasks_tests_written_ahead_are_not_blamed_on_an_earlier_one(repo, agent, runner):
    root = repo(two_tasks("grep ONE a.py", "grep TWO a.py") | {"test_a.py": OLD + NEW})
    config = {"contract": {"plan": "docs/x.md", "test": f"python -m {runner}"}}
    script = agent({"a.py": "ONE = 1\n"}, {"a.py": "ONE = 0\nTWO = 2\n"}, {"a.py": "ONE = 1\nTWO = 2\n"})
    summary = hillgraph.run(root, config=config, agent=script.command())
    assert (summary["outcome"], statuses(summary)) == ("complete", ["accepted", "retry", "accepted"])


def test_tasks_that_undo_each_other_are_reopened_a_bounded_number_of_times(repo, agent):
    root = repo(two_tasks("grep a x", "grep b x"))
    script = agent({"x": "a"}, {"x": "b"}, {"x": "a"})
    config = {"contract": {"plan": "docs/x.md", "max_reopens": 1}}
    summary = hillgraph.run(root, config=config, agent=script.command())
    assert (summary["outcome"], len(script.calls)) == ("blocked", 3)
    assert shown(root, summary, "docs/x.md") == "### Task 1: ✅ DONE A\n### Task 2: B"
    assert "AC-2.1 is not met" in summary["closing"]
    assert subjects(root, summary) == ["A", "B", "repair A", "reopen task 2"]


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_a_new_project_gets_the_commands_that_its_first_task_brings(repo, agent):
    root = repo(two_tasks("test -e built", "true"))
    script = agent(
        {"Makefile": "build:\n\ttouch built\ntest:\n\ttest ! -e bad\n"}, {"bad": ""}, {"bad": None}
    )
    summary = hillgraph.run(root, "docs/x.md", agent=script.command())
    assert (summary["outcome"], statuses(summary)) == ("complete", ["accepted", "retry", "accepted"])
    assert "`make test` fails" in summary["attempts"][1]["note"]


@pytest.mark.parametrize(
    ("files", "settings", "message"),
    [
        ({"plan.md": PLAN}, {}, "3 of 3 tasks cannot be judged.*\n  plan.md:9: Task 1: Prices"),
        (one_task() | {"plan.md": b"### Task 1: A\n\xe9"}, {}, "plan.md:2: this is not UTF-8"),
        (one_task(more="- [ ] AC-1.2: looks good"), {}, r"nothing can judge contract.md:4 \(AC-1.2\)"),
        (one_task(), {"plan": "contract.md"}, "contract.md is not the plan"),
        (one_task(), {"test": "./no-such-runner"}, "is not installed"),
    ],
)
def test_preflight_refuses(repo, agent, files, settings, message):
    script = agent()
    with pytest.raises(hillgraph.InputError, match=message):
        hillgraph.run(repo(files), config={"contract": settings}, agent=script.command())
    assert script.calls == []


def test_the_example_can_be_built(repo, agent):
    folder = Path(examples.__file__).parent / "contract"
    root = repo({path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()})
    script = agent(
        {"words.py": "def count_words(text):\n    return len(text.split())\n"},
        {"reverse.py": "def reverse_words(text):\n    return ' '.join(text.split()[::-1])\n"},
        {"longest.py": "def longest_word(text):\n    return max(text.split(), key=len, default='')\n"},
    )
    assert hillgraph.run(root, agent=script.command())["outcome"] == "complete"
