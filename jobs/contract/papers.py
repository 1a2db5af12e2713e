"""A plan, its contract and its spec, found and read together."""

import posixpath
from dataclasses import dataclass

from hillgraph.jobs.contract.clauses import Clause, read_contract, read_spec
from hillgraph.jobs.contract.outline import Outline
from hillgraph.jobs.contract.plan import Task, read_plan
from hillgraph.jobs.contract.settings import ContractSettings
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.files import clip
from hillgraph.runtime.gitstore import Tree


@dataclass(frozen=True)
class Papers:
    plan: Outline
    contract: Outline
    spec: Outline | None
    tasks: dict[str, Task]  # in the order to build them
    clauses: dict[str, list[Clause]]  # by task

    @property
    def paths(self) -> list[str]:
        return [outline.name for outline in (self.plan, self.contract, self.spec) if outline]

    @property
    def every_clause(self) -> list[Clause]:
        return [clause for id in self.tasks for clause in self.clauses[id]]

    @property
    def background(self) -> str:
        """What the plan and the contract say before their first task, if it is more than a title."""
        openings = (outline.text(0, outline.tasks()[0].start) for outline in (self.plan, self.contract))
        return "\n\n".join(clip(text, 4000) for text in openings if "\n" in text)

    def clause(self, id: str) -> Clause:
        return next(clause for clause in self.every_clause if clause.id == id)


def read_papers(plan: Outline, contract: Outline, spec: Outline | None = None) -> Papers:
    clauses = read_contract(contract)
    tasks = {task.id: task for task in read_plan(plan, clauses)}
    for task in tasks.values():
        if task.id not in clauses:
            remedy = f"Add `## Task {task.id}: {task.title}` and its criteria to {contract.name}."
            raise plan.error(task.line, f"Task {task.id} has no contract. {remedy}")
    for part in contract.tasks():
        if part.id in clauses and part.id not in tasks:
            raise contract.error(
                part.start, f"Task {part.id} is not in {plan.name}. Add it there, or remove it."
            )
    if spec:
        for scenario in read_spec(spec):
            if scenario.task not in tasks:
                problem = (
                    f"Task {scenario.task} is not a task of {contract.name}. Move or remove its scenarios."
                )
                raise spec.error(scenario.lines[0], problem)
            clauses[scenario.task].append(scenario)
    return Papers(plan, contract, spec, tasks, clauses)


def find_papers(tree: Tree, settings: ContractSettings) -> Papers:
    def outline(path: str) -> Outline:
        path = posixpath.normpath(path)
        return Outline(tree.text(path), path)

    plan = outline(settings.plan)
    contract = settings.contract or _beside(tree, plan.name, "contract")
    if not contract:
        read_plan(plan, ())  # a file that is no plan at all should be told so first
        expected = _names(plan.name, "contract")[0]
        raise InputError(
            f"{plan.name}:1: this plan has no contract. Commit {expected}, or set `contract.contract`."
        )
    spec = settings.spec or _beside(tree, plan.name, "sdd-spec")
    return read_papers(plan, outline(contract), outline(spec) if spec else None)


def _names(plan: str, kind: str) -> list[str]:
    folder, stem = posixpath.split(posixpath.splitext(plan)[0])
    names = [f"{stem}-{kind}.md"]
    if stem.lower().endswith("plan"):
        names.insert(len(stem) > 4, f"{stem[:-4]}{kind}.md")
    return [posixpath.join(folder, name) for name in names]


def _beside(tree: Tree, plan: str, kind: str) -> str | None:
    paths = {path.lower(): path for path in tree.paths}
    return next((paths[name.lower()] for name in _names(plan, kind) if name.lower() in paths), None)
