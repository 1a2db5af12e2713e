"""Checklists such as Kiro's, OpenSpec's and BMAD's, with the requirements beside them."""

import re
from functools import cached_property
from itertools import pairwise

from hillgraph.formats.plans.checklist import AFTER_ITS_CODE, Checklist, numbered_points
from hillgraph.formats.plans.fields import listed_needs
from hillgraph.formats.plans.outline import HEAD, ID, Part
from hillgraph.formats.plans.tasks import Clause, Task
from hillgraph.runtime.text.formatting import listed

_REQUIREMENT = re.compile(
    r"(?i)\W*(?:(?:re?q\w*?|exigence|anforderung|需求|要件|요구사항)\s*|(?=\d+\.\s))(\d{1,3})\b"
)
_CITES = re.compile(
    r"(?i)(?:[_*]requirements?[*_]*:|^\W*requirements?:|validates:\W*requirements?)[*_\s]*(\d.*)"
)
_CITED = re.compile(r"(?<![A-Za-z\d.-])(\d{1,3})(?:\.(\d{1,3}))?(?:\s*[-–]\s*(\d{1,3})(?:\.(\d{1,3}))?)?")
_NOT_TASKS = re.compile(r"(?i)^\W*(progress|(acceptance|success|exit) criteria|definition of done)\W*$")
_CHECKS = re.compile(r"(?i)test|verif|valid|check|review|criteria|done|prereq")
_NUMBERED = re.compile(r"\W*([A-Z]\w+ )?\d+\b")
_SHOWS_BUG = re.compile(r"(?i)property 1\W+(bug|fault) condition")
_SHOWS_FIX = re.compile(r"(?i)property 1\W+expected behavio")


class Kiro(Checklist):
    kind = "a numbered checklist"
    companion_names: tuple[str, ...] = ("requirements.md", "bugfix.md")
    # "1." and "1.2" are numbers of tasks, and the 3 of "3 retries at most" is not.
    number = re.compile(rf"(?i)[*_]*(?:task\s*(?=\d)|(?=\d+[.):]))({ID})[.):]?[*_]*:?\s+")

    def recognise(self) -> list[Part]:
        if re.search(r"(^|/)changes/.+/tasks\.md$", self.outline.name):  # OpenSpec's
            self.companion_names = ("specs/**/spec.md",)
        return super().recognise()

    @cached_property
    def _wanted(self) -> dict[str, Part]:
        """The items that are not optional, nor part of one that is."""
        outline = self.outline
        later = (p for p in self.parts if outline.boxes[p.start]["optional"] or outline.is_aside(p.start))
        optional = tuple(f"{part.id}." for part in later)
        return {part.id: part for part in self.parts if not f"{part.id}.".startswith(optional)}

    @cached_property
    def _requirements(self) -> dict[str, tuple[int, str]]:
        """By number. A bugfix.md gives each its whole number."""
        if not self.companions or (file := self.companions[0]).name.endswith("spec.md"):
            return {}
        if self._is_bugfix:
            starts = {i: m for i, line in file.prose() if (m := re.match(r"\W*(\d+\.\d+)\W+", line[:HEAD]))}
            texts = {i: file.text(i, i + 20).split("\n\n")[0][m.end() :] for i, m in starts.items()}
            return {starts[i][1]: (i, re.split(r"\n\W*\d+\.\d", text)[0]) for i, text in texts.items()}
        points = numbered_points(file, _REQUIREMENT)
        return {f"{n}.{k}": point for n, each in points.items() for k, point in each.items()}

    @property
    def _is_bugfix(self) -> bool:
        return bool(self.companions) and self.companions[0].name.endswith("bugfix.md")

    def _parents(self, id: str) -> list[Part]:
        above = (id.rsplit(".", n)[0] for n in range(id.count("."), 0, -1))
        return [self._wanted[each] for each in above if each in self._wanted]

    def read(self) -> list[Task]:
        outline, tasks = self.outline, []
        if not self._wanted:
            problem = "every task is optional. Remove the * from those to build."
            raise outline.error(self.parts[0].start, problem)
        # An item with sub-items is only their heading, unless it has details of its own.
        groups = {
            p.id for id in self._wanted for p in self._parents(id) if not outline.text(p.start + 1, p.end)
        }
        ids = [id for id in self._wanted if id not in groups]
        # No commit may add a failing test, so the test that shows a bug follows the fix.
        texts = {id: outline.text(part.start, part.end) for id, part in self._wanted.items()}
        red = [id for id in ids[:-1] if self._is_bugfix and _SHOWS_BUG.search(texts[id])]
        for id in red:
            rest = ids[(at := ids.index(id)) + 1 :]
            fixed = next((n for n, each in enumerate(rest) if _SHOWS_FIX.search(texts[each])), len(rest) - 1)
            ids[at:] = [*rest[:fixed], id, *rest[fixed:]]
        for place, id in enumerate(ids):
            part, cited = self._wanted[id], self._cited(id)
            more = [f"It is part of: {parent.title}\n" for parent in self._parents(id)]
            more += ["It works towards these requirements:"] if cited else []
            more += [f"- {number}: {self._requirements[number][1]}" for number in cited]
            more += [f"\n{AFTER_ITS_CODE}"] if id in red else []
            stated = listed_needs(outline, part, id, ids)
            needs = ids[:place] if stated is None else stated
            tasks.append(self.task(part, part.title, "\n".join(more).strip(), needs))
        return tasks

    def marked(self, id: str, done: bool) -> str:
        marks = {self.tasks[id].line: done}
        for group in (part for part in self._parents(id) if part.id not in self.tasks):
            others = (t for t in self.tasks.values() if t.id != id and t.id.startswith(f"{group.id}."))
            marks[group.start] = done and all(task.done for task in others)
        return self.outline.ticked(marks)

    def criteria(self) -> dict[str, list[Clause]]:
        """Several tasks work towards one requirement, so only the last of them has to meet it."""
        found = super().criteria()
        last = {number: id for id in self.tasks for number in self._cited(id)}
        for number, id in last.items():
            if not self._describes_bug(number):
                found[id].append(self.requirement(f"Requirement {number}", self._requirements[number]))
        return found

    def overall(self) -> list[Clause]:
        """With the requirements that an OpenSpec change adds or modifies, each with its scenarios."""
        found = super().overall()
        for file in self.companions:
            ends = [*(i for i, level, _ in file.headings if level <= 3), len(file.lines)]
            for start, end in pairwise(ends):
                is_gone = re.search("REMOVED|RENAMED", "".join(file.above(start)))
                if (title := re.match(r"### (Requirement: .*)", file.lines[start])) and not is_gone:
                    text = re.sub(r"(?m)^#+ |\n(?=\n)", "", file.text(start + 1, end))
                    found.append(Clause(f"{title[1].strip()}\n{text}", [-1], is_cited=True))
        return found

    @property
    def _is_held_to_companions(self) -> bool:
        return any(map(self._cited, self.tasks)) or any(clause.is_cited for clause in self.overall())

    def doubt(self) -> str:
        for title in (title for part in self.parts for title in self.outline.above(part.start)[-1:]):
            if _NOT_TASKS.match(title) and not self._is_held_to_companions:
                return f"some of its boxes are under {title!r}"
        return super().doubt()

    def warnings(self) -> list[str]:
        skipped = [p.id for p in self.parts if not (p.id in self._wanted or self.outline.is_ticked(p.start))]
        cited = {number for id in self.tasks for number in self._cited(id)}
        idle = [n for n in self._requirements if n not in cited and not self._describes_bug(n)]
        found = [f"the optional task(s) {listed(skipped)} are not built."] if skipped else []
        if idle or (self.companions and not self._is_held_to_companions):
            which = f"{listed(idle)} of " if idle else ""
            found.append(f"no task cites {which}{self.companions[0].name}, so nothing is held to that.")
        return found + super().warnings()

    def _describes_bug(self, number: str) -> bool:
        return self._is_bugfix and number.startswith("1.")

    def _cited(self, id: str) -> list[str]:
        """A task's requirements. `2` stands for all of requirement 2's criteria, and `2.1-2.4` for four."""
        found = []
        for index, line in self.outline.prose(self._wanted[id].start, self._wanted[id].end):
            cites = _CITES.search(line[: 10 * HEAD])
            cited = re.sub(r"\([^()]*\)", "", cites[1]) if cites else ""
            for major, minor, to, to_minor in _CITED.findall(cited):
                first = f"{major}.{minor}" if minor else major
                last = f"{to}.{to_minor}" if to_minor else f"{major}.{to}" if to and minor else to or first
                ends = [*self._places(first, index), *self._places(last, index)]
                found += [*self._requirements][min(ends) : max(ends) + 1]
        return list(dict.fromkeys(found))

    def _places(self, number: str, line: int) -> list[int]:
        if not self.companions:
            raise self.outline.error(line, "this cites requirements.md. Commit that beside the plan.")
        if places := [n for n, each in enumerate(self._requirements) if f"{each}.".startswith(f"{number}.")]:
            return places
        cure = "Correct it, or add it as a numbered item under a heading like `### Requirement 1`."
        raise self.outline.error(line, f"requirement {number} is not in {self.companions[0].name}. {cure}")


class Unnumbered(Kiro):
    kind = "a checklist"

    def doubt(self) -> str:
        titles = ["".join(self.outline.above(part.start)) for part in self.parts]
        if len(self.outline.headings) > len({*titles}) + 2 and all(map(_CHECKS.search, titles)):
            return "its boxes may only check the work"
        numbered = (
            title for _, level, title in self.outline.headings if level > 2 and _NUMBERED.match(title)
        )
        if sum(any(each.endswith(title) for each in titles) for title in numbered) > 1:
            return "its boxes may be the steps of its numbered sections"
        return super().doubt()

    def starts(self) -> dict[int, tuple[str, str]]:
        """The outermost boxes, numbered by their place."""
        boxes = {index: box for index, box in self.outline.boxes.items() if box["text"]}
        least = min((len(box["indent"]) for box in boxes.values()), default=0)
        outer = (index for index, box in boxes.items() if len(box["indent"]) == least)
        return {index: (str(n), boxes[index]["text"]) for n, index in enumerate(outer, 1)}
