"""Of all that a plan lists, what the run builds and in which order, and what it leaves to a person."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from hillgraph.formats.plans.errands import asks_for_work, closes, is_for_a_person, manual_lines
from hillgraph.formats.plans.outline import Outline, item_in
from hillgraph.formats.plans.plan import Plan
from hillgraph.formats.plans.tasks import AS_DESCRIBED, CHECK, FOR_A_PERSON, Clause, Errand, Task, described


def to_build(
    reading: Plan, criteria: dict[str, list[Clause]], kept: Collection[str]
) -> tuple[dict[str, Task], list[Errand]]:
    """The closing tasks go last, unless another needs them. A person's `criteria` are waived in place."""
    outline, manual = reading.outline, manual_lines(reading.outline)
    steps, tasks, errands = _steps(reading), {}, []
    for id, task in reading.tasks.items():
        own = criteria[id] = waiving(outline, criteria.get(id, []))
        has_files = task.lists_files or any(not path.endswith(".md") for path in task.files)
        is_held = id in kept or task.done or has_files or any(clause.checks for clause in own)
        is_theirs = is_for_a_person(task.title) or task.line in manual
        texts = (task.title, *(clause.text for clause in own if not clause.is_cited))
        if is_theirs and not (is_held or any(map(asks_for_work, (*texts, reading.words(task))))):
            errands.append(Errand("", f"Task {id}: {task.title}", task.line))
            continue
        own += [described(task.line, is_checked=False)] if own and all(c.waived for c in own) else []
        left = [] if task.done else [step for step in steps.get(id, ()) if step.line != task.line]
        note = "".join(
            ["\n\nThese steps are left to a person, so skip them:", *(f"\n- {s.text}" for s in left)]
        )
        tasks[id] = replace(task, body=task.body + note * bool(left), closes=closes(task.title))
        errands += left
    if not tasks:
        raise outline.error(errands[0].line, "every task is for a person. Add one to build.")
    needed, late, gone = set[str](), set[str](), reading.tasks.keys() - tasks.keys()
    for task in reversed(tasks.values()):
        if task.closes and task.id not in needed:
            late.add(task.id)
        else:
            needed.update(task.needs)
    order = sorted(tasks, key=late.__contains__)
    return {id: tasks[id].without(gone) for id in order}, errands + steps.get("", [])


def _steps(reading: Plan) -> dict[str, list[Errand]]:
    """The open list items that are for a person, by task."""
    outline, manual, found = reading.outline, manual_lines(reading.outline), dict[str, list[Errand]]()
    owners = {index: part.id for part in reading.parts for index in range(part.start, part.end)}
    for index, line in outline.prose():
        if (item := item_in(line))["bullet"] and not (outline.is_ticked(index) or CHECK.search(line)):
            text, id = line[item.end() :], owners.get(index, "")
            is_listed = index in manual and not (id and asks_for_work(text))
            if is_listed or ((id or item["box"]) and is_for_a_person(text)):
                found.setdefault(id, []).append(Errand(id, text, index))
    return found


def waiving(outline: Outline, clauses: Iterable[Clause]) -> list[Clause]:
    """With a person's criteria marked as such. One that has a `Check:`, or is a requirement, never is."""

    def is_theirs(clause: Clause) -> bool:
        if clause.is_cited or clause.text == AS_DESCRIBED:
            return False
        if any(re.search(r"\bCheck\W*:", outline.lines[index]) for index in clause.checks):
            return False
        return clause.lines[0] in manual_lines(outline) or (
            not clause.checks and is_for_a_person(clause.text)
        )

    return [
        replace(c, text=f"{FOR_A_PERSON} {c.check or c.text}", checks={}) if is_theirs(c) else c
        for c in clauses
    ]


def with_criteria(
    errands: list[Errand], clauses: Iterable[Clause], tasks: Mapping[str, Task]
) -> list[Errand]:
    """With the criteria that are for a person. One may be among the steps already."""
    for clause in (c for c in clauses if c.for_person and (c.is_overall or not tasks[c.task].done)):
        text, task = clause.text.removeprefix(FOR_A_PERSON).strip(), "" if clause.is_overall else clause.task
        errands = [each for each in errands if each.task != task or each.text not in text]
        errands.append(Errand(task, text, clause.lines[0]))
    return sorted(errands, key=lambda errand: errand.line)
