"""What a task's implementer may change."""

import json
import re
import shutil
import tomllib
from typing import Any

from hillgraph.formats.plans.tasks import Task, pattern
from hillgraph.jobs.contract.project import Project
from hillgraph.jobs.contract.stored import Assignment
from hillgraph.jobs.protocol import Rules, Target, Tree
from hillgraph.runtime.execution.installers import take_entry_points, take_packages
from hillgraph.runtime.text.globs import literal, matches, matching, under

_SHADOWS = "/{pytest,_pytest,unittest,ruff,flake8}{,.py}"  # `python -m` would run these instead
_MANIFESTS = ["**/package.json", "**/pyproject.toml"]
# What a project that has no test yet also needs, to get its first. A runner's settings open only by name.
_RUNNERS = [f"{tool}.config.{end}" for tool in ("jest", "vitest", "eslint") for end in ("js", "mjs", "ts")]
_SETUP = [f"**/{n}" for n in (".gitignore", "pytest.ini", "ruff.toml", ".flake8", ".mocharc.json", *_RUNNERS)]
_NPM_LISTS = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")
_FROM_ELSEWHERE = re.compile(r"[:/@]|^\.|\.tgz$")  # a path, a URL or an alias could stand in for the runner


def rules(project: Project, target: Target | None) -> Rules:
    config, plan_files = project.config, project.plan_files
    tasks = [project.task(target)] if target else plan_files.tasks.values()
    named = list(dict.fromkeys(path for task in tasks for path in _opened_by(project, task)))
    edits_tests = target and Assignment.of(target).edits_tests
    frozen = [*([] if edits_tests else project.test_files), *project.check_scripts]
    # Naming `src/` does not name the tests in it.
    thawed = [f"!{pattern(path)}" for path in named if target and matching(frozen, [path, f"{path}/any"])]
    usual = Rules(config.scope or ["**"])
    scope = [*usual.scope, *(pattern(path) for path in named if not usual.allows(path))]
    if not config.scope:
        scope += _MANIFESTS + (_SETUP if target and Assignment.of(target).sets_up else [])
        scope += ["**/conftest.py"] if edits_tests else []
    shadows = [under(config.origin.workdir, _SHADOWS)]
    sealed = [*map(literal, project.bookkeeping), *([] if project.base.match(shadows) else shadows)]
    sealed, frozen = [*config.harness.sealed, *sealed], [*frozen, *thawed, *config.harness.frozen]
    return Rules(scope, sealed, frozen, config.harness.hidden, " ".join(map(plan_files.wording, tasks)))


def _opened_by(project: Project, task: Task) -> list[str]:
    """A mention never widens the scope or opens a check script. It opens a test if there is a reviewer."""
    if task.lists_files:
        return [*task.files]
    closed = [*project.check_scripts, *([] if project.reviewed else project.test_files)]
    in_scope = matching(project.config.scope or ["**"], task.files)
    return [path for path in in_scope if not matches(closed, path)]


def objection(project: Project, before: Tree, after: Tree, target: Target) -> str | None:
    """Any task may add a package or an entry point. The rest of a manifest sets up the tests."""
    if project.config.scope or Assignment.of(target).sets_up:
        return None
    named = Rules(["**", *project.task(target).patterns()])
    for path in matching(_MANIFESTS, [entry.path for entry in before.changes(after)]):
        if not named.allows(path) and (problem := beyond_packages(before, after, path)):
            return (
                f"sealed file changed: {path}, to which this task may only add packages or scripts: {problem}"
            )
    return None


def beyond_packages(before: Tree, after: Tree, path: str) -> str | None:
    """What a change to a manifest does besides adding entry points and packages from the registry."""
    if not (before.exists(path) and after.exists(path)):
        return "it is added or removed"
    try:
        (old_rest, old), (new_rest, new) = (_split(path, tree.text(path)) for tree in (before, after))
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        return f"it cannot be read ({error})"
    if changed := [key for key in old_rest | new_rest if old_rest.get(key) != new_rest.get(key)]:
        return f"`{changed[0]}` is changed"
    if gone := sorted(old - new):
        return f"{' '.join(gone[0]).strip()} is changed or removed"
    for name, spec in sorted(new - old):
        group, is_entry_point, program = name.partition(": ")
        if not is_entry_point and _FROM_ELSEWHERE.search(spec):
            return f"{name} {spec} is not from the registry".strip()
        if group == "pytest11" or (group.endswith("scripts") and _is_tool(program)):
            return f"{name} could change how it is checked"
    return None


def _is_tool(name: str) -> bool:
    return bool(
        shutil.which(name) or re.fullmatch(r"(python|pip)[\d.]*|py\.?test|ruff|flake8|mypy|coverage", name)
    )


def _split(path: str, text: str) -> tuple[dict[str, Any], set[tuple[str, str]]]:
    """A manifest's other settings, and each package with its version, or entry point with its function."""
    if path.endswith(".json"):
        data = json.loads(text)
        return data, {(name, str(spec)) for key in _NPM_LISTS for name, spec in data.pop(key, {}).items()}
    data = tomllib.loads(text)
    return data, {("", each) for each in take_packages(data)} | take_entry_points(data)
