"""How a plan was read, in words, for `check`."""

import re
from collections.abc import Iterator

from hillgraph.formats.plans.outline import heading
from hillgraph.formats.plans.plan_files import PlanFiles
from hillgraph.formats.plans.tasks import AS_DESCRIBED, PASSES, Clause, titled
from hillgraph.runtime.text.formatting import count, listed


def how_read(plan_files: PlanFiles) -> str:
    """The tasks in their order, what each is held to, and the lines that belong to none."""
    tasks, reading = plan_files.tasks, plan_files.reading
    criteria = sum(clause.kind == "criterion" and not clause.waived for clause in plan_files.every_clause)
    size = f"{criteria} criteria for {count(len(tasks), 'task')}"
    lines = [f"{listed(plan_files.paths)}: {size}, read as {reading.kind}, in this order"]
    for place, task in enumerate(tasks.values()):
        is_next = task.closes or len(task.needs) == place
        after = "after all above" if is_next else task.needs and f"after {listed(task.needs[::-1], 4)}"
        facts = [f"line {task.line + 1}", "done" if task.done else place and after]
        lines.append(f"Task {task.id}: {task.title} ({', '.join(str(fact) for fact in facts if fact)})")
        held = [clause for clause in plan_files.clauses[task.id] if clause.is_overall or not task.done]
        lines += [f"    {_shown(clause)}" for clause in held if not clause.for_person]
    if rest := [*_unowned(plan_files)]:
        lines += ["In no task, so shown with each but not judged:", *(f"    {each}" for each in rest)]
    return "\n".join(lines)


def _shown(clause: Clause) -> str:
    text = {AS_DESCRIBED: "its own text", PASSES: ""}.get(clause.text, titled(clause.text))
    checks = (f"`{titled(command)}`" for command in clause.checks.values())
    return " ".join(filter(None, [f"{clause.id}:", text, *checks]))


def _unowned(plan_files: PlanFiles) -> Iterator[str]:
    """Each run of such lines, with its headings."""
    outline = plan_files.plan
    held = plan_files.reading.held_lines() | {errand.line for errand in plan_files.errands}
    runs: list[list[tuple[int, str]]] = [[]]
    for index, line in () if outline.name.lower().endswith(".json") else outline.prose():
        if index in held:
            runs.append([])
        elif re.search(r"\w", line):
            runs[-1].append((index + 1, line))
    for run in (run for run in runs if not all(heading(line) for _, line in run)):
        titles = [found[1] for _, line in run if (found := heading(line))] or [run[0][1]]
        yield f"lines {run[0][0]}-{run[-1][0]}: {titled('; '.join(titles))}"
