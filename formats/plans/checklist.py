"""What the plans have in common in which each task is a checkbox."""

import re
from collections.abc import Iterable
from dataclasses import replace
from textwrap import dedent

from hillgraph.formats.plans.criteria import criterion
from hillgraph.formats.plans.fields import listed_files, mentioned
from hillgraph.formats.plans.outline import Outline, Part, heading, task_id
from hillgraph.formats.plans.plan import Plan
from hillgraph.formats.plans.tasks import Clause, Task, titled

AFTER_ITS_CODE = (
    "The code that these tests cover has been built first, whatever the plan says of their order. "
    "They must pass: where one finds a fault, fix the code."
)


class Checklist(Plan):
    number: re.Pattern[str]  # starts a task's text. Its first group is the id.

    def starts(self) -> dict[int, tuple[str, str]]:
        """The id and the title of each task, by line."""
        found = {index: self.number.match(box["text"]) for index, box in self.outline.boxes.items()}
        return {index: (task_id(id[1]), id.string[id.end() :]) for index, id in found.items() if id}

    def recognise(self) -> list[Part]:
        outline, starts, parts = self.outline, self.starts(), []
        outline.bound(len(starts))
        for start, (id, title) in starts.items():
            end, follows_blank = len(outline.lines), False
            for index, line in outline.prose(start + 1):
                is_outer = line and len(line) - len(line.lstrip()) <= len(outline.boxes[start]["indent"])
                if (
                    index in starts
                    or heading(line)
                    or (is_outer and (follows_blank or index in outline.boxes))
                ):
                    end = index
                    break
                follows_blank = not line
            parts.append(Part(id, title.strip(), start, end))
        return outline.without_recaps(parts)

    def task(self, part: Part, title: str, more: str, needs: Iterable[str]) -> Task:
        outline, listed = self.outline, listed_files(self.outline, part)
        below = dedent("\n".join(line.rstrip() for line in outline.lines[part.start + 1 : part.end])).strip()
        body = "\n\n".join(filter(None, [part.title, below, more]))
        files = listed or mentioned(line for _, line in outline.prose(part.start, part.end))
        done, needs = self.is_done(part), tuple(dict.fromkeys(needs))
        title = titled(title.replace("**", ""))
        return Task(part.id, title, part.start, body, done, files, needs, bool(listed), True)

    def words(self, task: Task) -> str:
        return next(self.outline.text(part.start, part.end) for part in self.parts if part.id == task.id)

    def is_done(self, part: Part) -> bool:
        return self.outline.is_ticked(part.start)

    def requirement(self, name: str, point: tuple[int, str]) -> Clause:
        """A criterion from one of the first companion's `numbered_points`."""
        clause = criterion(self.companions[0], *point)
        return replace(clause, text=f"{name}: {clause.text}", is_cited=True)


def numbered_points(outline: Outline, title: re.Pattern[str]) -> dict[str, dict[str, tuple[int, str]]]:
    """The numbered list under each heading that matches, by the heading's number and then the item's.

    Where the section has a label that starts with "Acceptance", only the list under that counts.
    """
    found: dict[str, dict[str, tuple[int, str]]] = {}
    for at, (start, level, text) in enumerate(outline.headings):
        if not (named := title.match(text)):
            continue
        end = next((i for i, depth, _ in outline.headings[at + 1 :] if depth <= level), None)
        lines = list(outline.prose(start + 1, end))
        labels = (n + 1 for n, (_, line) in enumerate(lines) if re.match(r"\W*acceptance\b", line, re.I))
        points, last = found.setdefault(task_id(named[1]), {}), ""
        for index, line in lines[next(labels, 0) :]:
            if point := re.match(r" ?(?:[-*] )?(?:\d{1,3}\.)?(\d{1,3})[.)]?\s+", line):
                last = str(len(points) + 1) if point[1] in points else point[1]  # all may be written `1.`
                points[last] = index, line[point.end() :]
            elif points and heading(line):
                break
            elif last and line[:1].isspace():
                points[last] = points[last][0], f"{points[last][1]} {line.strip()}"
            elif line:
                last = ""
    return found
