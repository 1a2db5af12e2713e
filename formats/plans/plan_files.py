"""Find a plan, its contract and its spec, and read them together."""

import posixpath
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from hillgraph.formats.plans import headings, kiro, ralph, spec_kit
from hillgraph.formats.plans.contract import read_contract, read_spec, remarks, written
from hillgraph.formats.plans.criteria import numbered
from hillgraph.formats.plans.errands import asks_for_work, closes, is_for_a_person
from hillgraph.formats.plans.outline import Outline, Part, item_in, says_none
from hillgraph.formats.plans.plan import Beside, Plan
from hillgraph.formats.plans.tasks import AS_DESCRIBED, FOR_A_PERSON, Clause, Errand, Kind, Task
from hillgraph.formats.plans.validation import validation_criteria
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.execution.commandline import entering, names_folder
from hillgraph.runtime.git.store import Tree
from hillgraph.runtime.text.files import clip

# The first that finds a task reads the file, so those with the surest sign come first.
FORMATS = (ralph.Ralph, headings.Headings, spec_kit.SpecKit, kiro.Kiro, headings.Phases, kiro.Unnumbered)
MAX_BACKGROUND = 60_000  # characters of one file, which go into every prompt
_CITED = ("Requirement ", "User story ", "Scenario ")  # how a criterion from a companion file starts
_OLD_TESTS = re.compile(
    r"(?i)\W*((all|the|run|covered by) )*(existing|current|old|manual|no (new )?tests?\b)"
    r"|\W*all tests (must )?pass|.*\b(still pass|keeps? passing|continues? to pass|manually)"
)


class NoTasks(InputError):
    pass


@dataclass(frozen=True)
class Anchor:
    """For a plan of one package in a repository: where its paths start, and where its checks run."""

    folder: str = ""
    workdir: str = ""
    repo: Path = Path()

    def task(self, task: Task) -> Task:
        files = {posixpath.join(self.folder, path): action for path, action in task.files.items()}
        where = f"The paths in this task start at `{self.folder}/`.\n\n" if self.folder else ""
        return replace(task, files=files, body=where + task.body)

    def command(self, command: str) -> str:
        is_nested = self.workdir and (self.repo / self.workdir / self.workdir).exists()
        from_root = names_folder(command, self.workdir) and not is_nested
        return entering("" if from_root else self.workdir, self.repo, command)


_AT_ROOT = Anchor()


@dataclass
class PlanFiles:
    plan: Outline
    contract: Outline | None = None  # without one, the criteria are the plan's own
    spec: Outline | None = None
    beside: Beside = lambda name: None
    anchor: Anchor = _AT_ROOT

    def __post_init__(self) -> None:
        plan, contract = self.plan, self.contract
        given = read_contract(contract) if contract else None
        self.reading = self._recognised(given)
        self.errands: list[Errand] = []
        own = self.reading.criteria() if given is None else {}
        self.tasks = self._to_build(given or {}, own)  # in build order
        self.clauses = given or numbered(
            {id: _less_errands(own.get(id, [])) for id in own if id in self.tasks}
        )
        if contract:
            self._check_same_tasks(contract)
        last, ids = [*self.tasks][-1], {clause.id for clause in self.every_clause}
        overall = _overall(contract, contract.tasks(), "All") if contract else []
        overall += [clause for clause in _overall(plan, self.reading.parts, "Plan") if clause.id not in ids]
        # Beside a contract they are like a spec's scenarios: judged, but neither ticked nor amended.
        kind: Kind = "scenario" if contract else "criterion"
        self.clauses[last] += [replace(clause, task=last, kind=kind) for clause in overall]
        if not all(clause.waived for clause in overall):
            self.tasks[last] = replace(self.tasks[last], closes=True)
        for scenario in read_spec(self.spec, self.tasks, (contract or plan).name) if self.spec else ():
            self.clauses[scenario.task].append(scenario)
        for clause in self.every_clause:
            clause.placed = self.anchor.command
        left = (
            c for c in self.every_clause if c.for_person and (c.is_overall or not self.tasks[c.task].done)
        )
        for clause in left:
            text, task = (
                clause.text.removeprefix(FOR_A_PERSON).strip(),
                "" if clause.is_overall else clause.task,
            )
            if not any(each.task == task and text.startswith(each.text) for each in self.errands):
                self.errands.append(Errand(task, text, clause.lines[0]))
        self.errands.sort(key=lambda errand: errand.line)

    def _to_build(self, contracted: Collection[str], own: dict[str, list[Clause]]) -> dict[str, Task]:
        """Without what is for a person, and with the closing tasks last, unless another needs them."""
        every, tasks = self.reading.tasks, {}
        for id, task in every.items():
            is_held = id in contracted or task.lists_files
            is_held = is_held or any(c.checks or c.text.startswith(_CITED) for c in own.get(id, ()))
            if is_for_a_person(task.title) and not (is_held or task.done or asks_for_work(task.body)):
                self.errands.append(Errand("", f"Task {id}: {task.title}", task.line))
                continue
            lines = task.body.split("\n")
            for at, item in ((at, item_in(line)) for at, line in enumerate(lines)):
                if item["bullet"] and is_for_a_person(text := lines[at][item.end() :]):
                    is_open = not (task.done or "x" in (item["box"] or "").lower())
                    self.errands += [Errand(id, text, task.line)] if is_open else []
                    lines[at] += " (left to a person: skip it)"
            tasks[id] = self.anchor.task(replace(task, body="\n".join(lines), closes=closes(task.title)))
        if not tasks:
            raise self.plan.error(self.errands[0].line, "every task is for a person. Add one to build.")
        if len(tasks) < len(every):
            tasks = {id: replace(t, needs=tuple(filter(tasks.get, t.needs))) for id, t in tasks.items()}
        needed, late = set[str](), set[str]()
        for task in reversed(tasks.values()):
            if task.closes and task.id not in needed:
                late.add(task.id)
            else:
                needed.update(task.needs)
        return {id: tasks[id] for id in sorted(tasks, key=late.__contains__)}

    def _recognised(self, given: dict[str, list[Clause]] | None) -> Plan:
        name = self.plan.name
        for format in FORMATS:
            if (reading := format(self.plan, self.beside, given)).parts:
                return reading
        forms = "a heading like `### Task 1: name` or a checkbox like `- [ ] 1. name`"
        other = f"have a plan written from this text with `hillgraph draft {name}`"
        if not name.endswith("tasks.md") and (tasks := self.beside("tasks.md")):
            other = f"run {tasks.name}"
        raise NoTasks(f"{name}:1: no task found. Give each {forms}, or {other}.")

    def _check_same_tasks(self, contract: Outline) -> None:
        for task in (task for task in self.tasks.values() if task.id not in self.clauses):
            cure = f"Add `## Task {task.id}: {task.title}` and its criteria to {contract.name}."
            raise self.plan.error(task.line, f"Task {task.id} has no contract. {cure}")
        for part in contract.tasks():
            if part.id in self.clauses and part.id not in self.tasks:
                problem = f"Task {part.id} is not in {self.plan.name}. Add it there, or remove it."
                raise contract.error(part.start, problem)

    def at(self, tree: Tree) -> "PlanFiles":
        """With the done marks and amendments that this tree holds."""
        contract = _outline(tree, self.contract_path) if tree.exists(self.contract_path) else None
        return replace(self, plan=_outline(tree, self.plan.name), contract=contract)

    def contracted(self) -> "PlanFiles":
        """With the plan's own criteria written out as a contract, which can be amended."""
        if self.contract:
            return self
        parts = [written(task, self.clauses[id], is_met=task.done) for id, task in self.tasks.items()]
        return replace(self, contract=Outline("\n".join(["# Contract\n", *parts]), self.contract_path))

    @property
    def contract_path(self) -> str:
        return self.contract.name if self.contract else names_beside(self.plan.name, "contract")[0]

    @property
    def paths(self) -> list[str]:
        return [each.name for each in (self.plan, self.contract, self.spec, self.reading.companion) if each]

    @property
    def sealed(self) -> list[str]:
        """Its files, and those that would be read if they were there."""
        name = self.plan.name
        return [*self.paths, *names_beside(name, "contract"), *names_beside(name, "sdd-spec")]

    @property
    def planned(self) -> list[str]:
        """Every task's files."""
        return [path for task in self.tasks.values() for path in task.files]

    @property
    def open_tasks(self) -> list[Task]:
        return [task for task in self.tasks.values() if not task.done]

    @property
    def every_clause(self) -> list[Clause]:
        return [clause for id in self.tasks for clause in self.clauses[id]]

    @property
    def unchecked(self) -> list[Clause]:
        """What only a reviewer can judge."""
        return [
            clause
            for clause in self.every_clause
            if clause.is_judged and not (clause.checks or clause.waived)
        ]

    @property
    def backgrounds(self) -> dict[str, str]:
        """What the plan and the contract say outside their tasks, by file. Rules for every task are there."""
        texts = {self.plan.name: self.reading.background()}
        if contract := self.contract:
            texts[contract.name] = contract.outside(p for p in contract.own_tasks if p.id in self.tasks)
        return texts

    @property
    def background(self) -> str:
        texts = []
        for name, text in self.backgrounds.items():
            texts.append(clip(text, MAX_BACKGROUND))
            texts += [f"Read all of it in {name}."] if len(text) > MAX_BACKGROUND else []
        if other := self.reading.companion:
            texts.append(
                f"The feature's requirements are in `{other.name}`, and its design may be beside it."
            )
        return "\n\n".join(filter(None, texts))

    def clause(self, id: str) -> Clause:
        return next(clause for clause in self.every_clause if clause.id == id)

    def remarks(self, task: Task) -> str:
        return remarks(self.contract, task.id, self.clauses[task.id]) if self.contract else ""

    def wording(self, task: Task) -> str:
        """All that the plan and the contract ask of a task."""
        return "\n".join([task.title, task.body, *(clause.wording for clause in self.clauses[task.id])])

    def own_tests(self, task: Task) -> list[str]:
        """Its `Test:` files. One that another open task names may hold that task's tests, written ahead."""
        shared = {path for other in self.open_tasks if other.id != task.id for path in other.files}
        return [path for path, action in task.files.items() if action == "test" and path not in shared]

    def asks_for_tests(self, task: Task, tree: Tree) -> bool:
        """Whether the task must bring tests of its own, as opposed to keeping old ones passing."""
        asked = [c.text for c in self.clauses[task.id] if c.kind == "test requirement" and not c.checks]
        asked = [text for text in asked if not says_none(text.partition(": ")[2] or text)]  # "Unit: none"
        has_new_file = any(not tree.match([glob]) for glob in task.patterns("test"))
        return has_new_file or any(not _OLD_TESTS.match(text) for text in asked)


def find_plan_files(
    tree: Tree, path: str, contract: str | None = None, spec: str | None = None, anchor: Anchor = _AT_ROOT
) -> PlanFiles:
    """A contract or a spec that is not given is looked for beside the plan."""
    plan, paths = _outline(tree, path), {path.lower(): path for path in tree.paths}

    def found(given: str | None, kind: str) -> Outline | None:
        names = [given, *(paths.get(name.lower()) for name in names_beside(plan.name, kind))]
        return next((_outline(tree, name) for name in names if name), None)

    @cache
    def beside(name: str) -> Outline | None:
        path = posixpath.join(posixpath.dirname(plan.name), name)
        return _outline(tree, path) if tree.exists(path) else None

    terms = found(contract, "contract")
    if not terms and plan.name.lower().endswith(("contract.md", "sdd-spec.md")):
        raise InputError(f"{plan.name} is not the plan. Name the plan, and this file is found beside it.")
    return PlanFiles(plan, terms, found(spec, "sdd-spec"), beside, anchor)


def names_beside(plan: str, kind: str) -> list[str]:
    """The names that a plan's `contract` or `sdd-spec` may have, the usual one first."""
    folder, stem = posixpath.split(posixpath.splitext(plan)[0])
    names = [f"{stem}-{kind}.md"]
    if stem.lower().endswith("plan"):
        names.insert(len(stem) > 4, f"{stem[:-4]}{kind}.md")
    return [posixpath.join(folder, name) for name in names]


def _less_errands(clauses: list[Clause]) -> list[Clause]:
    """With the criteria that are for a person waived. The task is still held to something."""
    for clause in (c for c in clauses if not c.checks and is_for_a_person(c.text)):
        clause.text = f"{FOR_A_PERSON} {clause.text}"
    is_free = any(c.for_person for c in clauses) and all(c.waived for c in clauses)
    return [*clauses, Clause(AS_DESCRIBED, clauses[0].lines)] if is_free else clauses


def _outline(tree: Tree, path: str) -> Outline:
    path = posixpath.normpath(path)
    return Outline(tree.text(path), path)


def _overall(outline: Outline, tasks: list[Part], name: str) -> list[Clause]:
    """What a file asks of the work as a whole."""
    found = validation_criteria(outline, outline.unowned(tasks))
    return [replace(clause, id=f"AC-{name}.{n}") for n, clause in enumerate(found, 1)]
