"""Plans that no reader fits, and what code makes of a model's marking."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hillgraph.formats.plans.marking import Marking, fingerprint
from hillgraph.formats.plans.outline import Outline
from hillgraph.formats.plans.plan_files import PlanFiles
from hillgraph.formats.plans.showing import how_read
from tests.formats.plans.samples import BARE, KIRO, MARKING, SPEC_KIT, TO_DOS
from tests.formats.plans.test_formats import read

FIRST, SECOND = MARKING["tasks"]


def marked(text=TO_DOS, **changes):
    return PlanFiles(Outline(text, "a.plan.md"), marking=Marking(**MARKING | changes))


@pytest.mark.parametrize(
    "text",
    [
        "---\ntodos:\n  - id: a\n---\n## Phase 1: A\n## Phase 2: B\n",
        "# Undo\n## Progress\n- [ ] Milestone 1\n## Plan of Work\nDo it.\n",
        "# Phase 4: Undo\n## Why\n## What\n## How\n",
        "## Acceptance Criteria\n- [ ] It works\n## Tasks\n- [ ] Build it\n",
        "### 1. Store\n- [ ] a\n- [ ] run tests\n### 2. Keys\n- [ ] b\n",
        "# Undo\n## Context\n## Changes\n## Test plan\n- [ ] It works\n",
    ],
)
def test_a_reader_knows_when_it_may_be_wrong(text):
    assert read(text).reading.doubt()


def test_what_a_reader_fits_needs_no_model():
    texts = [BARE, KIRO, SPEC_KIT, "# To do\n## Code\n- [ ] A\n## Tests\n- [ ] B\n", "## Phase 1: A\n"]
    assert not any(read(text).reading.doubt() for text in texts)


def test_how_a_marked_plan_was_read():
    assert how_read(marked()).splitlines() == [
        "a.plan.md: 4 criteria for 2 tasks, read as a model marked it, in this order",
        "Task 1: Add prices (line 4)",
        "    AC-1.1: its own text",
        "Task 2: Totals (line 15, after all above)",
        "    AC-2.1: An empty cart costs 0.",
        "    AC-2.2: its own text",
        "    AC-Plan.1: `test -e made1.txt`",
        "In no task, so shown with each but not judged:",
        "    lines 2-2: todos:",
        "    lines 8-10: Shop",
    ]
    assert "Tea costs 3." in marked().tasks["1"].body and "in cents" in marked().background


@pytest.mark.parametrize("id", ["1", "2"])
def test_a_done_mark_is_written_back_and_leaves_the_marking_true(id):
    later = marked(marked().reading.marked(id, True))
    assert [task.id for task in later.tasks.values() if task.done] == [id]
    assert later.reading.marked(id, False) == TO_DOS and fingerprint(later.plan) == fingerprint(marked().plan)


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"criteria": [[21, 99]]}, "not a span"),
        ({"criteria": []}, "in no span: [21]"),
        ({"criteria": [[20, 20], [21, 21]]}, "[20, 20] holds no criterion"),
        ({"tasks": [FIRST, SECOND | {"quote": "Discounts"}]}, "Line 15 does not say"),
        ({"tasks": [FIRST, SECOND | {"spans": [[13, 18]]}]}, "Line 13 is in two tasks"),
        ({"tasks": [SECOND], "background": [[1, 20]]}, "Line 5 is still to do"),
    ],
)
def test_a_marking_that_invents_or_drops_is_refused(changes, problem):
    assert problem in next(Marking(**MARKING | changes).problems(Outline(TO_DOS, "a.md")))


_SPANS = st.lists(st.tuples(st.integers(0, 23), st.integers(0, 23)).map(sorted), max_size=2)


@given(_SPANS, _SPANS, _SPANS)
def test_any_marking_is_refused_or_loses_no_line(spans, own, overall):
    changes = {"tasks": [FIRST, SECOND | {"spans": spans, "criteria": own}], "criteria": overall}
    changes["background"] = [[1, 21]]
    if not any(Marking(**changes).problems(Outline(TO_DOS, "a.md"))):
        found = marked(**changes)
        told = "\n".join([found.background, *(task.body for task in found.tasks.values())])
        assert all(line.strip() in told for line in TO_DOS.splitlines())


def test_a_cancelled_to_do_is_not_built():
    assert list(marked(TO_DOS.replace("pending", "cancelled")).tasks) == ["2"]


def test_a_tasks_sibling_is_not_background():
    task = {"line": 1, "quote": "Tea", "spans": [[1, 2]], "criteria": []}
    plan = Outline("## Milestone 1: Tea\nBrew.\n## Milestone 2: Milk\nPour.\n", "plan.md")
    assert "Line 3 is still to do" in next(Marking(tasks=[task], background=[(3, 4)]).problems(plan))
