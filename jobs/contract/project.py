"""What is to be built, and with which commands. Every part of the job reads this."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from hillgraph.formats.plans.outline import label
from hillgraph.formats.plans.plan_files import Anchor, PlanFiles, find_plan_files
from hillgraph.formats.plans.tasks import Task, pattern
from hillgraph.jobs.added_lines import source_of
from hillgraph.jobs.config.contract import ContractSettings
from hillgraph.jobs.contract.answers import answered
from hillgraph.jobs.contract.shortcuts import test_names
from hillgraph.jobs.contract.stored import Assignment, Record
from hillgraph.jobs.contract.toolchain import MAKEFILES, TOOLS, detect
from hillgraph.jobs.protocol import History, JobContext, Measurement, Target, Tree
from hillgraph.runtime.execution.commandline import entering, leading_folder, paths_in
from hillgraph.runtime.text.globs import literal, matching

# Whole words: checkout.py and latest.py are the product.
_CHECKER = re.compile(r"(?i)(check|verify|accept(ance)?|lint|(?<![a-z])(run|self)?test|smoke|e2e)s?(?![a-z])")

RUNNER = re.compile(r"\b(pytest|unittest|jest|vitest|mocha)\b| --test\b")


class Project:
    def __init__(self, context: JobContext) -> None:
        self.context, self.config, self.base = context, context.config, context.base
        self.settings = settings = self.config.contract or ContractSettings()
        self.reviewed = context.models.actor("reviewer") is not None
        # The app has one port, so its reviews take turns.
        self.reviews_at_once = self.reviewed and self.config.search.parallel > 1 and not settings.browser
        anchor = Anchor(self.config.origin.folder, self.config.origin.workdir, context.repo)
        self.plan_files = find_plan_files(
            self.base, settings.plan, settings.contract, settings.spec, anchor, self.config.origin.marking
        )
        if context.journal_format < 3:
            self.plan_files = replace(self.plan_files, builds_all=True)
        self.learnings = settings.learnings or posixpath.join(self.config.origin.folder, "docs/learnings.md")
        self.bookkeeping = [*self.plan_files.sealed, self.learnings]  # only the job writes these

    @cached_property
    def keeps_books(self) -> bool:
        """Whether the run has easyharness's commits and files: if its own are that tool's, or it began so."""
        files = self.plan_files
        lines = [*files.plan.lines, *files.contract.lines] if files.contract else []
        is_theirs = lines and (files.spec or any(label(line)[0] == "complexity" for line in lines))
        return bool(is_theirs) or self.context.journal_format < 3

    def terms(self, tree: Tree, history: History) -> PlanFiles:
        """The plan and the contract, with this tree's done marks and every answer so far."""
        return answered(self.plan_files.at(tree), history.answers, self.reviewed)

    @cached_property
    def subjects(self) -> list[str]:
        """Of the user's latest commits, but for merges."""
        found = (
            line.partition(" ")[2].strip() for line in self.context.commits(self.context.base_commit, 30)
        )
        return [subject for subject in found if not subject.startswith(("Merge ", "Revert "))]

    def task(self, target: Target) -> Task:
        return self.plan_files.tasks[Assignment.of(target).task]

    def tools(self, later: Tree | None = None, known: Mapping[str, str] = {}) -> dict[str, str]:
        """The build, test and lint commands. A `later` tree may bring a missing one, but never swaps one."""
        found = {**(self._detect(later) if later else {}), **self._detected, **known}
        chosen = {tool: getattr(self.settings, tool) for tool in TOOLS}
        tools = {tool: found.get(tool) if command is None else command for tool, command in chosen.items()}
        return {tool: command for tool, command in tools.items() if command}

    def _detect(self, tree: Tree, planned: Sequence[str] = ()) -> dict[str, str]:
        repo, folder = self.context.repo, self.config.origin.workdir
        return {
            tool: entering(folder, repo, line) for tool, line in detect(tree, repo, planned, folder).items()
        }

    @cached_property
    def _detected(self) -> dict[str, str]:
        return self._detect(self.base, self.plan_files.planned)

    def commands(self) -> dict[str, str]:
        checks = {clause.id: clause.check for clause in self.plan_files.every_clause if clause.check}
        return self.tools() | checks | ({"app": app.start} if (app := self.settings.browser) else {})

    @cached_property
    def test_files(self) -> list[str]:
        """Globs. They include the files that the plan only ever calls tests, such as Django's tests.py."""
        named = [each for task in self.plan_files.tasks.values() for each in task.files.items()]
        code = {path for path, action in named if action != "test"}
        own = (pattern(path) for path, _ in named if path not in code)
        return ["**/conftest.py", *self.settings.test_files, *own]

    @cached_property
    def check_scripts(self) -> list[str]:
        """Globs of the files that do the checking, but for the tests that a runner is given."""
        scripts: set[str] = set()
        for command in self.commands().values():
            folder = leading_folder(command)[0]
            for word in paths_in(command, r"[\w./-]+"):
                name = word.removeprefix(f"{folder}/")
                if RUNNER.search(command) and test_names(source_of(self.base, word)):
                    continue
                if word != folder and _CHECKER.search(name):
                    scripts.add(word)
                elif name == "make":
                    scripts |= {word.removesuffix("make") + makefile for makefile in MAKEFILES}
        return [literal(p) for p in sorted(scripts) if self.base.exists(p) or p in self.plan_files.planned]


class Work:
    """What one evaluation judges: an attempt at one task or, in the final check, every task."""

    def __init__(self, project: Project, measurement: Measurement) -> None:
        self.project, self.history, self.tree = project, measurement.history, measurement.tree
        self.plan_files = project.terms(self.tree, self.history)
        self.tasks, self.before = list(self.plan_files.tasks.values()), project.base
        self.attempt, self.assignment = measurement.attempt, None  # the final check has neither
        if measurement.attempt and measurement.parent:
            self.assignment = Assignment.of(measurement.attempt.target)
            self.tasks, self.before = [self.plan_files.tasks[self.assignment.task]], measurement.parent
        self.deletes = [glob for task in self.tasks for glob in task.patterns("delete")]
        self.known = Record.of(self.history.incumbent).results  # of the result branch, by tool

    @cached_property
    def paths(self) -> list[str]:
        return [entry.path for entry in self.before.changes(self.tree)]

    @cached_property
    def tests(self) -> list[str]:
        """The test files that were changed."""
        return matching(self.project.test_files, self.paths)

    def built(self, task: Task) -> list[str]:
        """The files that a task's accepted attempts changed."""
        kept = (a.change for a in self.history.accepted if Assignment.of(a.target).task == task.id)
        return [path for change in kept if change for path in change.files]
