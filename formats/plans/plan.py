"""What a plan format implements. To add one, subclass `Plan` and list it in `plan_files.FORMATS`."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from copy import copy
from dataclasses import replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from hillgraph.formats.plans.criteria import in_section
from hillgraph.formats.plans.errands import manual_lines
from hillgraph.formats.plans.outline import Outline, Part
from hillgraph.formats.plans.tasks import Clause, Task
from hillgraph.formats.plans.validation import validation_criteria

Beside = Callable[[str], list[Outline]]
"""Finds the files that match a glob, which starts at the plan's folder."""


class Plan(ABC):
    kind: str  # for "read as ..."
    companion_names: tuple[str, ...] = ()  # globs of the files beside the plan that hold its requirements

    def __init__(self, outline: Outline, beside: Beside, contracted: Collection[str] | None) -> None:
        self.outline, self.beside = outline, beside
        self.contracted = contracted  # the tasks that a contract lists, if there is one
        self.companions: list[Outline] = []
        self.parts = self.recognise()
        self.companions += [each for name in self.companion_names if self.parts for each in beside(name)]

    @abstractmethod
    def recognise(self) -> list[Part]:
        """Where each task is in the file. Empty if the file is not in this format."""

    @abstractmethod
    def read(self) -> list[Task]:
        """The tasks to build, in the plan's order."""

    @abstractmethod
    def is_done(self, part: Part) -> bool: ...

    @abstractmethod
    def marked(self, id: str, done: bool) -> str:
        """The file's text, with one task's done mark set or cleared and nothing else changed."""

    def criteria(self) -> dict[str, list[Clause]]:
        """What each task is held to when there is no contract."""
        return {part.id: in_section(self.outline, part) for part in self.parts if part.id in self.tasks}

    def words(self, task: Task) -> str:
        """What a task itself says, without what its body quotes from elsewhere."""
        return task.body

    def background(self) -> str:
        """What the plan says to every task."""
        return self.outline.outside(self.parts)

    def overall(self) -> list[Clause]:
        """What the work as a whole is held to."""
        return validation_criteria(self.outline, self.outline.unowned(self.parts))

    def doubt(self) -> str:
        """Why these may not be the tasks that the author meant. A model then marks the plan instead."""
        return "it has a list of to-dos" if re.search(r"(?m)^todos:\s+- ", self.outline.source) else ""

    def held_lines(self) -> set[int]:
        """Those of a task, or of a criterion of the whole."""
        held = {index for part in self.parts for index in range(part.start, part.end)}
        clauses = [*self.overall(), *(clause for own in self.criteria().values() for clause in own)]
        return held | {index for c in clauses if not c.is_cited for index in (*c.lines, *c.checks)}

    def warnings(self) -> list[str]:
        """What a person should know of how the plan was read."""
        outline, held = self.outline, self.held_lines() | manual_lines(self.outline)
        lines = [index + 1 for index in outline.boxes if not (index in held or outline.is_ticked(index))]
        advice = "belong to no task, so nothing builds or judges them. Make tasks of those that are."
        return [f"{len(lines)} open box(es), from line {lines[0]}, {advice}"] if lines else []

    def remarked(self, text: str) -> "Plan":
        """With other done marks. Only the tasks whose lines differ are looked at."""
        later, old = copy(self), self.outline.lines
        later.outline, later.tasks = self.outline.remarked(text), dict(self.tasks)
        for part in (part for part in self.parts if part.id in self.tasks):
            if later.outline.lines[part.start : part.end] != old[part.start : part.end]:
                later.tasks[part.id] = replace(self.tasks[part.id], done=later.is_done(part))
        return later

    @cached_property
    def tasks(self) -> dict[str, Task]:
        """In the order to build them: the plan's, except that each follows the tasks that it needs."""
        tasks = {task.id: task for task in self.read()}
        for task in tasks.values():
            if unknown := [id for id in task.needs if id not in tasks]:
                problem = f"Task {task.id} depends on Task {unknown[0]}, which is not in the plan."
                raise self.outline.error(task.line, problem)
        sorter = TopologicalSorter({id: task.needs for id, task in tasks.items()})
        try:
            sorter.prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            problem = f"dependency cycle: Task {' -> Task '.join(cycle)}. Remove one of them."
            raise self.outline.error(tasks[cycle[0]].line, problem) from None
        places, order, ready = {id: n for n, id in enumerate(tasks)}, {}, list[str]()
        while sorter.is_active():
            first, *ready = sorted([*ready, *sorter.get_ready()], key=places.__getitem__)
            order[first] = tasks[first]
            sorter.done(first)
        return order
