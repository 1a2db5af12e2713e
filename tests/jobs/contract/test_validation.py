"""What a plan asks of the whole, and what its steps expect, is judged before the run is complete."""

import subprocess

import pytest

import hillgraph
from tests.formats.plans.test_formats import read
from tests.jobs.contract.conftest import approving
from tests.jobs.contract.test_runs import one_task
from tests.kit import statuses

TASK = "### Task 1: A\nCheck: `test -e a`\n"
SAYS = "test -f b && echo OK || echo MISSING"


@pytest.mark.parametrize(
    "files",
    [
        {"plan.md": f"{TASK}## Validation Commands\n- `test -e b`\n"},
        {"plan.md": f"## Success criteria\n- [ ] `test -e b` passes\n{TASK}"},
        {"plan.md": f"{TASK}\nRun: `{SAYS}`\nExpected: OK\n"},
        one_task(SAYS),
        one_task("true") | {"plan.md": "### Task 1: A\n## Verification\n```sh\ntrue\ntest -e b\n```\n"},
        one_task("true", more="## Definition of done\n- [ ] It has b.\n  - Check: `test -e b`\n"),
    ],
)
def test_it_must_hold(repo, agent, files):
    summary = hillgraph.run(repo(files), "plan.md", agent=agent({"a": ""}, {"b": ""}).command())
    assert (statuses(summary), summary["outcome"]) == (["retry", "accepted"], "complete")


@pytest.mark.parametrize(
    "more", ["## Success criteria\n- It feels quick\n", "\nRun: `cat a`\nExpected: it feels quick\n"]
)
def test_what_no_command_can_judge_is_named_and_needs_a_reviewer(repo, agent, model_server, more):
    root = repo({"plan.md": TASK + more})
    with pytest.raises(hillgraph.InputError, match="t feels quick"):
        hillgraph.run(root, "plan.md", agent="touch a")
    server = model_server(lambda request: approving(request).replace("true", "false"))
    config = {"contract": {"max_attempts": 1}, "models": {"reviewer": server.model}}
    assert "is not met" in hillgraph.run(root, config=config, agent="touch a")["attempts"][0]["note"]


def test_the_last_task_waits_for_the_rest_and_the_criterion_can_be_amended(repo, agent):
    tasks = "".join(f"### Task {n}: T\nFiles: `{n}.txt`\nCheck: `test -e {n}.txt`\n" for n in (1, 2))
    root = repo({"plan.md": f"{tasks}## Validation Commands\n- `test -e 1.txt`\n- `false`\n"})
    script = agent({"1.txt": ""}, {"2.txt": ""}, {})
    summary = hillgraph.run(root, "plan.md", config={"search": {"parallel": 2}}, agent=script.command())
    assert (statuses(summary), summary["question"]["subject"]) == (
        ["accepted", "retry", "retry"],
        "AC-Plan.2",
    )
    summary = hillgraph.run(root, resume=summary["run"], answer="accept")
    assert summary["outcome"] == "complete" and "AC-Plan.2, accept" in summary["closing"]


@pytest.mark.parametrize(
    ("command", "expected", "met"),
    [
        ("echo '  3'", "`3`", True),
        ("echo 30", "`3`", False),
        ("echo NOT OK", "OK", None),
        ("echo OK; false", "OK", False),
        ("grep -c x /dev/null", "`0`", True),
        ("false && echo PASS || echo FAIL", "PASS", False),
        ("false && echo FOUND || echo CLEAN", "CLEAN", None),
        ("false || echo failed", "success", None),
    ],
)
def test_an_expected_text_is_looked_for_or_left_to_the_reviewer(command, expected, met):
    check = read(f"## Task 1: A\nRun: `{command}`\nExpected: {expected}\n").every_clause[0].check
    assert met == (subprocess.run(check, shell=True).returncode == 0 if check else None)


def test_manual_steps_are_listed_and_block_nothing(repo, no_sandbox):
    plan = f"{TASK}## Post-Completion\n**Verification:**\n- Try it on a phone\n"
    summary = hillgraph.run(repo({"plan.md": plan}), "plan.md", agent="touch a")
    assert summary["outcome"] == "complete" and "Try it on a phone" in summary["closing"]


def test_a_constraint_that_nothing_judged_is_not_said_to_hold(repo, no_sandbox):
    root = repo(one_task(more="### Constraints\n- Use no float.\n"))
    assert "Nothing judged C-1.1" in hillgraph.run(root, "plan.md", agent="touch a.py")["conclusion"]


def test_a_contracts_check_that_cannot_fail_is_refused(repo):
    with pytest.raises(hillgraph.InputError, match=r"contract\.md:3: this check cannot fail"):
        hillgraph.run(repo(one_task("test -e a || echo absent")), "plan.md", agent="true")


def test_a_scenarios_line_in_the_spec_ticks_nothing_in_the_contract(repo, no_sandbox):
    spec = "## Task 1\n" + "\n" * 20 + "### Scenario 1.1: a\n- Check: `true`\n"
    summary = hillgraph.run(repo(one_task() | {"sdd-spec.md": spec}), "plan.md", agent="touch a.py")
    assert summary["outcome"] == "complete"
