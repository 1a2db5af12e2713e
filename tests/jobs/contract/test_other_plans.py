"""Runs of plans that have no contract: bare ones, spec-kit's, Kiro's and ralph's."""

import json
import re
from pathlib import Path

import pytest

import hillgraph
from tests.formats.plans.samples import BARE, KIRO, MARKING, RALPH, REQUIREMENTS, SPEC, SPEC_KIT, TO_DOS
from tests.jobs.contract.conftest import approving
from tests.jobs.contract.test_runs import shown
from tests.kit import git, statuses


def windows(text):
    return text.replace("\n", "\r\n").encode("utf-8-sig")


@pytest.mark.parametrize(
    ("path", "files", "after", "turns"),
    [
        (
            "specs/001-shop/tasks.md",
            {"tasks.md": SPEC_KIT, "spec.md": SPEC},
            SPEC_KIT.replace("[ ]", "[X]"),
            7,
        ),
        (
            ".kiro/specs/shop/tasks.md",
            {"tasks.md": KIRO, "requirements.md": REQUIREMENTS},
            re.sub(r"\[[ -]\] ", "[x] ", KIRO),
            2,
        ),
        ("scripts/ralph/prd.json", {"prd.json": RALPH}, RALPH.replace('s": false\n', 's": true\n'), 2),
    ],
    ids=["spec-kit", "kiro", "ralph"],
)
def test_it_runs_to_complete_and_only_its_marks_change(repo, agent, model_server, path, files, after, turns):
    folder = path.rpartition("/")[0]
    root = repo({f"{folder}/{name}": windows(text) for name, text in files.items()})
    script = agent(*({f"made{n}.txt": "x"} for n in range(turns)))
    config = {"models": {"reviewer": model_server(approving).model}}
    summary = hillgraph.run(root, path, config=config, agent=script.command())
    assert (summary["outcome"], statuses(summary)) == ("complete", ["accepted"] * turns)
    assert "paths in this task start at" not in script.calls[0]["prompt"]
    projection = next(check["detail"] for check in summary["checks"] if check["name"] == "projection")
    assert projection.startswith(f"{turns} turns of the mutator if all pass at once, and {3 * turns} if")
    git(root, "merge", "--ff-only", summary["branch"])
    assert (root / path).read_bytes() == windows(after)
    assert git(root, "diff", "--name-only", "HEAD@{1}", "--", folder) == path


def test_the_implementer_cannot_write_its_contract_and_an_amendment_writes_none(repo, agent):
    root, own = repo({"plan.md": BARE}), "## Task 1\n- [ ] AC-1.1: a\n  - Check: `true`\n"
    script = agent({"contract.md": own}, {"price.py": ""}, {"total.py": "vat = 1"}, {})
    summary = hillgraph.run(root, "plan.md", agent=script.command())
    assert statuses(summary) == ["tampered", "accepted", "retry", "retry"]
    summary = hillgraph.run(
        root, resume=summary["run"], answer=("edit", "It adds VAT. Check: `grep -q vat total.py`")
    )
    assert summary["outcome"] == "complete"
    assert "| AC-2.2 | met | It adds VAT. |" in summary["closing"]
    assert git(root, "diff", "--name-only", "HEAD", summary["branch"]).split() == [
        "plan.md",
        "price.py",
        "total.py",
    ]
    assert shown(root, summary, "plan.md").replace(" ✅ DONE", "") == BARE.strip()


def test_a_mention_neither_moves_the_plans_paths_nor_opens_what_checks_it(repo, agent):
    plan = "- [ ] T1 Follow model.md, so that check.sh and test_a.py hold\n  - Check: `sh check.sh`\n"
    root = repo({"specs/a/tasks.md": plan, "specs/a/model.md": "", "check.sh": "test -e a", "test_a.py": ""})
    script = agent({"check.sh": "true"}, {"test_a.py": "x = 1"}, {"a": ""})
    summary = hillgraph.run(
        root, "specs/a/tasks.md", config={"contract": {"test": False}}, agent=script.command()
    )
    assert statuses(summary) == ["tampered", "tampered", "accepted"]
    assert "paths in this task start at" not in script.calls[0]["prompt"]


def test_commands_that_would_pass_anyway_need_a_reviewer(repo, cli):
    steps = ["test -e a", "true", "test -e a"]
    plan = "".join(f"## Task {n}: T\nRun: `{step}`\nExpected: PASS\n" for n, step in enumerate(steps, 1))
    done = cli(repo({"plan.md": plan}), "check", "plan.md", "--agent", "true")
    assert done.returncode == 2 and "hillgraph draft plan.md" in done.stdout
    assert re.findall(r"plan.md:\d+: Task (\d)", done.stdout) == ["2", "3"]


def test_rules_in_the_middle_reach_the_implementer_and_the_reviewer(repo, agent, model_server):
    filler = "Some history of the shop.\n" * 180
    plan = f"{filler}Use no float.\n{filler}### Task 1: A\n## Between\nLog nothing.\n### Task 2: B ✅\n"
    server, script = model_server(approving), agent({"a": ""})
    config = {"models": {"reviewer": server.model}}
    hillgraph.run(repo({"plan.md": plan}), "plan.md", config=config, agent=script.command())
    for prompt in (script.calls[0]["prompt"], server.requests[0]["messages"][0]["content"]):
        assert "Use no float." in prompt and "Log nothing." in prompt


def test_a_plan_that_no_reader_fits_is_marked_once_and_the_run_keeps_that(repo, agent, model_server):
    root, dropped = repo({"a.plan.md": windows(TO_DOS)}), MARKING | {"criteria": []}
    markings = ({"reply": json.dumps(each)} for each in (dropped, MARKING))
    script = agent(*markings, {"made0.txt": "x"}, {"made1.txt": "x"})
    config = {"models": {"reviewer": model_server(approving).model}}
    summary = hillgraph.run(root, "a.plan.md", config=config, agent=script.command(), steps=1)
    assert "in no span: [21]" in script.calls[1]["prompt"] and summary["usage"]["calls"] == 4
    shown_plan = next(check["detail"] for check in summary["checks"] if check["name"] == "plan")
    again = hillgraph.run(root, "a.plan.md", config=config, agent="false", max_iterations=0)
    assert shown_plan in [check["detail"] for check in again["checks"]]
    Path(shown_plan.rpartition("delete ")[2]).unlink()
    summary = hillgraph.run(root, resume=summary["run"])
    assert summary["outcome"] == "complete"
    git(root, "merge", "--ff-only", summary["branch"])
    after = TO_DOS.replace("pending", "completed").replace("## Totals", "## Totals ✅ DONE")
    assert (root / "a.plan.md").read_bytes() == windows(after)


def test_a_plan_that_cannot_be_marked_is_refused(repo, no_sandbox):
    with pytest.raises(
        hillgraph.InputError, match=r"(?s)plan\.md:1: no task found, and no model.*hillgraph draft"
    ):
        hillgraph.run(repo({"plan.md": "Build a shop."}), "plan.md", agent="echo '{}'")
