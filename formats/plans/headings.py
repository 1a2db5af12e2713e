"""Markdown plans that give each task a heading, such as `### Task 1: name`."""

import re
from functools import cached_property
from itertools import pairwise

from hillgraph.formats.plans.fields import listed_files, listed_needs, mentioned
from hillgraph.formats.plans.outline import BULLET, HEAD, ID, T_NUMBER, Part, heading, label
from hillgraph.formats.plans.plan import Plan
from hillgraph.formats.plans.tasks import Task

_TICKS = "✅✔✓☑"
_WORD = r"(?:DONE|COMPLETED?)\b"
# A bare word is a mark only where it is set apart: "Task 4: Mark items done" is not finished.
MARK = re.compile(
    rf"\s?[{_TICKS}](?!(?<=[A-Za-z] .)\ufe0f? (?!done|complete)[a-z])"  # not "Show ✓ beside an item"
    rf"\ufe0f?(?:\s?[*_]*(?:{_WORD}|(?i:{_WORD})(?=[*_\s]*$))[*_]*)?"
    rf"|(?:\s[-—–])?\s?(?i:\*\*{_WORD}\*\*|\[{_WORD}\]|\({_WORD}\)|(?<=#)\s\[x\])"
    rf"|\s[-—–]\s(?i:{_WORD})(?=\s*$)"
)
_DONE = re.compile(rf"[\W_]*(?:{_WORD}|[{_TICKS}])", re.I)
_BOX = re.compile(rf"\s*{BULLET}\[([ xX])\]")


class Headings(Plan):
    kind = "tasks under headings"

    @cached_property
    def sections(self) -> list[Part]:
        """Every numbered heading, whether it is a task, a group of tasks or a part of one."""
        return self.outline.tasks()

    def recognise(self) -> list[Part]:
        """The contract says whether 1 or 1.1 is the task. Without one, a heading with no files is a group."""
        sections, ids = self.sections, self.contracted
        groups = [part for part, following in pairwise(sections) if part.holds(following)]
        if ids is None:
            ids = {p.id for p in sections if p not in groups or listed_files(self.outline, p.own(sections))}

        def is_covered(part: Part) -> bool:
            is_related = any(part.id.startswith(f"{id}.") or id.startswith(f"{part.id}.") for id in ids)
            return is_related and (part in groups or any(p.id in ids and p.holds(part) for p in groups))

        tasks = [part for part in sections if part.id in ids or not is_covered(part)]
        return [part.own(tasks) for part in tasks]

    def read(self) -> list[Task]:
        ids = [part.id for part in self.parts]
        groups = [part for part in self.sections if part.id not in ids]
        return [self._task(part, ids, groups) for part in self.parts]

    def _task(self, part: Part, ids: list[str], groups: list[Part]) -> Task:
        # What a group depends on, each of its tasks does.
        outline, groups = self.outline, [group.own(self.sections) for group in groups if group.holds(part)]
        needs = [listed_needs(outline, each, part.id, ids) for each in (*groups, part)]
        files = listed_files(outline, part)
        return Task(
            id=part.id,
            title=MARK.sub("", f" {part.title}").strip(" *_~:—–-") or f"Task {part.id}",
            line=part.start,
            body=outline.text(part.start + 1, part.end),
            done=self.is_done(part),
            files=files or mentioned(line for _, line in outline.prose(part.start, part.end)),
            needs=tuple(dict.fromkeys(id for each in needs for id in each or ())),
            lists_files=bool(files),
            lists_needs=needs[-1] is not None,
        )

    def is_done(self, part: Part) -> bool:
        return bool(self._marks(part))

    def marked(self, id: str, done: bool) -> str:
        part = next(part for part in self.parts if part.id == id)
        lines, marks = list(self.outline.lines), self._marks(part)
        if done and not marks:
            number = rf"(?i){part.noun}\s*#?{ID}(?:[*_]*\s?[:：.)—–-])?"
            lines[part.start] = re.sub(number, r"\g<0> ✅ DONE", lines[part.start], count=1)
        for index in [] if done else marks:
            line = lines[index]
            if step := _BOX.match(line):
                lines[index] = f"{line[: step.start(1)]} {line[step.end(1) :]}"
            else:
                lines[index] = MARK.sub("", line) if index == part.start else "**Status: REOPENED**"
        return "\n".join(lines)

    def _marks(self, part: Part) -> list[int]:
        """The lines that say that it is done: its heading, its status, or all of its boxes."""
        found = [part.start] if MARK.search(self.outline.lines[part.start][:HEAD]) else []
        body = self.outline.body(part.own(self.sections))
        for index, line in body:
            key, value = label(line)
            if key == "status" and _DONE.match(value[:HEAD]):
                found.append(index)
            elif heading(line):  # a status further down is a step's
                break
        steps = {index: step[1] for index, line in body if (step := _BOX.match(line))}
        return found + ([] if " " in steps.values() else [*steps])


class Phases(Headings):
    """The headings say `T001`, `Phase 1`, or else `Step 1`."""

    kind = "numbered parts under headings"

    def doubt(self) -> str:
        is_alone = len(self.parts) == 1 and len(self.outline.headings) > 3
        return "only one of its headings is numbered as a task" if is_alone else super().doubt()

    @cached_property
    def sections(self) -> list[Part]:
        return self.outline.tasks(T_NUMBER) or self.outline.tasks("phase") or self.outline.tasks("step")
