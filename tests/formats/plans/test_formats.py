"""Plans that have no contract: bare ones, spec-kit's, Kiro's and ralph's."""

import json
import re
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hillgraph.formats.plans.fields import mentioned
from hillgraph.formats.plans.outline import Outline
from hillgraph.formats.plans.plan_files import PlanFiles
from hillgraph.formats.plans.tasks import AS_DESCRIBED
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.text.globs import matching
from tests.formats.plans.samples import BARE, KIRO, RALPH, REQUIREMENTS, SPEC, SPEC_KIT, TASKMASTER

BESIDE = {"spec.md": SPEC, "requirements.md": REQUIREMENTS}


def read(text, name="tasks.md", beside=BESIDE):
    return PlanFiles(
        Outline(text, name),
        None,
        None,
        lambda n: [Outline(beside[p], p) for p in matching([f"/{n}"], beside)],
    )


def clauses(found):
    return {clause.id: (clause.text, clause.check) for clause in found.every_clause}


def test_a_bare_plan_gives_its_criteria_and_the_commands_that_must_pass():
    assert clauses(read(BARE)) == {
        "AC-1.1": ("This command passes.", 'python -Sc "import price"'),
        "C-1.1": (AS_DESCRIBED, ""),
        "AC-2.1": ("An empty cart costs 0.", "test -e total.py"),
        "AC-2.2": ("It adds the tax.", "grep -q tax total.py"),
    }


@pytest.mark.parametrize(
    ("text", "checks"),
    [
        ("**Run:** `a`\n\n**Expected:** 3 passed, 0 failed", ["a"]),
        ("Run: `a` — Expected: no type errors", ["a"]),
        ("Run:\n```bash\n# both\na\nb\n```\nExpected: All tests pass", ["a && b"]),
        ("- **Verify**: `a`", ["a"]),
        ("Check: `a`", ["a"]),
        ("Run: `a` → all pass", ["a"]),
        ("Run: `a`", []),
        ("Verify: `a`\nExpected: FAIL", []),
        ("Run: `a`\nExpected: prints success", []),
        ("Run: `a`\nExpected: PASS, except for two errors", []),
        ("Run: `a`\nThen look around.\nExpected: PASS", []),
        ("Run: `npm run dev`\nExpected: compiles", []),
        ("```python\na\n```\nExpected: PASS", []),
        ("Check: `a` is there", []),
    ],
)
def test_only_a_command_whose_exit_code_tells_is_a_check(text, checks):
    assert [c.check for c in read(f"## Task 1: A\n{text}\n").every_clause if c.check] == checks


def test_a_test_that_is_to_fail_first_is_required():
    found = read("## Task 1: A\nRun: `pytest`\nExpected: FAIL\n\nRun: `pytest`\nExpected: PASS\n")
    assert list(clauses(found)) == ["AC-1.1", "C-1.1", "TR-1.1"]
    found = read("## Task 1: A\nCheck: `a`\n\nRun: `pytest`\nExpected: All pass. If any FAIL, look.\n")
    assert list(clauses(found)) == ["AC-1.1", "AC-1.2", "C-1.1"]


@pytest.mark.parametrize(
    "text",
    [
        "## Phase 1: A\nx\n### Step 1: a\n## Phase 2: B\n### Step 1: b\n",
        "## Step 1: A\n## Step 2: B\n",
        "- [ ] A\n  - [ ] part\n* [ ] B\n",
        "- [ ] **Task 1:** A\n- [ ] **Task 2:** B\n",
        "## Task 1: A\n- [ ] T1 passes\n## Task 2: B\n## Recap\n### Task 1: A\n### Task 2: done ✅\n",
        "## Overview\n### Task 1: in short\n## Work\n### Task 1: A\n### Task 2: B\n",
    ],
)
def test_other_shapes_and_recaps(text):
    for id in "12":
        assert [(t.id, t.title, t.done) for t in read(text).tasks.values()] == [
            ("1", "A", id == "2"),
            ("2", "B", False),
        ]
        text = read(text).reading.marked("1", True)


def test_ticked_steps_are_a_done_mark():
    found = read(BARE.replace("[ ] **Step", "[x] **Step"))
    assert found.tasks["1"].done and found.reading.marked("1", False) == BARE


def test_spec_kit():
    found = read(SPEC_KIT)
    assert {id: "".join(task.needs) for id, task in found.tasks.items()} == {
        "1": "",
        "2": "1",
        "3": "1",
        "5": "123",
        "6": "1235",
        "4": "12356",
        "7": "123",
        "8": "1235647",
    }
    assert found.tasks["1"].done and found.tasks["5"].files == {"shop/price.py": "modify"}
    assert {id: text for id, (text, _) in clauses(found).items() if text != AS_DESCRIBED} == {
        "AC-4.2": "User story 1, scenario 1: **Given** tea, **When** I look, **Then** it costs 3 €",
        "AC-7.2": "User story 2, scenario 1: **Given** no item, **Then** the total is 0",
    }
    assert "a visitor sees prices" in found.background and not found.reading.warnings()
    remark = str(read(f"{SPEC_KIT}- [ ] TXXX More", beside={}).reading.warnings())
    assert "no numbered scenario for user story 1, 2" in remark and "1 open box(es), from line 29" in remark


def test_an_older_spec_kit_plan_has_its_tests_last_and_one_list_of_scenarios():
    text = "## Phase 3.2: Tests First\n- [ ] T1 [P] a\n- [ ] T2 [P] b\n## Phase 3.3: Core\n- [ ] T3 c\n"
    found = read(text, beside={"spec.md": "### Acceptance Scenarios\n1. It works\n"})
    assert [(id, task.needs) for id, task in found.tasks.items()] == [
        ("3", ()),
        ("1", ("3",)),
        ("2", ("3", "1")),
    ]
    assert found.clause("AC-2.2").text == "Scenario 1: It works"


def test_a_kiro_requirement_is_owed_by_the_last_task_that_cites_it():
    found = read(KIRO)
    assert {id: text[:15] for id, (text, _) in clauses(found).items() if text != AS_DESCRIBED} == {
        "AC-2.1.2": "Requirement 1.1",
        "AC-2.3.2": "Requirement 1.2",
        "AC-2.3.3": "Requirement 2.1",
    }
    assert list(found.tasks) == ["1", "2.1", "2.3"] and "2.2 are not built" in found.reading.warnings()[0]
    assert "SHALL say so" in found.tasks["2.1"].body and "part of: Prices" in found.tasks["2.1"].body
    assert found.reading.marked("2.1", True) == KIRO.replace("[-]", "[x]")


def test_ralph_in_other_letter_case_and_without_passes():
    text = '{"UserStories": [{"ID": "a", "Title": "A"}, {"id": "b", "title": "B", "dependsOn": []}]}'
    found = read(text, "prd.json")
    assert [(task.title, task.needs) for task in found.tasks.values()] == [("a A", ()), ("b B", ())]
    assert found.reading.marked("1", True) == text.replace('"A"', '"A", "passes": true')


def test_a_file_that_is_only_to_pass_or_stay_is_not_the_tasks():
    lines = [
        "Add `a/b.ts` for Node.js. Make tests/test_a.py pass",
        "Do not touch c.py",
        "Edit run.py, ../d.py",
    ]
    assert list(mentioned(lines)) == ["a/b.ts", "run.py"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("plan.md", "Build a shop.", "no task found.*hillgraph draft plan.md"),
        ("plan.md", "## Task 1: a\n## Task 1: a", ":2: .*under a heading such as `# Recap`"),
        ("tasks.md", "- [ ] 1. a\n  - _Requirements: 1.9_", ":2: requirement 1.9 is not in requirements.md"),
        ("plan.md", "# Status page\n## Task 1: a\n# Admin\n## Task 1: b", ":4: Task 1 is also on line 2"),
        ("tasks.md", "- [ ]* 1. a", ":1: every task is optional"),
        ("tasks.md", "- [ ] T1 a (depends on T9)", ":1: Task 1 depends on Task 9"),
        ("prd.json", "[]", ":1: no list of stories"),
        ("prd.json", '{"userStories": [\n{"title": "a", "passes": "no"}]}', ":2: this story's `passes`"),
        ("prd.json", '{"userStories": [\n\n{"id": 1}]}', ":3: this story's `title`"),
        ("prd.json", '{"userStories": [{"title": "a"},]}', "not valid JSON"),
    ],
)
def test_bad_input_is_named(name, text, message):
    with pytest.raises(InputError, match=message):
        read(text, name)


def holds_together(text, name):
    """Each mark can be set and cleared alone, and the contract that is written out says the same."""
    try:
        found = read(text, name)
    except InputError as error:
        assert re.match(r"\w+\.\w+:\d+: ", str(error))
        return
    done = {id: task.done for id, task in found.tasks.items()}
    for id in done:
        again = read(found.reading.marked(id, not done[id]), name)
        assert {id: task.done for id, task in again.tasks.items()} == done | {id: not done[id]}


@pytest.mark.parametrize("sample", [BARE, SPEC_KIT, KIRO], ids=["bare", "spec-kit", "kiro"])
@given(st.data())
def test_any_jumble_of_a_plan_is_read_or_refused_by_line(sample, data):
    lines = data.draw(st.lists(st.sampled_from(sample.splitlines()), max_size=25, unique=True))
    holds_together("\n".join(lines), "tasks.md")


_WORDS = st.lists(
    st.sampled_from(['"', "a", " ", "\n", "}", "é", "Check: `x`", "- ", "#", "```", "<!--"])
).map("".join)
_STORY = st.fixed_dictionaries(
    {"title": _WORDS},
    optional={"id": _WORDS, "acceptanceCriteria": st.lists(_WORDS), "passes": st.booleans()},
)


@given(st.lists(_STORY, max_size=3), st.sampled_from([None, 2]))
def test_any_story_is_read_or_refused_by_line(stories, indent):
    holds_together(json.dumps({"userStories": stories}, indent=indent), "prd.json")


def test_a_check_on_a_criterions_line_counts_beside_one_under_it():
    [clause] = read("## Task 1: A\nDone when:\n- It works. Check: `a`\n  - Check: `b`\n").every_clause
    assert (clause.text, sorted(clause.checks.values())) == ("It works.", ["a", "b"])


def test_taskmaster():
    found = read(TASKMASTER, "tasks.json")
    assert [(t.id, t.done, t.needs) for t in found.tasks.values()] == [
        ("1", True, ()),
        ("3", False, ("1",)),
        ("2", False, ("1",)),
    ]
    assert [(c.text, c.check) for c in found.clauses["3"]] == [
        ("Tea costs 3 €.", "test -e made0.txt"),
        ("An unknown item is refused", ""),
        (AS_DESCRIBED, ""),
    ]
    assert "Haggle" not in found.tasks["3"].body and "4, 5, 6 are not built" in found.reading.warnings()[0]
    after = json.loads(found.reading.marked("3", True))["master"]["tasks"][2]
    assert [each["status"] for each in (after, *after["subtasks"])] == ["done", "done", "cancelled"]
    holds_together(TASKMASTER, "tasks.json")


def test_taskmasters_tag_is_the_current_one_and_is_never_guessed():
    text = json.dumps({tag: {"tasks": [{"id": 1, "title": tag}]} for tag in ("cart", "tax")})
    state = [Outline('{"currentTag": "tax"}', "state.json")]
    found = PlanFiles(Outline(text, "tasks.json"), beside=lambda name: state)
    assert found.tasks["1"].title == "tax" and "and not cart" in found.reading.warnings()[0]
    assert found.reading.marked("1", True) == text.replace('"tax"}', '"tax", "status": "done"}')
    assert read('{"tasks": [{"id": 1, "title": "untagged"}]}', "tasks.json").tasks["1"].title == "untagged"
    with pytest.raises(InputError, match="which tag to build: cart, tax"):
        read(text, "tasks.json")


def test_a_kiro_bugfix_is_not_held_to_the_bug_and_its_red_test_follows_the_fix():
    bugfix = "### Defect\n1.1 It is 4\n\n### Expected\n2.1 It SHALL\nbe 3\n2.2 It is quick\n"
    text = (
        "- [ ] 1. Show it\n  - **Property 1: Bug Condition**\n  - _Requirements: 1.1_\n"
        "- [ ] 2. Fix it\n  - _Requirements: 1.1, 2.1_\n- [ ] 3. Checkpoint\n"
    )
    found = read(text, beside={"bugfix.md": bugfix})
    assert list(found.tasks) == ["2", "1", "3"] and "no task cites 2.2 of" in found.reading.warnings()[0]
    assert [c.text for c in found.every_clause if c.is_cited] == ["Requirement 2.1: It SHALL be 3"]


def test_an_openspec_change_is_held_to_the_requirements_that_it_adds():
    spec = (
        "## ADDED Requirements\n### Requirement: Prices\nIt SHALL.\n\n#### Scenario: Tea\n- **THEN** 3\n"
        "## REMOVED Requirements\n### Requirement: Barter\n"
    )
    found = read(
        "- [ ] 1.1 A\n## Future work\n- [ ] 2.1 B\n", "changes/a/tasks.md", {"specs/shop/spec.md": spec}
    )
    assert clauses(found) == {
        "AC-1.1.1": (AS_DESCRIBED, ""),
        "AC-Plan.1": ("Requirement: Prices\nIt SHALL.\nScenario: Tea\n- **THEN** 3", ""),
    }
    assert "specs/shop/spec.md" in found.sealed and "2.1 are not built" in found.reading.warnings()[0]


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.md", BARE), ("a.md", KIRO), ("a.json", RALPH), ("a.json", TASKMASTER)],
    ids=range(4),
)
def test_done_marks_are_followed_without_a_new_parse(name, text):
    first = read(text, name)
    for id, task in first.tasks.items():
        text = read(text, name).reading.marked(id, not task.done)
        later = first.at(SimpleNamespace(text={name: text}.get, exists=lambda path: False))
        assert later.tasks[id].done != task.done and later.clauses is first.clauses
        assert later.reading.marked(id, task.done) == read(text, name).reading.marked(id, task.done)
        assert [t.done for t in later.tasks.values()] == [t.done for t in read(text, name).tasks.values()]


def test_tasks_under_headings_such_as_t001():
    text = "## Phase 1\n### T001: A\n**Depends**: T002\n**Acceptance**:\n- [ ] It adds\n### T002 B\n"
    found = read(text)
    assert {id: task.needs for id, task in found.tasks.items()} == {"2": (), "1": ("2",)}
    assert clauses(found)["AC-1.1"][0] == "It adds" and read(found.reading.marked("2", True)).tasks["2"].done


def test_a_mistyped_priority_is_refused():
    text = json.dumps({"tasks": [{"id": 1, "title": "A"}, {"id": 2, "title": "B", "priority": "High"}]})
    assert list(read(text, "tasks.json").tasks) == ["2", "1"]
    with pytest.raises(InputError, match=r"tasks\.json:1: .*`priority`.*'high'"):
        read(text.replace("High", "hihg"), "tasks.json")
