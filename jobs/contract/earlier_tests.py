"""Run the tests as they were against the new code, so that editing a test cannot hide what the code broke."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

from hillgraph.formats.plans.tasks import Clause
from hillgraph.formats.test_reports.results import Result, printed, tests_in
from hillgraph.jobs.added_lines import source_of
from hillgraph.jobs.contract.project import RUNNER, Work
from hillgraph.jobs.contract.shortcuts import adds_skips, removed_tests
from hillgraph.jobs.contract.stored import Record, edited_tests_id
from hillgraph.jobs.contract.suite import RUNS_TESTS, Suite
from hillgraph.jobs.protocol import Command, Output, Tree
from hillgraph.runtime.execution.commandline import paths_in
from hillgraph.runtime.text.files import clip
from hillgraph.runtime.text.formatting import listed
from hillgraph.runtime.text.globs import literal, matches

_UNIT = "the earlier tests"
_RUST_TESTS = re.compile(r"^#\[cfg\(test\)\]\s*mod \w+ \{$.*?^\}", re.M | re.S)
_SAYS_IT_CHANGES = re.compile(
    r"(?i)(?<!not )(?<!n't )(?<!never )\b(changes?|(?:update|rewrite|adjust|remove|rename)s?)[*:]* "
    r"(?:the )?(?:tests? )?((?:`[^`\n]+`(?:,? and |, )?)+|\w+)"
)
_OBJECTION = (
    "These tests were removed, skipped, or edited where as they were they fail on the new code: {}. That is "
    "allowed only where the task itself asks for it. Otherwise put them back, and fix the code.\n{}"
)


@dataclass(frozen=True)
class EarlierTests:
    work: Work
    suite: Suite

    def units(self) -> list[Command]:
        """In the final check too, as one task may loosen a test and a later one break what it held."""
        work = self.work
        if "test" not in self.suite.commands or not (work.assignment or len(work.history.accepted) > 1):
            return []
        if self._tree.sha == work.tree.sha:
            return []
        units = [self.suite.tests_on(_UNIT, self._tree)]
        for id, clause in self._checks.items():
            suite = replace(self.suite, commands={**self.suite.commands, "test": clause.check})
            units.append(replace(suite.tests_on(id, self._tree), faults=None))
        return units

    @cached_property
    def _checks(self) -> dict[str, Clause]:
        """By unit. A check may run tests, or read fixtures, that the test command leaves out."""
        clauses = (clause for task in self.work.tasks for clause in self.work.plan_files.clauses[task.id])
        due = (c for c in clauses if c.check not in ("", self.suite.commands.get("test")) and not c.waived)
        found = {c.check: c for c in due if self.work.assignment or RUNS_TESTS.search(c.check)}
        return {f"{_UNIT} of {clause.id}": clause for clause in found.values()}

    @cached_property
    def _tree(self) -> Tree:
        """The new code with the earlier tests, and the earlier scripts of the test command."""
        project, before, after = self.work.project, self.work.before, self.work.tree
        scripts = {*map(literal, paths_in(self.suite.commands["test"]))} & {*project.check_scripts}
        changes = [entry for entry in after.changes(before) if not matches(self.work.deletes, entry.path)]
        tests = [e for e in changes if matches([*project.test_files, *scripts], e.path)]
        matter = any(before.exists(entry.path) or entry.path.endswith("conftest.py") for entry in tests)
        tree = after.with_entries(tests) if matter else after
        for path in (entry.path for entry in changes if entry.path.endswith(".rs") and entry not in tests):
            source = source_of(after, path)
            old, new = _RUST_TESTS.search(source_of(before, path)), _RUST_TESTS.search(source)
            if old and source and not (new and new[0] == old[0]):
                restored = source.replace(new[0], old[0]) if new else f"{source}\n{old[0]}\n"
                tree = tree.with_files({path: restored.encode()})
        return tree

    @cached_property
    def _failures(self) -> dict[str, Output]:
        """The tests whose failure only an edit to the tests keeps out of sight, and where each was seen."""
        suite, found = self.suite, dict[str, Output]()
        for id, output in ((id, suite.outputs[id]) for id in [*self._checks, _UNIT] if id in suite.outputs):
            result = suite.test_result(id)
            excused = [] if id == _UNIT else self._excused(self._checks[id], result)
            found |= {name: output for name in result.since(suite.test_result()) if name not in excused}
        return found

    def _excused(self, clause: Clause, result: Result) -> list[str]:
        """A check's failures on the earlier tests that no edit hides, as when it asks for a new test."""
        work, now = self.work, self.suite.outputs.get(clause.id)
        if not (now and now.ok and result.problems):
            return result.problems
        if result.named:
            unloadable = tests_in(work.before.match(work.project.test_files), result.unrun)
            return [name for name in result.unrun if name not in unloadable]
        picks_tests = RUNNER.search(clause.check) or any(path in clause.check for path in work.tests)
        return result.problems if picks_tests or not work.assignment else []

    @property
    def outdated(self) -> list[str]:
        return list(self._failures)

    @cached_property
    def _kept(self) -> list[str]:
        """The attempt's changed test files, but for those that the task is to delete."""
        return [
            path for path in self.work.tests if self.work.assignment and not matches(self.work.deletes, path)
        ]

    @cached_property
    def _removed(self) -> list[str]:
        return removed_tests(self.work.before, self.work.tree, self._kept)

    @cached_property
    def _skips(self) -> str:
        """How fewer of the tests run than did, where none that was removed accounts for that."""
        work, before, after = self.work, self.suite.before("test"), self.suite.test_result()
        if not work.assignment:
            return ""
        if before.command and (after.skipped or 0) > (skipped := before.skipped or 0):
            return f"{after.skipped} tests are skipped, where {skipped} were"
        if self._kept == work.tests and not self._removed and (after.ran or 0) < (before.ran or 0):
            return f"{after.ran or 'no'} tests ran, where {before.ran} did"
        is_unseen = after.skipped is None and adds_skips(work.before, work.tree, self._kept)
        return "a test is marked to be skipped" if is_unseen else ""

    @property
    def loss(self) -> str:
        removed = f"removed: {listed(self._removed)}" if self._removed else ""
        return "; ".join(filter(None, [removed, self._skips]))

    @cached_property
    def unexplained(self) -> list[str]:
        """The tests that the plan does not say it changes, and that no accepted task accounted for.

        Their files stand for those that are skipped, do not load, have no names, or may be hidden.
        """
        if not (self._failures or self.loss):
            return []
        work = self.work
        unrun = [name for id in (_UNIT, *self._checks) for name in self.suite.test_result(id).unrun]
        said = _SAYS_IT_CHANGES.findall("\n".join(map(work.plan_files.wording, work.tasks)))
        named = {_short(name) for _, names in said for name in names.split("`")}
        accepted = [] if work.assignment else work.history.accepted
        settled = {name for attempt in accepted for name in Record.of(attempt.after).outdated}
        left = [n for n in self._failures if n not in settled and (n in unrun or _short(n) not in named)]
        files = [*work.tests] if self._skips else []
        if any(name in unrun or self._failures[name].private for name in left):
            edited = [entry.path for entry in self._tree.changes(work.tree)]
            left, files = [], files + (list(filter(work.before.exists, edited)) or edited)
        allowed = " ".join(names for verb, names in said if verb.lower() == "changes")
        names = [*map(_short, left), *(name for name in self._removed if name not in named)]
        return list(dict.fromkeys([*names, *(path for path in files if f"`{path}`" not in allowed)]))

    def clauses(self) -> list[Clause]:
        """A constraint for the reviewer or a person to decide on, if anything is unexplained."""
        if not self.unexplained:
            return []
        shown = (clip(output.told(printed(output)), 2000) for output in [*self._failures.values()][-1:])
        text = _OBJECTION.format(listed(self.unexplained, 40), "\n".join([self.loss, *shown]).strip())
        return [Clause(text, [], {}, "constraint", edited_tests_id(task := self.work.tasks[-1].id), task)]


def _short(test: str) -> str:
    """A test's name as a person writes it: without its file, its class or its parameters."""
    name = re.sub(r"\[.*| \(.*", "", test).rpartition("::")[2]
    return name.partition("/")[0] if re.match(r"Test\w+/", name) else name
