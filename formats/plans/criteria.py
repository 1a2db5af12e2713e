"""The criteria that a plan itself gives a task, for when there is no contract."""

import re
from collections import Counter
from dataclasses import replace

from hillgraph.formats.plans.commands import check_at, steps_in
from hillgraph.formats.plans.contract import read_clauses
from hillgraph.formats.plans.outline import Outline, Part, heading, item_in, label
from hillgraph.formats.plans.tasks import AS_DESCRIBED, CHECK, PASSES, PREFIXES, Clause, described
from hillgraph.formats.plans.validation import validation_criteria

CRITERIA_LABEL = re.compile(
    r"acceptance( criteri\w+)?|(success |exit )?criteria|done when|definition of done"
)


def criterion(outline: Outline, index: int, text: str) -> Clause:
    """From one piece of text, which may end in a check."""
    wording, *check = CHECK.split(text, maxsplit=1)
    wording = " ".join(wording.split())
    if not check:
        return Clause(wording, [index])
    command = check_at(outline, index, check[0].strip())
    return Clause(wording.rstrip(" *-") or AS_DESCRIBED, [index], {index: command})


def in_section(outline: Outline, part: Part) -> list[Clause]:
    """The criteria that a task lists, and the commands that it says must pass; or else its own text."""
    listed, taken = _listed(outline, part)
    steps, in_title = [*steps_in(outline, part)], criterion(outline, part.start, part.title)
    found = [replace(in_title, text=PASSES)] if in_title.checks else []
    found += [clause for step in steps if (clause := step.criterion())]
    found += validation_criteria(outline, outline.body(part))
    unique: dict[str, Clause] = {}
    for clause in (clause for clause in found if clause.lines[0] not in taken):
        unique.setdefault(clause.check or clause.text, clause)
    clauses, is_checked = [*listed, *unique.values()], any(clause.checks for clause in unique.values())
    if not listed:
        clauses.append(described(part.start, is_checked=is_checked))
    if is_checked and any(step.is_red_test for step in steps):
        clauses.append(Clause("A test that fails without the change.", [part.start], kind="test requirement"))
    return clauses


def numbered(found: dict[str, list[Clause]], *, keep_ids: bool = True) -> dict[str, list[Clause]]:
    """With an id for each clause. The plan's own ids stay, unless they would clash."""
    result: dict[str, list[Clause]] = {task: [] for task in found}
    for task, clauses in found.items():
        counts = Counter[str]()
        for clause in clauses:
            counts[clause.kind] += 1
            id = (keep_ids and clause.id) or f"{PREFIXES[clause.kind]}-{task}.{counts[clause.kind]}"
            result[task].append(replace(clause, task=task, id=id))
    ids = [clause.id for clauses in result.values() for clause in clauses]
    return numbered(found, keep_ids=False) if keep_ids and len({*ids}) < len(ids) else result


def _listed(outline: Outline, part: Part) -> tuple[list[Clause], set[int]]:
    """The items under a label such as `Acceptance criteria`, or with an id such as AC-1; and their lines."""
    lines: dict[int, str] = {}
    margin: int | None = None  # a bullet that is indented no further than this ends the list
    for index, line in outline.body(part):
        item, (key, value) = item_in(line), label(line)
        indent = len(item["indent"].expandtabs(4))
        if CRITERIA_LABEL.fullmatch(key):
            margin = indent if item["bullet"] else -1
            lines |= {index: f"- {value}"} if value else {}
            continue
        is_step = re.match(r"[*_]*step\s*\d", line[item.end() :], re.I)
        is_prose = line and not item["bullet"] and not indent and key != "check"
        is_outer = item["bullet"] and margin is not None and indent <= margin
        if heading(line) or is_step or is_prose or is_outer:
            margin = None
        if margin is None and item["id"]:
            margin = indent
        if margin is not None:
            lines[index] = line
    # Unlike a contract, a plan may have a check at the end of the criterion's own line.
    inline = {i: line for i, line in lines.items() if CHECK.search(line) and label(line)[0] != "check"}
    lines |= {index: CHECK.split(line)[0] for index, line in inline.items()}
    clauses = read_clauses(outline, part.id, lines.items(), "criterion")
    for clause in clauses:
        for index in (index for index in clause.lines if index in inline):
            clause.checks |= criterion(outline, index, outline.lines[index]).checks
            clause.text = clause.text.rstrip(" *-") or AS_DESCRIBED
    return clauses, {*lines}
