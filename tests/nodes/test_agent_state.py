"""What an agent or a plug-in leaves in a dot-folder is no part of its change."""

import pytest

import hillgraph
from tests.jobs.skills.samples import GOOD, WEAK
from tests.kit import git, statuses
from tests.metric import BUMP, quick_files


def leave(*paths):
    return "; ".join(f"mkdir -p $(dirname {path}); echo x > {path}" for path in paths)


def delivered(root, summary):
    return git(root, "diff", "--name-only", "work", summary["branch"]).split()


@pytest.mark.parametrize("scope", ["src/**", "**"])
def test_state_is_dropped_with_a_note_and_costs_no_attempt(repo, scope):
    root = repo(quick_files({"tests/t.sh": ""}, scope=[scope], harness={"sealed": ["tests/**"]}))
    state = leave(".serena/.gitignore", ".omc/a/package.json", "src/.cache/k", "tests/.hypothesis/k")
    crowd = "mkdir .index; (cd .index; seq 5001 | xargs touch); git init -q .plugin"
    summary = hillgraph.run(root, agent=f"{state}; {crowd}; {BUMP}", max_iterations=1)
    assert (statuses(summary), delivered(root, summary)) == (["accepted"], ["src/n.txt"])
    [note] = [warning for warning in summary["warnings"] if "dropped" in warning]
    assert ".index/, .omc/, .plugin/, .serena/, src/.cache/, tests/.hypothesis/" in note


def test_state_alone_is_no_change(repo):
    summary = hillgraph.run(repo(quick_files(scope=["**"])), agent=leave(".crush/db"), max_iterations=1)
    assert statuses(summary) == ["no_change"]


@pytest.mark.parametrize(
    ("settings", "path", "kept"),
    [
        ({"scope": ["**"]}, ".github/workflows/ci.yml", True),
        ({}, ".github/workflows/ci.yml", False),
        ({"scope": ["src/**", ".tables/**"]}, ".tables/a", True),
        ({"scope": ["**"], "goal": "keep results in .tables/"}, ".tables/a", True),
        ({"scope": ["**"], "goal": "keep results in db.tables"}, ".tables/a", False),
        ({"scope": ["**"]}, ".config/new", True),
        ({}, ".config/new", False),
    ],
)
def test_a_dot_folder_that_belongs_to_the_work_is_delivered(repo, settings, path, kept):
    root = repo(quick_files({".config/old": ""}, **settings))
    summary = hillgraph.run(root, agent=f"{leave(path)}; {BUMP}", max_iterations=1)
    assert delivered(root, summary) == ([path, "src/n.txt"] if kept else ["src/n.txt"])


def test_a_tracked_file_or_a_sealed_dot_folder_is_still_guarded(repo):
    root = repo(quick_files({".config/old": ""}, harness={"sealed": [".ci/**"]}))
    for path, status in ((".config/old", "rejected"), (".ci/run", "tampered")):
        assert statuses(hillgraph.run(root, agent=f"{leave(path)}; {BUMP}", max_iterations=1)) == [status]


def test_a_task_adds_the_dot_folder_that_it_names_and_no_other(repo):
    plan = {
        "plan.md": "### Task 1: Deploy\nDescribe the service in `.deploy/`.\n",
        "contract.md": "## Task 1: Deploy\n- [ ] AC-1.1: Described\n  - Check: `ls -a | grep deploy`\n",
    }
    root = repo(plan)
    summary = hillgraph.run(root, agent=leave(".deploy/app.yml", ".omc/state"))
    assert summary["outcome"] == "complete"
    assert [path for path in delivered(root, summary) if path[0] == "."] == [".deploy/app.yml"]


def test_a_skill_in_a_dot_folder_is_improved_without_the_state_beside_it(repo, tmp_path, no_sandbox):
    main = ".claude/skills/deploy/SKILL.md"
    root = repo({main: WEAK, "hillgraph.yaml": {"job": "skills", "scope": [".claude/skills/**"]}})
    (tmp_path / "good").write_text(GOOD)
    state = leave(".claude/settings.local.json", ".claude/skills/deploy/.omc/log")
    summary = hillgraph.run(root, agent=f"cat {tmp_path}/good > {main}; {state}", max_iterations=1)
    assert (statuses(summary), delivered(root, summary)) == (["accepted"], [main])
