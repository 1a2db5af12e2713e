"""Find a plan, its contract and its spec, and read them together."""

import posixpath
import re
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

from hillgraph.formats.plans import headings, json_plans, kiro, spec_kit
from hillgraph.formats.plans.contract import read_contract, read_spec, remarks
from hillgraph.formats.plans.criteria import numbered
from hillgraph.formats.plans.marking import Marked, Marking
from hillgraph.formats.plans.outline import Outline, says_none
from hillgraph.formats.plans.plan import Beside, Plan
from hillgraph.formats.plans.tasks import Clause, Kind, Task
from hillgraph.formats.plans.to_build import to_build, waiving, with_criteria
from hillgraph.formats.plans.validation import validation_criteria
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.execution.commandline import entering, names_folder
from hillgraph.runtime.git.store import Tree
from hillgraph.runtime.text.files import clip
from hillgraph.runtime.text.globs import literal

# The first that finds a task reads the file, so those with the surest sign come first.
FORMATS = (
    json_plans.Taskmaster,
    json_plans.Ralph,
    headings.Headings,
    spec_kit.SpecKit,
    kiro.Kiro,
    headings.Phases,
    kiro.Unnumbered,
)
_BESIDE_TASKS = ("requirements.md", "bugfix.md", "design.md", "proposal.md", "spec.md")
MAX_BACKGROUND = 60_000  # characters of one file, which go into every prompt
_TICK = re.compile(r"\[[xX]\]")
_OLD_TESTS = re.compile(
    r"(?i)\W*((all|the|run|covered by) )*(existing|current|old|manual|no (new )?tests?\b)"
    r"|\W*all tests (must )?pass|.*\b(still pass|keeps? passing|continues? to pass|manually)"
)


class NoTasks(InputError):
    def __init__(self, outline: Outline) -> None:
        super().__init__(f"{outline.name}:1: no task found. {self.cure(outline)}")
        self.outline = outline

    @staticmethod
    def cure(outline: Outline) -> str:
        forms = "a heading like `### Task 1: name` or a checkbox like `- [ ] 1. name`"
        other = f"have a plan written from this text with `hillgraph draft {outline.name}`"
        return f"Give each task {forms}, or {other}."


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
    beside: Beside = lambda name: []
    anchor: Anchor = _AT_ROOT
    marking: Marking | None = None  # a model's, which stands in for the readers
    builds_all: bool = False  # even a task that is for a person, as stored runs of earlier releases did

    def __post_init__(self) -> None:
        plan, contract = self.plan, self.contract
        given = read_contract(contract) if contract else None
        self.reading, self._latest = self._recognised(given), self
        own = self.reading.criteria() if given is None else {}
        tasks, self.errands = to_build(
            self.reading, own, self.reading.tasks if self.builds_all else given or {}
        )
        self.tasks = {id: self.anchor.task(task) for id, task in tasks.items()}  # in build order
        self.clauses = numbered({id: own[id] for id in tasks}) if given is None else given  # by task
        if contract:
            self._check_same_tasks(contract)
        last, ids = [*self.tasks][-1], {clause.id for clause in self.every_clause}
        terms = validation_criteria(contract, contract.unowned(contract.tasks())) if contract else []
        # What a person's task is the last to cite still has to hold.
        cited = [clause for id in own if id not in tasks for clause in own[id] if clause.is_cited]
        overall = _overall(contract, terms, "All") if contract else []
        overall += [c for c in _overall(plan, [*self.reading.overall(), *cited], "Plan") if c.id not in ids]
        # Beside a contract they are like a spec's scenarios: judged, but neither ticked nor amended.
        kind: Kind = "scenario" if contract else "criterion"
        self.clauses[last] += [replace(clause, task=last, kind=kind) for clause in overall]
        if not all(clause.waived for clause in overall):
            self.tasks[last] = replace(self.tasks[last], closes=True)
        for scenario in read_spec(self.spec, self.tasks, (contract or plan).name) if self.spec else ():
            self.clauses[scenario.task].append(scenario)
        for clause in self.every_clause:
            clause.placed = self.anchor.command
        self.errands = with_criteria(self.errands, self.every_clause, self.tasks)

    def _recognised(self, given: dict[str, list[Clause]] | None) -> Plan:
        name = self.plan.name
        if self.marking:
            return Marked(self.plan, self.beside, self.marking)
        tasks = self.beside("tasks.md") if posixpath.basename(name).lower() in _BESIDE_TASKS else []
        for format in [headings.Headings] if tasks else FORMATS:
            if (reading := format(self.plan, self.beside, given)).parts:
                return reading
        if tasks:
            raise InputError(f"{name} says what is wanted, and the tasks are beside it: run {tasks[0].name}.")
        raise NoTasks(self.plan)

    def _check_same_tasks(self, contract: Outline) -> None:
        for task in (task for task in self.tasks.values() if task.id not in self.clauses):
            cure = f"Add `## Task {task.id}: {task.title}` and its criteria to {contract.name}."
            raise self.plan.error(task.line, f"Task {task.id} has no contract. {cure}")
        for part in contract.tasks():
            if part.id in self.clauses and part.id not in self.tasks:
                problem = f"Task {part.id} is not in {self.plan.name}. Add it there, or remove it."
                raise contract.error(part.start, problem)

    def at(self, tree: Tree) -> "PlanFiles":
        """With the done marks and amendments that this tree holds. Only an amendment needs a new parse."""
        known, path, text = self._latest, self.contract_path, tree.text(self.plan.name)
        terms = tree.text(path) if tree.exists(path) else ""
        old = known.contract.source if known.contract else ""
        if (text, terms) == (known.plan.source, old):
            return known
        if _TICK.sub("[ ]", terms) != _TICK.sub("[ ]", old) or text.count("\n") + 1 != len(known.plan.lines):
            later = replace(
                self, plan=Outline(text, self.plan.name), contract=Outline(terms, path) if terms else None
            )
        else:
            later = copy(known)
            later.reading = known.reading.remarked(text)
            later.plan = later.reading.outline
            later.contract = known.contract and known.contract.remarked(terms)
            marks = ((task, later.reading.tasks[id].done) for id, task in known.tasks.items())
            later.tasks = {t.id: t if t.done == done else replace(t, done=done) for t, done in marks}
        self._latest = later
        return later

    @property
    def contract_path(self) -> str:
        return self.contract.name if self.contract else names_beside(self.plan.name, "contract")[0]

    @property
    def paths(self) -> list[str]:
        return [each.name for each in (self.plan, self.contract, self.spec, *self.reading.companions) if each]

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

    @cached_property
    def background(self) -> str:
        texts = []
        for name, text in self.backgrounds.items():
            texts.append(clip(text, MAX_BACKGROUND))
            texts += [f"Read all of it in {name}."] if len(text) > MAX_BACKGROUND else []
        if names := ", ".join(
            f"`{each.name}`" for each in self.reading.companions if each.name.endswith(".md")
        ):
            texts.append(f"The feature's requirements are in {names}, and its design may be beside the plan.")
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
    tree: Tree,
    path: str,
    contract: str | None = None,
    spec: str | None = None,
    anchor: Anchor = _AT_ROOT,
    marking: str = "",
) -> PlanFiles:
    """A contract or a spec that is not given is looked for beside the plan."""
    plan, paths = _outline(tree, path), {path.lower(): path for path in tree.paths}

    def found(given: str | None, kind: str) -> Outline | None:
        names = [given, *(paths.get(name.lower()) for name in names_beside(plan.name, kind))]
        return next((_outline(tree, name) for name in names if name), None)

    @cache
    def beside(name: str) -> list[Outline]:
        path = posixpath.normpath(posixpath.join(literal(posixpath.dirname(plan.name)), name))
        return [_outline(tree, each) for each in tree.match([f"/{path.lstrip('/')}"])]

    terms = found(contract, "contract")
    if not terms and plan.name.lower().endswith(("contract.md", "sdd-spec.md")):
        raise InputError(f"{plan.name} is not the plan. Name the plan, and this file is found beside it.")
    return PlanFiles(
        plan,
        terms,
        found(spec, "sdd-spec"),
        beside,
        anchor,
        Marking.model_validate_json(marking) if marking else None,
    )


def names_beside(plan: str, kind: str) -> list[str]:
    """The names that a plan's `contract` or `sdd-spec` may have, the usual one first."""
    folder, stem = posixpath.split(posixpath.splitext(plan)[0])
    names = [f"{stem}-{kind}.md"]
    if stem.lower().endswith("plan"):
        names.insert(len(stem) > 4, f"{stem[:-4]}{kind}.md")
    return [posixpath.join(folder, name) for name in names]


def _outline(tree: Tree, path: str) -> Outline:
    path = posixpath.normpath(path)
    return Outline(tree.text(path), path)


def _overall(outline: Outline, found: list[Clause], name: str) -> list[Clause]:
    """What a file asks of the work as a whole, with ids."""
    return [replace(c, id=f"AC-{name}.{n}") for n, c in enumerate(waiving(outline, found), 1)]
