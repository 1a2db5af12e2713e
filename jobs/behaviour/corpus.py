"""The tasks and trigger queries of a repository's skills, split into tuning cases and a hold-out."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

from hillgraph.cases import splitting
from hillgraph.formats.skills.evals import Eval, Expectation, read_evals, read_triggers
from hillgraph.formats.skills.page import flat
from hillgraph.jobs.protocol import InputError, Rules, Tree
from hillgraph.jobs.skills import catalog
from hillgraph.jobs.skills.catalog import Home
from hillgraph.runtime.execution.units import File
from hillgraph.runtime.text.globs import literal

EVALS, TASKS, TRIGGERS = "evals/", "evals/evals.json", "evals/triggers.json"
DRAFTED = "evals/drafted.json"  # a model's tasks, beside those of the skill's author
SPLIT_FROM, HELD_SHARE = 10, 0.4  # of one skill's tasks, or of its queries
MAX_FILES_BYTES = 64 * 2**20  # of a skill, and of a task's inputs


@dataclass(frozen=True)
class TaskCase:
    id: str
    skill: str
    prompt: str
    files: Mapping[str, File]
    expectations: Sequence[Expectation]
    expected: str
    is_drafted: bool = False

    @property
    def kind(self) -> str:
        return "drafted task" if self.is_drafted else "task"

    @property
    def key(self) -> str:
        return " ".join([splitting.folded(self.prompt), *sorted(self.files)])


@dataclass(frozen=True)
class Query:
    """One case, however many skills' files list it."""

    id: str
    skill: str  # the first of them
    prompt: str
    wanted: dict[str, bool] = field(default_factory=dict)  # by skill: whether it should load
    kind: ClassVar[str] = "query"

    @property
    def key(self) -> str:
        return splitting.folded(self.prompt)

    def is_met_by(self, chosen: str) -> bool:
        return self.wanted.get(chosen, not any(self.wanted.values()))


Case = TaskCase | Query


def every_skill(tree: Tree, hidden: Sequence[str], repository: str) -> dict[str, Home]:
    """In scope or not. A skill's evals are no part of it, and a SKILL.md among them is no skill."""
    prefixes = (path[: -len(catalog.MAIN)] for path in tree.paths if catalog.is_skill_file(path))
    fixtures = [literal(prefix + EVALS) for prefix in prefixes]
    found = catalog.discover(tree, Rules(["**"], hidden=[*hidden, *fixtures]), repository)
    return {id: replace(home, nested=(*home.nested, home.full(EVALS))) for id, home in found.items()}


def menu(tree: Tree, skills: Mapping[str, Home]) -> dict[str, str]:
    """What a model chooses from: the description of each skill that it may load by itself."""
    found = {}
    for home in skills.values():
        with suppress(InputError):
            if (page := home.page(tree)).fields.get("disable-model-invocation") is not True:
                found[home.id] = flat(page.field("description"))
    return found


def files_of(tree: Tree, paths: Collection[str], prefix: str) -> dict[str, File]:
    """By their names after `prefix`. Links are left out."""
    modes = tree.file_modes() if paths else {}
    paths = [path for path in paths if path in modes]
    if sum(tree.size(path) or 0 for path in paths) > MAX_FILES_BYTES:
        limit = f"{MAX_FILES_BYTES >> 20} MB"
        raise InputError(f"A task would get over {limit} of files from {prefix or './'}. Use smaller ones.")
    return {path.removeprefix(prefix): File(tree.read(path), modes[path] == "100755") for path in paths}


class Corpus:
    """Tasks come from the skills at `paths`. Queries come from all, as any skill can take one."""

    def __init__(self, tree: Tree, skills: Mapping[str, Home], paths: Collection[str], seed: int) -> None:
        self._tree, self.skills = tree, skills
        self.model_written: list[str] = []
        self.not_tasks: list[str] = []  # evals that expect their skill to stay out
        asked = {id: home for id, home in skills.items() if home.path in paths}
        self.tasks = [task for home in asked.values() for task in self._tasks(home)]
        self.queries = self._queries()
        self.homes = {id: home for id, home in asked.items() if self.has_tasks(id) or self.has_queries(id)}
        self.left_out = [id for id in asked if id not in self.homes]
        if not self.homes:
            problem = "No skill here has an evals/evals.json or evals/triggers.json, or none is committed."
            raise InputError(f"{problem} `hillgraph draft {min(paths)}` writes them.")
        cases: list[Case] = [*self.tasks, *self.queries]
        self.by_id, self.holdout = {case.id: case for case in cases}, _held_out(cases, seed)
        held = {case.id for case in self.holdout}
        self.tuning = [case for case in cases if case.id not in held]

    def _tasks(self, home: Home) -> list[TaskCase]:
        tasks: dict[tuple[str, ...], TaskCase] = {}
        for task in (*self._tasks_in(home, TASKS), *self._tasks_in(home, DRAFTED)):
            if twin := tasks.get(same := (task.prompt, *task.files)):  # twice, it would narrow intervals
                task = replace(twin, expectations=[*twin.expectations, *task.expectations])
            tasks[same] = task
        return list(tasks.values())

    def _tasks_in(self, home: Home, file: str) -> Iterator[TaskCase]:
        if not self._tree.exists(path := home.full(file)):
            return
        found = read_evals(self._tree.read(path), path)
        self.model_written += [path] if found.written_by.startswith("model") else []
        for n, one in enumerate(found.evals, 1):
            where = f"{path}: eval {n if one.id is None else one.id}"
            if not one.is_task:
                self.not_tasks.append(where)
                continue
            facts = one.prompt, self._inputs(home, one, where), one.expectations, one.expected_output
            task = TaskCase("", home.id, *facts, file == DRAFTED)
            yield replace(task, id=f"{home.id} {task.kind} {n}")

    def _inputs(self, home: Home, one: Eval, where: str) -> dict[str, File]:
        """A task's input files, by their paths as written: from the skill's folder, or else from evals/."""
        files: dict[str, File] = {}
        for written in one.files:
            name, what = posixpath.normpath(written.strip().replace("\\", "/")), f"{where}: `{written}`"
            for prefix in (home.prefix, home.full(EVALS)):
                paths = [path for path in self._tree.paths if f"{path}/".startswith(f"{prefix}{name}/")]
                if found := files_of(self._tree, paths, prefix):
                    break
            else:
                advice = "Give its path from the skill's folder, and commit it."
                raise InputError(f"{what} is not a committed file in {home.prefix or './'}. {advice}")
            if any(home.full(file) in paths for file in (TASKS, DRAFTED, TRIGGERS)):
                raise InputError(f"{what} would show the worker the evals. Name the inputs alone.")
            files |= found
        return files

    def _queries(self) -> list[Query]:
        queries: dict[str, Query] = {}
        for home in self.skills.values():
            if not self._tree.exists(path := home.full(TRIGGERS)):
                continue
            found = read_triggers(self._tree.read(path), path)
            self.model_written += [path] if found.written_by.startswith("model") else []
            sides = (True, found.should_trigger), (False, found.should_not_trigger)
            for n, (wanted, text) in enumerate(((side, text) for side, texts in sides for text in texts), 1):
                query = Query(f"{home.id} query {n}", home.id, text)
                query = queries.setdefault(query.key, query)
                if query.wanted.setdefault(home.id, wanted) != wanted:
                    raise InputError(f"{path}: {text[:80]!r} both should and should not trigger. Keep one.")
        return list(queries.values())

    @cached_property
    def helpers(self) -> dict[str, dict[str, File]]:
        """By skill, what else its evals/ holds, such as scripts for checks to run."""
        helpers = {}
        for skill in {task.skill for task in self.tasks if any(one.check for one in task.expectations)}:
            home = self.skills[skill]
            names = [name for task in self.tasks if task.skill == skill for name in task.files]
            inputs = [*names, *(EVALS + name for name in names)]
            taken, folder = {*map(home.full, (TASKS, DRAFTED, TRIGGERS, *inputs))}, home.full(EVALS)
            paths = [path for path in self._tree.paths if path.startswith(folder) and path not in taken]
            helpers[skill] = files_of(self._tree, paths, folder)
        return helpers

    def affected(self, cases: Sequence[Case], old: str, new: str) -> list[Case]:
        """By the change between two revisions. A task sees its skill alone, and a query every description."""
        before, after = map(self._tree.store.tree, (old, new))
        paths = [entry.path for entry in before.changes(after)]
        changed = {id for id, home in self.skills.items() if any(map(home.owns, paths))}
        is_new_menu = menu(before, self.skills) != menu(after, self.skills)
        return [case for case in cases if (is_new_menu if isinstance(case, Query) else case.skill in changed)]

    def has_tasks(self, skill: str) -> bool:
        return any(task.skill == skill for task in self.tasks)

    def has_queries(self, skill: str) -> bool:
        return any(skill in query.wanted for query in self.queries)


def _held_out(cases: Sequence[Case], seed: int) -> list[Case]:
    def side(case: Case) -> bool:
        return isinstance(case, Query) and case.wanted[case.skill]

    groups: dict[tuple[str, str], list[Case]] = defaultdict(list)
    for case in cases:
        groups[case.skill, case.kind].append(case)
    large = (group for group in groups.values() if len(group) >= SPLIT_FROM)
    held = [case for group in large for case in splitting.split(group, HELD_SHARE, seed, side)[1]]
    # The same words may be a task here and a query there. If the mutator sees one, neither is held out.
    seen = Counter(case.key for case in cases) - Counter(case.key for case in held)
    return [case for case in held if case.key not in seen]
