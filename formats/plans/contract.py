"""Read what a contract and a spec ask of each task, and write a contract or an amendment to one."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from textwrap import dedent
from typing import NamedTuple

from hillgraph.formats.plans.commands import CHECK_HELP, check_at, command_in
from hillgraph.formats.plans.outline import HEAD, ID, Outline, heading, item_in, label, says_none
from hillgraph.formats.plans.tasks import CHECK, PREFIXES, Clause, Kind, Task, written_check

_SECTIONS: dict[str, Kind] = {
    r"acceptance( criteri\w+)?|criteria|acs?": "criterion",
    r"(\w+ )?constraints?": "constraint",
    r"test(s|ing)?( requirements?)?|required tests": "test requirement",
    r"regressions?( guards?)?": "regression guard",
}
_ASIDES = r"(\w+ )?notes?|out of scope|not in scope|non ?goals|hints?|background|context|rationale"
_TITLES = {
    "criterion": "Acceptance Criteria",
    "constraint": "Architectural Constraints",
    "test requirement": "Test Requirements",
}


class Rewrite(NamedTuple):
    """An amendment. Empty text keeps the wording; a `check` of None keeps the check, and "" drops it."""

    text: str
    check: str | None


def read_contract(outline: Outline) -> dict[str, list[Clause]]:
    """Each task's clauses. A heading that only groups other tasks is left out."""
    found: dict[str, list[Clause]] = {}
    seen: dict[str, int] = {}
    for whole, part in zip(outline.tasks(), outline.own_tasks, strict=True):
        clauses = read_clauses(outline, part.id, outline.body(part))
        for clause in clauses:
            line = clause.lines[0]
            if not clause.checks and CHECK.search(clause.text.partition("\n")[0]):
                raise outline.error(line, f"put the check of {clause.id} in an indented bullet of its own.")
            if (first := seen.setdefault(clause.id, line)) != line:
                raise outline.error(line, f"{clause.id} is also on line {first + 1}. Renumber one.")
        if any(clause.kind == "criterion" for clause in clauses):
            found[part.id] = clauses
        elif part == whole:
            example = f"`- [ ] AC-{part.id}.1: ...` under `### Acceptance Criteria`"
            raise outline.error(part.start, f"Task {part.id} has no acceptance criteria. Add {example}.")
    return found


def read_clauses(
    outline: Outline, task: str, lines: Iterable[tuple[int, str]], section: Kind | None = None
) -> list[Clause]:
    """The list items among one task's lines. Each is of the kind that its section's title names."""
    clauses: list[Clause] = []
    counts: Counter[Kind] = Counter()
    current: Clause | None = None  # the item that further lines continue
    depth, level, blank, previous = 0, 0, False, 0
    for index, line in [*lines, (0, "")]:
        if current and (example := outline.fenced(previous + 1)):
            current.text += "\n" + dedent("\n".join(outline.lines[i].rstrip() for i in example))
            current.lines += example
        previous, follows_blank, blank = index, blank, not re.search(r"[^-*_\s]", line)
        if blank:
            continue
        item, (key, value), titled = item_in(line), label(line), heading(line)
        indent = len(item["indent"].expandtabs(4))
        if key == "check":
            if current is None:
                raise outline.error(index, "this check belongs to nothing. Indent it under its criterion.")
            current.checks[index] = check_at(outline, index)
            continue
        if titled or (key and not item["bullet"] and not indent):
            plain = key.split(" (")[0]
            named = next((kind for name, kind in _SECTIONS.items() if re.fullmatch(name, plain)), None)
            # Any other subheading or label within a section only groups its items.
            aside = key == "complexity" or (not value and re.fullmatch(_ASIDES, key.replace("-", " ")))
            if named or aside or (titled and titled[0] <= level):
                section, level = named, titled[0] if titled else 6
            current = None
            if not (named and value):
                continue
            line, item = value, item_in(value)
        has_id = item["id"] and (item["box"] or section in (None, "criterion"))
        kind = "criterion" if has_id or (item["box"] and not section) else section
        if current and not has_id and (indent > depth or not (item["bullet"] or follows_blank)):
            current.text += ("\n" if "\n" in current.text else " ") + line.strip()
            current.lines.append(index)
        elif kind and (has_id or item["bullet"] or kind != "criterion"):
            counts[kind] += 1
            id = f"AC-{item['id']}" if has_id else f"{PREFIXES[kind]}-{task}.{counts[kind]}"
            text = line[item.end() if has_id else max(item.end("bullet"), item.end("box"), 0) :]
            current, depth = Clause(text.strip(), [index], {}, kind, id, task), indent
            clauses.append(current)
        else:
            current = None
    return [c for c in clauses if c.kind == "criterion" or c.checks or not says_none(c.text)]


def remarks(outline: Outline, task: str, clauses: Sequence[Clause]) -> str:
    """What else a task's part of the contract says, such as an interface or what is out of scope."""
    part = next(part for part in outline.own_tasks if part.id == task)
    taken = {index for c in clauses if c.kind != "scenario" for index in (*c.lines, *c.checks)}
    prose, kept, title = dict(outline.body(part)), [], ""
    for index in range(part.start + 1, part.end):
        line, (key, value) = outline.lines[index].rstrip(), label(prose.get(index, ""))
        if index in taken or key == "complexity" or not line.strip("-"):
            continue
        if key and not value:  # kept only if something is left under it
            title = f"{line.lstrip('# ')}\n"
        else:
            kept.append(title + line)
            title = ""
    return "\n".join(kept)


def read_spec(outline: Outline, tasks: Collection[str], listed_in: str) -> list[Clause]:
    """A spec's scenarios. Each must be for one of `tasks`, which the file `listed_in` lists."""
    scenarios: dict[str, Clause] = {}
    for part in outline.own_tasks:
        starts: dict[int, tuple[str, str]] = {}
        for index, line in outline.body(part):
            title = (heading(line) or (0, line if line.startswith("**") else ""))[1]
            if match := re.match(rf"\W*scenario\b\s*({ID})?[\s*:.—–-]*(.*)", title[:HEAD], re.I):
                starts[index] = f"S-{match[1] or f'{part.id}.{len(starts) + 1}'}", match[2].strip("* ")
        for (start, (id, name)), stop in zip(starts.items(), [*list(starts)[1:], part.end], strict=False):
            if part.id not in tasks:
                problem = f"Task {part.id} is not a task of {listed_in}. Move or remove its scenarios."
                raise outline.error(start, problem)
            if id in scenarios:
                first = scenarios[id].lines[0] + 1
                raise outline.error(start, f"Scenario {id[2:]} is also on line {first}. Renumber one.")
            lines = outline.prose(start + 1, stop)
            checks = {i: check_at(outline, i) for i, line in lines if label(line)[0] == "check"}
            steps = (outline.lines[i].rstrip() for i in range(start + 1, stop) if i not in checks)
            text = "\n".join([name, *filter(None, steps)])
            scenarios[id] = Clause(text, [start], checks, "scenario", id, part.id)
    return list(scenarios.values())


def written(
    task: Task, clauses: Sequence[Clause], notes: Mapping[str, str] = {}, is_met: bool = False
) -> str:
    """One task's part of a contract. `notes` are comments for a person, by the clause that they are about."""
    lines = [f"## Task {task.id}: {task.title}"]
    for kind, name in _TITLES.items():
        own = [clause for clause in clauses if clause.kind == kind]
        lines += ["", f"### {name}"] if own else []
        for clause in own:
            start = f"- [{'x' if is_met else ' '}] {clause.id}: " if kind == "criterion" else "- "
            lines.append(start + clause.text.replace("\n", "\n  "))
            lines += [f"  - {written_check(command)}" for command in clause.checks.values()]
            if note := notes.get(clause.id):
                lines.append(f"  <!-- {' '.join(note.split()).replace('-->', '-- >')} -->")
    return "\n".join(lines) + "\n"


def read_rewrite(answer: str) -> Rewrite:
    """A person's new wording, perhaps ending in a check. Raises ValueError, with what to write."""
    if len(answer) > 10 * HEAD:
        raise ValueError(f"it is over the limit of {10 * HEAD:,} characters.")
    check_label = r"(?i)(?:^|\s)(?:[-*]\s+)?\**check\**:\**\s*(?=`|none\W*$)"
    text, *check = re.split(check_label, answer.strip(), maxsplit=1)
    if re.search(r"(?:^|\s)Check:", text):
        raise ValueError(CHECK_HELP)
    text = " ".join(text.split())
    if (item := item_in(text))["id"] or item["box"]:
        text = text[item.end() :]
    if not check and not text:
        raise ValueError("it has no wording.")
    return Rewrite(text, None if not check else command_in(check[0]) if check[0].startswith("`") else "")


def amended(outline: Outline, clause: Clause, rewrite: Rewrite) -> str:
    """The contract's text, with this one clause rewritten."""
    lines, item = dict(enumerate(outline.lines)), item_in(outline.lines[clause.lines[0]])
    if rewrite.text and rewrite.text != clause.text:
        lines = {index: line for index, line in lines.items() if index not in clause.lines[1:]}
        lines[clause.lines[0]] = item[0] + rewrite.text
    if rewrite.check is not None and clause.placed(rewrite.check) != clause.check:
        lines = {index: line for index, line in lines.items() if index not in clause.checks}
        if rewrite.check:
            indent = item["indent"] + " " * len(item["bullet"] or "- ")
            lines[max(lines.keys() & clause.lines)] += f"\n{indent}- {written_check(rewrite.check)}"
    return "\n".join(lines.values())
