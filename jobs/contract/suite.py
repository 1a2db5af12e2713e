"""Run the build, the tests, the lint and the checks, and tell new failures from the result branch's."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from hillgraph.formats.plans.tasks import Clause
from hillgraph.formats.test_reports.results import NOT_INSTALLED, Result, printed, read_result, tests_in
from hillgraph.formats.test_reports.runners import reporting
from hillgraph.jobs.contract.stored import Judgement, Step
from hillgraph.jobs.contract.toolchain import TOOLS
from hillgraph.jobs.protocol import Command, Output, Tree
from hillgraph.runtime.text.files import clip

RUNS_TESTS = re.compile(r"(?i)test|jest|mocha|spec")


def check_units(clauses: Iterable[Clause]) -> list[Command]:
    return [Command(clause.id, clause.check) for clause in clauses if clause.check and not clause.waived]


def checked(clause: Clause, output: Output) -> Judgement:
    shown = clip(output.told(printed(output)), 300 if output.ok else 1200)
    evidence = f"`{clause.check}` {output.ending}\n{shown}".strip()
    return Judgement(id=clause.id, task=clause.task, met=output.ok, by="check", evidence=evidence)


@dataclass(frozen=True)
class Suite:
    commands: Mapping[str, str]  # by tool
    known: Mapping[str, Result]  # on the result branch
    outputs: Mapping[str, Output]
    edited: Sequence[str] = ()  # the files that the task changed
    owed: Sequence[str] = ()  # test files whose old failures are the task's to cure

    def units(self) -> list[Command]:
        return [self._unit(tool) for tool in TOOLS if tool in self.commands]

    def _unit(self, tool: str) -> Command:
        line = reporting(self.commands[tool]) if tool == "test" else self.commands[tool]
        return Command(tool, line, faults=None if tool == "lint" else partial(self._faults, tool))

    def _faults(self, tool: str, output: Output) -> int:
        """The graph runs a command with new failures again, in case they are flaky."""
        return len(self._new(tool, read_result(tool, self.commands[tool], output)))

    def tests_on(self, id: str, tree: Tree) -> Command:
        """Build and test another tree."""
        build = f"( {self.commands['build']}\n) >/dev/null 2>&1\n" if "build" in self.commands else ""
        unit = self._unit("test")
        return replace(unit, id=id, command=build + unit.command, tree=tree)

    def test_result(self, id: str = "test") -> Result:
        """Of the unit with this id. Empty if it was not run."""
        output = self.outputs.get(id)
        return read_result("test", self.commands["test"], output) if output else Result()

    @cached_property
    def results(self) -> dict[str, Result]:
        return {tool: read_result(tool, line, self.outputs[tool]) for tool, line in self.commands.items()}

    @cached_property
    def steps(self) -> dict[str, Step]:
        return {tool: self._step(tool) for tool in ("test", "lint", "build")}

    def before(self, tool: str) -> Result:
        before = self.known.get(tool)
        return before if before and before.command == self.commands.get(tool) else Result()

    def _step(self, tool: str) -> Step:
        if tool not in self.commands:
            return Step(detail=f"no {tool} command")
        before, after, output = self.before(tool), self.results[tool], self.outputs[tool]
        if after.exit_code == NOT_INSTALLED == before.exit_code:
            return Step(detail=f"`{after.command}` is not installed")
        owed = tests_in(self.owed, after.problems) if tool == "test" else []
        if (
            tool == "test"
            and after.problems
            and after.problems == before.problems
            and not (after.ran or owed)
        ):
            return Step(detail=f"`{after.command}` fails as it did before, and no test is seen to run")
        if problems := self._new(tool, after):
            fails = "fails in a new way" if before.problems else "fails"
            named = problems[:10] if before.problems and not output.private else []
            new = "".join(f"\nNew: {problem}" for problem in named)
            fault = f"`{after.command}` {'timed out' if after.exit_code is None else fails}{new}"
        elif owed:
            fault = f"the task's own {output.told(owed[0])} still fails"
        else:
            remark = ", as before this change" if after.problems else ""
            return Step(status="PASS", detail=after.summary + remark)
        return Step(status="FAIL", detail=f"{fault}\n{clip(output.told(printed(output)), 3000)}")

    def _new(self, tool: str, after: Result) -> list[str]:
        before = self.before(tool)
        return [each for each in after.since(before) if not self._was_unloadable(each, before)]

    def _was_unloadable(self, test: str, before: Result) -> bool:
        """Tests written ahead of the code first fail as a whole file, and then one by one."""
        file = test.partition("::")[0]
        modules = re.findall(r"^(\S+) \(unittest\.loader\._FailedTest", "\n".join(before.problems), re.M)
        files = [f"{module.replace('.', '/')}.py" for module in modules if f"({module}." in test]
        files += [file] if "::" in test and file in before.problems else []
        return any(not any(path.endswith(file) for path in self.edited) for file in files)
