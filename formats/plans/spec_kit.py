"""spec-kit's tasks.md, with spec.md beside it."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

from hillgraph.formats.plans.checklist import AFTER_ITS_CODE, Checklist, numbered_points
from hillgraph.formats.plans.outline import HEAD, Part, task_id
from hillgraph.formats.plans.tasks import Clause, Task
from hillgraph.runtime.text.formatting import listed

_TAG = re.compile(r"(?i)\[(P|US-?\d{1,3})\]\s*")
_STORY = re.compile(r"(?i)\W*(?:user story|\D{1,30}(?=\d+ [-–—] .*\bP\d\b))\s*(\d{1,3})\b")
_SCENARIOS = re.compile(r"(?i)\W*acceptance scenarios()")
_TESTS_FIRST = re.compile(
    r"(?i)\W*(phase [\d.]+\W+)?((write|contract|integration|unit|failing) )?tests?\b"
    r"|.*(테스트|测试|テスト) ?\(TDD"
)


@dataclass(frozen=True)
class _Item:
    part: Part
    phase: int  # the line of its phase's heading
    batch: int | None  # for a `[P]` task, the line of the heading right above it
    story: str
    is_test: bool  # that the plan wants written ahead of the code


class SpecKit(Checklist):
    kind, companion_names = "spec-kit's tasks", ("spec.md",)
    number = re.compile(r"(?i)[*_\[]*T-?(\d{1,6}(?:\.\d{1,3})?[a-z]?)\b[*_\]]*:?[*_]*\s+")

    def _item(self, part: Part) -> _Item:
        above = [each for each in self.outline.headings if each[0] < part.start] or [(0, 0, "")]
        phase = next(
            (each for each in reversed(above) if re.match(r"(?i)\W*phase\b|\d+단계|阶段|フェーズ", each[2])),
            above[-1],
        )
        tags = [tag.upper() for tag in _TAG.findall(part.title[:HEAD])]
        story = next((task_id(tag.lstrip("US-")) for tag in tags if tag != "P"), "")
        section, _, title = above[-1]
        return _Item(part, phase[0], section if "P" in tags else None, story, bool(_TESTS_FIRST.match(title)))

    @cached_property
    def _items(self) -> list[_Item]:
        return [self._item(part) for part in self.parts]

    @cached_property
    def _phases(self) -> list[list[_Item]]:
        """No commit may add a failing test, so tests follow their code: in their phase, or at the end."""
        grouped = groupby(self._items, lambda item: item.phase)
        phases = [sorted(items, key=lambda item: item.is_test) for _, items in grouped]
        return sorted(phases, key=lambda phase: phase[0].is_test)

    @cached_property
    def _last(self) -> dict[str, str]:
        """Each story's last task. The tasks of no story are under the empty name."""
        return {item.story: item.part.id for phase in self._phases for item in phase}

    @cached_property
    def _scenarios(self) -> dict[str, dict[str, tuple[int, str]]]:
        """By story. An older spec has no stories, and one list for the whole feature."""
        title = _STORY if any(self._last) else _SCENARIOS
        return numbered_points(self.companions[0], title) if self.companions else {}

    def read(self) -> list[Task]:
        tasks: dict[str, Task] = {}
        shared: list[str] = []  # the tasks that every later story needs
        seen = {""}
        for phase in self._phases:
            stories = {item.story for item in phase}
            is_story = len(stories) == 1 and not (phase[0].is_test or stories & seen)
            before = list(shared if is_story else tasks)
            for batch, items in groupby(phase, lambda item: item.batch):
                start = len(before)
                for item in items:
                    title = f"T{item.part.id.zfill(3)} {_TAG.sub('', item.part.title)}"
                    needs = [*(before if batch is None else before[:start]), *self._stated(item)]
                    more = AFTER_ITS_CODE if item.is_test else ""
                    tasks[item.part.id] = self.task(item.part, title, more, needs)
                    before.append(item.part.id)
            shared, seen = shared if is_story else [*tasks], seen | stories
        for story, id in self._last.items():  # it must meet the story's scenarios, so it waits for the rest
            others = [i.part.id for i in self._items if i.story == story and (story or len(self._last) == 1)]
            others = [other for other in others if other != id and id not in tasks[other].needs]
            tasks[id] = replace(tasks[id], needs=tuple(dict.fromkeys([*tasks[id].needs, *others])))
        return list(tasks.values())

    def _stated(self, item: _Item) -> list[str]:
        """What `(depends on T012, T013)` names. The tests that were moved after it no longer count."""
        text, ids = self.outline.text(item.part.start, item.part.end), [part.id for part in self.parts]
        named: list[str] = []
        for said in re.findall(r"(?i)\bdepends(?: on)?\W+((?:T\d+[a-z]?|[-–,&\s]|and\b){1,200})", text):
            for first, last in re.findall(r"(?i)T(\d+[a-z]?)(?:\s*[-–]\s*T(\d+[a-z]?))?", said):
                ends = [task_id(first), task_id(last or first)]
                named += ids[ids.index(ends[0]) : ids.index(ends[1]) + 1] if {*ends} <= {*ids} else ends
        moved = {each.part.id for each in self._items if each.is_test and not item.is_test} if named else ()
        return [id for id in named if id not in moved and id != item.part.id]

    def marked(self, id: str, done: bool) -> str:
        return self.outline.ticked({self.tasks[id].line: done})

    def criteria(self) -> dict[str, list[Clause]]:
        found = super().criteria()
        for story, id in self._last.items():
            name = f"User story {story}, scenario" if story else "Scenario"
            points = self._scenarios.get(story, {})
            found[id] += [self.requirement(f"{name} {number}", point) for number, point in points.items()]
        return found

    def warnings(self) -> list[str]:
        bare = [story for story in self._last if story and not self._scenarios.get(story)]
        warning = f"has no numbered scenario for user story {listed(bare)}, so only its tasks are judged."
        return ([f"spec.md {warning}"] if bare else []) + super().warnings()
