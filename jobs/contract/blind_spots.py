"""Find the old failures that keep other tests from running, so that a regression would go unseen."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from hillgraph.formats.plans.plan_files import PlanFiles
from hillgraph.formats.test_reports.results import NOT_INSTALLED, Result, printed, tests_in
from hillgraph.jobs.added_lines import source_of
from hillgraph.jobs.contract.project import Project
from hillgraph.jobs.contract.shortcuts import has_tests
from hillgraph.jobs.contract.suite import RUNS_TESTS, Suite
from hillgraph.jobs.contract.toolchain import MAKEFILES, scripts_in
from hillgraph.jobs.protocol import Output, Tree
from hillgraph.jobs.rules import TEST_FILES
from hillgraph.runtime.text.files import clip

_MISSING = re.compile(
    r"(?:No module named|cannot import name|Cannot find (?:module|package)|Failed to load url|undefined:"
    r"|unresolved import|cannot find \w+|file or directory not found:) ['\"`]?([\w./:@-]+)"
)
_GAVE_UP = re.compile(
    r"stopping after \d+ failures|Interrupted: Test failed|_pytest\.outcomes\.Exit|^Bail out!|\(signal: \d+",
    re.M,
)
_FAILS_FAST = re.compile(r"-failfast\b|\bunittest\b.* -[a-z]*f[a-z]*\b")
_IDLE = re.compile(
    r"(cd|echo|printf|exit|true|rm|mkdir|set|export|source|test|coverage (report|html|xml))\b|[#.\[] ?(?!/)"
    r"|(\w+=\S* *)*$"
)
# These run further commands that cannot be read here.
_OPAQUE = re.compile(r"(?i)(?<![\w./-])(make|tox|nox|just|turbo|nx|lerna|run-s|for|xargs|--workspaces|-ws)\b")


def blind_spots(project: Project, suite: Suite) -> dict[str, str]:
    """By tool. A project that is still to be written has nothing to break, and so has none."""
    results, base = suite.results, project.base
    if not (base.match([*project.test_files, "**/tests.py", "*.rs"]) or any(r.ran for r in results.values())):
        return {}
    found = {
        t: _blind_spot(t, each, suite.outputs[t], base, project.plan_files) for t, each in results.items()
    }
    return {tool: why for tool, why in found.items() if why}


def _blind_spot(tool: str, result: Result, output: Output, base: Tree, plan_files: PlanFiles) -> str:
    """Why a command that fails before any task is built could not show what a task breaks, and the cure."""
    text, key = printed(output), f"`contract.{tool}`"
    if tool == "test" and result.exit_code == NOT_INSTALLED:
        return f"is not installed. Install it, or set {key}."
    if result.ran == 0 and not result.problems and has_tests(base, TEST_FILES):
        return f"runs none of the project's tests. Set {key}."
    if not result.problems or result.exit_code in (None, NOT_INSTALLED):
        return ""
    if result.unrun and not _written_ahead(result, text, base, plan_files):
        what = f"tests cannot run ({result.unrun[0]})" if result.named else "it names no failing test"
        cure = "" if result.named else " Or have the runner write JUnit XML into $HILLGRAPH_REPORTS."
        return f"fails, and {what}. Fix that, or leave them out of {key}.{cure}\n{clip(text, 1500)}"
    if result.unrun == result.problems:  # the final check excuses none of them
        return ""
    steps = list(_steps(result.command, base, "."))
    first = next((n for n, step in enumerate(steps) if tool == "test" and RUNS_TESTS.search(step)), 0)
    if _GAVE_UP.search(text) or any(map(_FAILS_FAST.search, steps)):
        return f"stops at an old failure, {result.problems[0]}. Fix that, or remove the flag, such as -x."
    if behind := [*steps[first + 1 :], *filter(_OPAQUE.search, steps)]:
        return (
            f"fails already ({result.problems[0]}), so `{behind[0]}` may not run in full. "
            f"Fix the failure, or set {key} to a single command."
        )
    return ""


def _written_ahead(result: Result, text: str, base: Tree, plan_files: PlanFiles) -> bool:
    """Whether the tests that cannot run only wait for code that the plan is still to write."""
    tasks = plan_files.open_tasks
    if tests_in([path for task in tasks for path in task.files], result.unrun) == result.unrun:
        return True
    said = " ".join(map(plan_files.wording, tasks))
    there = {part.partition(".")[0] for path in base.paths for part in PurePosixPath(path).parts}
    names = {re.split(r"[./:]", re.sub(r"\.(py|[cm]?[jt]sx?)$", "", n))[-1] for n in _MISSING.findall(text)}
    return bool(names) and names <= {*re.findall(r"[\w-]+", said)} - there


def _steps(command: str, tree: Tree, folder: str, depth: int = 0) -> Iterator[str]:
    """The commands that this one comes to, through make's targets, package scripts and shell scripts."""

    def read(name: str) -> str:
        return source_of(tree, posixpath.normpath(posixpath.join(folder, name)))

    plain = re.sub(r"\\\n|'[^']*'(?<=[;&|].)|\"[^\"]*[;&|][^\"]*\"", " ", command)
    for step in (part.strip(" \t()@-") for part in re.split(r"&&|\|\||[;\n]", plain)):
        inner = None
        if moved := re.fullmatch(r"cd ['\"]?([\w./ -]+)['\"]?", step):
            folder = posixpath.join(folder, moved[1])
        elif target := re.fullmatch(r"(?:make|\$\(MAKE\)) (?:-s )?([\w./-]+)", step):
            rule = rf"^{re.escape(target[1])} *:(?!=)([^#;\n]*)(.*(?:\n(?:\t.*|#.*|(?=\n)))*)"
            if found := re.search(rule, next(filter(None, map(read, MAKEFILES)), ""), re.M):
                inner = "".join(f"make {needed}\n" for needed in found[1].split()) + found[2]
        elif script := re.match(r"(?:npm|pnpm|yarn|bun) (?:run )?([\w:-]+)(?: -- .*)?$", step):
            scripts, name = scripts_in(read("package.json")), script[1]
            if name in scripts:
                inner = "\n".join(scripts.get(each, "") for each in (f"pre{name}", name, f"post{name}"))
        elif file := re.match(r"(?:(?:ba|z)?sh (?:-\w+ )*)?([\w./-]+)", step):
            is_shell = file[1].endswith(".sh") or re.match(r"#!.*sh\b", read(file[1]))
            inner = read(file[1]) if is_shell else None
        if inner and depth < 8:
            yield from _steps(inner, tree, folder, depth + 1)
        elif not _IDLE.match(step):
            yield step
