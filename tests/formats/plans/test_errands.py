"""Steps for a person, and the task that closes a plan."""

import pytest

from hillgraph.formats.plans.errands import closes, is_for_a_person, only_checks
from hillgraph.formats.plans.tasks import AS_DESCRIBED
from tests.formats.plans.test_formats import clauses, read


def test_what_only_a_person_can_do():
    texts = [
        "Deploy to staging",
        "**Step 4: Manual smoke test**",
        "T031 [P] Manual testing on Safari",
        "Manually verify that the icon is sharp",
        "Deploy the login fixes to production",
        "Try it by hand",
        "move this plan to `docs/plans/completed/`",
        "Open a pull request",
    ]
    assert [text for text in texts if not is_for_a_person(text)] == []


def test_work_that_only_sounds_like_it():
    texts = [
        "Manual entry of a price is refused",
        "Manual review of flagged orders",
        "Manual testing of a hook is possible with --dry-run",
        "Manually added items are kept",
        "Deploy script pushes to staging",
        "Deploy script applies changes to staging",
        "Deploy applies changes to staging",
        "Deploy to staging fails without a token",
        "Deploy to staging and fix the health check",
        "Manual test: it opens. Check: `sh open.sh`",
        "Manually verify the sheet. The API refuses a stranger.",
        "Manual test: `sh all.sh` passes",
        "Move the plan to the billing module",
        "Create a PR template",
        "Publish the event to the queue",
        "Get approval status from the API",
        "Verify that a refund can be made by hand",
    ]
    assert list(filter(is_for_a_person, texts)) == []


def test_errands_are_listed_and_nothing_waits_for_them():
    found = read(
        "- [ ] 1. Prices\n  - Acceptance criteria:\n    - Manually check the page\n"
        "- [ ] 2. Deploy to staging\n- [ ] 3. Docs\n  - [ ] move this plan to done/\n"
    )
    assert {id: task.needs for id, task in found.tasks.items()} == {"1": (), "3": ("1",)}
    assert [errand[:2] for errand in found.errands] == [
        ("1", "Manually check the page"),
        ("", "Task 2: Deploy to staging"),
        ("3", "move this plan to done/"),
    ]
    assert (
        clauses(found)["AC-1.2"][0] == AS_DESCRIBED
        and "skip them:\n- move this plan" in found.tasks["3"].body
    )


@pytest.mark.parametrize(
    "body", ["- Write the deploy script", "Set up `ci.yml`", "Check: `sh up.sh`", "Files: `up.sh`"]
)
def test_a_task_that_holds_work_is_built_whatever_its_title(body):
    assert list(read(f"## Task 1: A\n## Task 2: Deploy to staging\n{body}\n").tasks) == ["1", "2"]


def test_a_feature_that_is_called_manual_keeps_its_criteria():
    found = read("## Task 1: A\n## Manual entry\n### Success criteria\n- It is saved\n")
    assert not found.errands and not found.clause("AC-Plan.1").waived


def test_a_closing_task_goes_last_unless_another_needs_it():
    text = "## Task 1: Final verification\n## Task 2: Final price of a cart\n"
    assert [(task.id, task.closes) for task in read(text).tasks.values()] == [("2", False), ("1", True)]
    assert list(read(f"{text}Depends on: Task 1\n").tasks) == ["1", "2"]
    assert closes("Run the full test suite") and not closes("Validate all inputs")


def test_a_requirement_that_a_persons_task_cites_is_still_judged():
    found = read("- [ ] 1. Prices\n- [ ] 2. Manual testing\n  - _Requirements: 1.1_\n")
    assert list(found.tasks) == ["1"] and found.clause("AC-Plan.1").text.startswith("Requirement 1.1")


def test_a_manual_section_ends_with_its_level_and_keeps_its_checks():
    text = "## Task 1: A\n## Verification\n### Manual\n- It is sharp\n- Check: `a`\n### Tests\n- It adds\n"
    assert [clause.waived for clause in read(text).every_clause if clause.is_overall] == [True, False, False]
    assert list(read("## Manual\n- [ ] Describe the flag\n").tasks) == ["1"]


@pytest.mark.parametrize(
    "text",
    [
        "## Task 1: A\n**Manual check:** open it.\nRun: `sh total.sh`\nExpected: PASS\n",
        "## Task 1: A\n- [ ] **Step 2: Manual test**\n- open it\nAcceptance criteria:\n- The total is 0\n",
        "- [ ] 1. Prices\n\n**Manual test:**\n\n- open it\n\n- [ ] 2. The total\n",
    ],
)
def test_a_manual_label_does_not_take_what_follows_its_own_steps(text):
    told = str(read(text).errands)
    assert "total" not in told and ("open it" in told) == ("- open it" in text)


def test_a_closing_task_may_have_work_to_do():
    titles = ["Final verification\nRun: `make test`", "E2E tests", "Final cleanup", "Final check\n- Add docs"]
    found = read("".join(f"## Task {n}: {title}\n" for n, title in enumerate(titles)))
    assert [only_checks(task) for task in found.tasks.values()] == [True, False, False, False]
