"""A plan, its contract and its spec, found and read together."""

import posixpath
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from hillgraph.jobs.contract.clauses import Clause, read_contract, read_spec
from hillgraph.jobs.contract.outline import Outline, label
from hillgraph.jobs.contract.plan import Task, read_plan
from hillgraph.jobs.contract.settings import ContractSettings
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.execution.commandline import entering, names_folder
from hillgraph.runtime.git.store import Store, Tree
from hillgraph.runtime.git.user_repo import Repository
from hillgraph.runtime.text.files import clip


@dataclass(frozen=True)
class PlanFiles:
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
        """What the plan and the contract say before and after their tasks, if it is more than a title."""
        texts = []
        for outline in (self.plan, self.contract):
            parts = outline.tasks()
            last = max(part.end for part in parts)
            texts += [outline.text(0, parts[0].start), outline.text(last, len(outline.lines))]
        return "\n\n".join(clip(text, 4000) for text in texts if "\n" in text)

    def remarks(self, task: str) -> str:
        """What else the task's part of the contract says, such as an interface or what is out of scope."""
        parts = self.contract.tasks()
        part = next(part for part in parts if part.id == task)
        end = part.own(parts).end
        clauses = (clause for clause in self.clauses[task] if clause.kind != "scenario")
        taken = {index for clause in clauses for index in (*clause.lines, *clause.checks)}
        prose, kept, title = dict(self.contract.prose(part.start, end)), [], ""
        for index in range(part.start + 1, end):
            line = self.contract.lines[index].rstrip()
            key, value = label(prose.get(index, ""))
            if index in taken or key == "complexity" or not line.strip("-"):
                continue
            if key and not value:
                title = f"{line.lstrip('# ')}\n"
            else:
                kept.append(title + line)
                title = ""
        return clip("\n".join(kept), 4000)

    def anchored(self, folder: str, workdir: str, repo: Path) -> "PlanFiles":
        """For a plan whose `Files:` start at `folder`, and whose checks run in `workdir`."""

        def moved(task: Task) -> Task:
            files = {posixpath.join(folder, path): action for path, action in task.files.items()}
            where = f"The paths in this task start at `{folder}/`.\n\n" if folder else ""
            return replace(task, files=files, body=where + task.body)

        def placed(command: str) -> str:
            from_root = names_folder(command, workdir) and not (repo / workdir / workdir).exists()
            return entering("" if from_root else workdir, repo, command)

        clauses = {id: [replace(c, placed=placed) for c in each] for id, each in self.clauses.items()}
        return replace(self, tasks={id: moved(task) for id, task in self.tasks.items()}, clauses=clauses)

    def clause(self, id: str) -> Clause:
        return next(clause for clause in self.every_clause if clause.id == id)


def read_plan_files(plan: Outline, contract: Outline, spec: Outline | None = None) -> PlanFiles:
    clauses = read_contract(contract)
    tasks = {task.id: task for task in read_plan(plan, clauses)}
    for task in tasks.values():
        if task.id not in clauses:
            remedy = f"Add `## Task {task.id}: {task.title}` and its criteria to {contract.name}."
            raise plan.error(task.line, f"Task {task.id} has no contract. {remedy}")
    for part in contract.tasks():
        if part.id in clauses and part.id not in tasks:
            problem = f"Task {part.id} is not in {plan.name}. Add it there, or remove it."
            raise contract.error(part.start, problem)
    if spec:
        for scenario in read_spec(spec):
            if scenario.task not in tasks:
                problem = f"Task {scenario.task} is not a task of {contract.name}."
                raise spec.error(scenario.lines[0], f"{problem} Move or remove its scenarios.")
            clauses[scenario.task].append(scenario)
    return PlanFiles(plan, contract, spec, tasks, clauses)


def mentions(repo: Path, settings: ContractSettings) -> tuple[list[str], list[str]]:
    """The files that the committed plan names, and its contract's checks."""
    repository = Repository(repo)
    if not repository.check_usable().passed:
        return [], []
    with closing(Store(repository.git_dir, {})) as store:
        plan_files = find_plan_files(store.tree(repository.head), settings)
    files = [path for task in plan_files.tasks.values() for path in task.files]
    return files, [check for clause in plan_files.every_clause for check in clause.checks.values()]


def find_plan_files(tree: Tree, settings: ContractSettings) -> PlanFiles:
    def outline(path: str) -> Outline:
        path = posixpath.normpath(path)
        return Outline(tree.text(path), path)

    plan = outline(settings.plan)
    contract = settings.contract or _beside(tree, plan.name, "contract")
    if not contract and plan.name.lower().endswith(("contract.md", "sdd-spec.md")):
        raise InputError(f"{plan.name} is not the plan. Name the plan, and this file is found beside it.")
    if not contract:
        read_plan(plan, ())  # a file that is no plan at all should be told so first
        advice = f"Commit {_names(plan.name, 'contract')[0]}, or set `contract.contract`."
        raise InputError(f"{plan.name}:1: this plan has no contract. {advice}")
    spec = settings.spec or _beside(tree, plan.name, "sdd-spec")
    return read_plan_files(plan, outline(contract), outline(spec) if spec else None)


def uncommitted(plan_files: PlanFiles, settings: ContractSettings, tree: Tree, repo: Path) -> list[str]:
    """A spec or learnings that the user sees in their checkout, and that the run would not."""
    specs = [] if plan_files.spec else _names(plan_files.plan.name, "sdd-spec")
    wanted = (*specs, settings.learnings)
    return [path for path in wanted if (repo / path).is_file() and not tree.exists(path)]


def _names(plan: str, kind: str) -> list[str]:
    folder, stem = posixpath.split(posixpath.splitext(plan)[0])
    names = [f"{stem}-{kind}.md"]
    if stem.lower().endswith("plan"):
        names.insert(len(stem) > 4, f"{stem[:-4]}{kind}.md")
    return [posixpath.join(folder, name) for name in names]


def _beside(tree: Tree, plan: str, kind: str) -> str | None:
    paths = {path.lower(): path for path in tree.paths}
    return next((paths[name.lower()] for name in _names(plan, kind) if name.lower() in paths), None)
