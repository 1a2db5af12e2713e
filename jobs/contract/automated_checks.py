"""Layer 1: the suite has no new failure, no test is dropped, and the task's new tests need its code."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from hillgraph.jobs.contract.earlier_tests import EarlierTests
from hillgraph.jobs.contract.project import Work
from hillgraph.jobs.contract.stored import Automated, Record, Step
from hillgraph.jobs.contract.suite import Suite
from hillgraph.jobs.protocol import Command, Output
from hillgraph.runtime.text.globs import matching

_WITHOUT = "tests without the change"
DOCS = ("*.{md,mdx,rst,adoc}", "docs/", "README*", "CHANGE*")


class AutomatedChecks:
    def __init__(self, work: Work, outputs: Mapping[str, Output]) -> None:
        project, known, baseline = work.project, work.known, Record.of(work.history.baseline)
        tools = project.tools(work.tree, {tool: result.command for tool, result in known.items()})
        self.work, self.suite, self.needs_tests = work, Suite(tools, known, outputs), False
        self.tests = work.tests
        if work.assignment:
            task, reopened = work.tasks[0], work.assignment.repairs
            is_false = task.id in baseline.affected and not work.built(task)
            self.needs_tests = not reopened and work.plan_files.asks_for_tests(task, work.before)
            # An old failure is the task's if its done mark was false, or its tests were written ahead.
            unloadable = {*known["test"].problems} if "test" in known else set()
            here = f"{project.config.origin.workdir}/"  # a runner names its tests from where it runs
            own = (path.removeprefix(here) for path in work.plan_files.own_tests(task))
            owed = [path for path in own if is_false or {path, here + path} & unloadable]
            self.suite = replace(self.suite, edited=work.paths, owed=owed)
        elif (start := baseline.results.get("test")) and start.unrun:
            # Tests that could not run at the start have to pass in the end.
            excused = [name for name in start.problems if name not in start.unrun]
            known = known | {"test": start.model_copy(update={"problems": excused})}
            self.suite = replace(self.suite, known=known)
        self.earlier = EarlierTests(work, self.suite)

    def trial_units(self) -> list[Command]:
        """The new tests on the old code, where they should fail."""
        work = self.work
        if not (self.needs_tests and "test" in self.suite.commands and 0 < len(self.tests) < len(work.paths)):
            return []
        tree = work.before.with_entries(e for e in work.before.changes(work.tree) if e.path in self.tests)
        return [replace(self.suite.tests_on(_WITHOUT, tree), faults=None)]

    @cached_property
    def layer(self) -> Automated:
        checks = dict(self.suite.steps)
        if self.work.assignment and checks["test"].status != "FAIL":
            checks |= {"regression": self._regression(), "new_tests": self._new_tests()}
        statuses = {step.status for step in checks.values()}
        status = "FAIL" if "FAIL" in statuses else "PASS" if "PASS" in statuses else "SKIPPED"
        return Automated(status=status, checks=checks)

    def _regression(self) -> Step:
        if not self.earlier.loss:
            return Step(status="PASS", detail="no test removed or newly skipped")
        # If an edit to the tests may be the cause, it can be explained, in layer 3.
        return Step(status="SKIPPED" if self.tests else "FAIL", detail=self.earlier.loss)

    def _new_tests(self) -> Step:
        if not self.needs_tests:
            return Step(detail="the task requires none")
        suite, others = self.suite, [path for path in self.work.paths if path not in self.tests]
        before, after, without = suite.before("test"), suite.test_result(), suite.test_result(_WITHOUT)
        if not self.tests:
            if fixed := before.since(after):
                return self._proven_by(fixed[0])
            if (after.ran or 0) > (before.ran or 0):
                return Step(detail="the new tests are inside source files, so they cannot be run alone")
            return Step(status="FAIL", detail="the task requires tests, and none was added or changed")
        if after.ran == 0:
            return Step(status="FAIL", detail=f"`{after.command}` finds no test in {', '.join(self.tests)}")
        if _WITHOUT not in suite.outputs or suite.steps["test"].status == "SKIPPED":
            return Step(detail="no test command ran" if others else "the change holds only tests")
        if failing := without.since(before) or without.since(after):
            return self._proven_by(failing[0])
        if others == matching(DOCS, others):
            return Step(detail="the change holds only tests and documents")
        return Step(status="FAIL", detail="the new tests pass without the change, so they do not test it")

    def _proven_by(self, test: str) -> Step:
        return Step(status="PASS", detail=f"{self.suite.outputs['test'].told(test)} fails without the change")
