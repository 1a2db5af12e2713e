"""Commit subjects, and what an amendment leaves of the old demand."""

import pytest

from hillgraph.formats.plans.outline import Outline
from hillgraph.formats.plans.plan_files import PlanFiles
from hillgraph.jobs.contract.answers import answered, fault_in
from hillgraph.jobs.contract.subjects import in_style
from hillgraph.jobs.protocol import Answer, Question
from tests.formats.plans.samples import KIRO
from tests.formats.plans.test_formats import read


@pytest.mark.parametrize(
    ("words", "earlier", "subject"),
    [
        ("Add totals.", ["Fix tax", "Add tea"], "Add totals"),
        ("feat: add totals", ["Fix tax.", "Add tea."], "Add totals."),
        ("Add totals", ["fix(tax): round up", "docs: say so", "Oops"], "feat: add totals"),
        ("HTTP totals", ["tax: round up", "net/http: retry"], "cart: HTTP totals"),
        ("fix(cart): total it", ["fix: tax"], "fix(cart): total it"),
        ("word " * 19 + "end", [], "Word " + "word " * 18 + "end"),
    ],
)
def test_a_subject_follows_the_earlier_ones(words, earlier, subject):
    assert in_style(words, "feat", "cart", earlier) == subject


def answer(subject, text):
    id = "blocked-1-1" if subject.startswith("Task") else f"amend-{subject}-1"
    question = Question(id=id, kind="amendment", subject=subject, current="", concern="Which?")
    return Answer(question=question, choice="edit", text=text, after=1)


@pytest.mark.parametrize(
    ("demand", "id"),
    [
        ("Run: `python total.py seven`\nExpected: `77`", "AC-1.1"),
        ("```sh\npython total.py seven\n```\nExpected: `77`", "AC-1.1"),
        ("**Acceptance criteria:**\n- It costs 77.\n  - Check: `python total.py seven`", "AC-1.1"),
        ("## Success criteria\n- It costs 77, or seven.", "AC-Plan.1"),
    ],
)
def test_an_amendment_withdraws_the_old_demand(demand, id):
    plan = PlanFiles(Outline(f"## Task 1: Totals\nAdd them up.\n\n{demand}\n", "plan.md"))
    later = answered(plan, [answer(id, "It costs 6. Check: `test six`")], reviewed=True)
    told = later.wording(later.tasks["1"]) + later.background
    assert "77" not in told and "seven" not in told and "Add them up." in told
    assert later.clause(id).check == "test six" and "77" in plan.wording(plan.tasks["1"])


def test_an_answer_to_a_blocked_task_joins_its_text_unless_it_names_another_tasks_criterion():
    plan = PlanFiles(Outline("## Task 1: A\nCheck: `a`\n## Task 2: B\nCheck: `b`\n", "plan.md"))
    assert "Use cents." in answered(plan, [answer("Task 1", "Use cents.")], reviewed=False).tasks["1"].body
    assert (
        fault_in(answer("Task 1", " ac-2.1 : b"), plan, reviewed=False) == "Task 1 has no criterion AC-2.1."
    )


def test_an_amended_requirement_is_withdrawn_from_every_task_that_cites_it():
    later = answered(read(KIRO), [answer("AC-2.1.2", "Tea is free.")], reviewed=True)
    told = "".join(map(later.wording, later.tasks.values()))
    assert "SHALL say 3" not in told and told.count("_Requirements") == 3
