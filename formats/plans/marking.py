"""A plan that no reader fits, read by a model's marking of its lines.

The model gives only line numbers, so every word is the plan's own, and code sees that no line is lost.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator

from pydantic import BaseModel, Field

from hillgraph.formats.plans.criteria import in_section
from hillgraph.formats.plans.errands import manual_lines
from hillgraph.formats.plans.fields import mentioned
from hillgraph.formats.plans.headings import MARK
from hillgraph.formats.plans.outline import HEAD, MAX_TASKS, Outline, Part, heading, item_in
from hillgraph.formats.plans.plan import Beside, Plan
from hillgraph.formats.plans.tasks import AS_DESCRIBED, Clause, Task, described, titled
from hillgraph.formats.plans.validation import criteria_in

Span = tuple[int, int]  # the first and the last line, from 1
_DONE = " ✅ DONE"
_TO_DO = re.compile(r" +status:\W*(pending|in_progress)")
_STATUS = re.compile(r"""(?m)^( +status: *["']?)(pending|in_progress|completed|cancelled)\b""")


class MarkedTask(BaseModel):
    line: int  # that names it, and takes its done mark
    quote: str  # from that line, which shows that the model counted right
    spans: list[Span] = []
    criteria: list[Span] = []


class Marking(BaseModel):
    tasks: list[MarkedTask] = Field(max_length=MAX_TASKS)  # in the order to build them
    criteria: list[Span] = []  # of the whole
    background: list[Span] = []

    def problems(self, outline: Outline) -> Iterator[str]:
        """What it invents, drops or gives twice."""
        size, lines = len(outline.lines), outline.lines
        own = [[(task.line, task.line), *task.spans] for task in self.tasks]
        criteria = [*self.criteria, *(span for task in self.tasks for span in task.criteria)]
        every = [*(span for spans in own for span in spans), *criteria, *self.background]
        if outside := [span for span in every if not 1 <= span[0] <= span[1] <= size]:
            yield f"{list(outside[0])} is not a span of lines 1 to {size}."
            return
        owners: dict[int, int] = {}
        for number, (task, spans) in enumerate(zip(self.tasks, own, strict=True)):
            if not (quote := _words(task.quote)) or quote not in _words(lines[task.line - 1]):
                yield f"Line {task.line} does not say {task.quote[:80]!r}."
            if not [*outline.prose(task.line - 1, task.line)]:
                yield f"Line {task.line} is in a code fence or a comment, so it cannot name a task."
            if twice := [i for i in _lines(spans) if owners.setdefault(i, number) != number and lines[i]]:
                yield f"Line {twice[0] + 1} is in two tasks. What several tasks need is background."
        yield from (f"{list(s)} holds no criterion." for s in criteria if not _criteria(outline, [s]))
        held = {*owners, *_lines(criteria)}
        known, manual = held | {*_lines(self.background)}, manual_lines(outline)
        if lost := [i + 1 for i, line in enumerate(lines) if i not in known and _words(line)]:
            yield f"These lines are in no span: {lost[:40]}."
        kinds = {_numbering(lines[task.line - 1]) for task in self.tasks} - {""}
        for index, line in outline.prose():
            is_open = (index in outline.boxes and not outline.is_ticked(index)) or _TO_DO.match(line)
            is_due = is_open or _numbering(line) in kinds
            if is_due and not (index in held or index in manual or outline.is_aside(index)):
                yield f"Line {index + 1} is still to do, so it belongs to a task or to the criteria."


def fingerprint(outline: Outline) -> str:
    """Of the text without its done marks, which is what a marking is true of."""
    text = re.sub(rf"\[[ xX~-]?\]|( #)?{_DONE}", "", _STATUS.sub(r"\1", outline.source))
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]


class Marked(Plan):
    kind = "a model marked it"

    def __init__(self, outline: Outline, beside: Beside, marking: Marking) -> None:
        if problem := next(marking.problems(outline), ""):
            raise outline.error(0, f"its marking does not fit it. {problem}")
        self._marking, self._tasks = marking, {str(n): task for n, task in enumerate(marking.tasks, 1)}
        super().__init__(outline, beside, None)

    def recognise(self) -> list[Part]:
        """A task may have several parts, such as a line in a list of to-dos and a section further down."""
        parts: list[Part] = []
        for id, task in self._tasks.items():
            for index in _lines([(task.line, task.line), *task.spans]):
                joins = parts and (parts[-1].id, parts[-1].end) == (id, index)
                parts.append(Part(id, "", parts.pop().start if joins else index, index + 1))
        return parts

    def read(self) -> list[Task]:
        tasks: dict[str, Task] = {}
        for id, task in self._tasks.items():
            if (status := _STATUS.match(self.outline.lines[self._mark(id)])) and status[2] == "cancelled":
                continue
            own, line = [part for part in self.parts if part.id == id], self.outline.lines[task.line - 1]
            title = MARK.sub("", (heading(line) or (0, line[item_in(line).end() :]))[1])
            title = titled(re.sub(r"^\s*(content|title|name):|\*\*", "", title).strip(" \"'#|"))
            body = "\n\n".join(self.outline.text(part.start, part.end) for part in own)
            files = mentioned(text for part in own for _, text in self.outline.prose(part.start, part.end))
            tasks[id] = Task(id, title, task.line - 1, body, self.is_done(own[0]), files, tuple(tasks))
        if not tasks:
            raise self.outline.error(self.parts[0].start, "every task is cancelled. Set one to pending.")
        return list(tasks.values())

    def _mark(self, id: str) -> int:
        """The line of its `status:`, or else the one that names it."""
        at = self._tasks[id].line - 1
        part = next(part for part in self.parts if part.id == id and part.start <= at < part.end)
        return next((i for i, line in self.outline.prose(part.start, part.end) if _STATUS.match(line)), at)

    def is_done(self, part: Part) -> bool:
        line = self.outline.lines[at := self._mark(part.id)]
        if status := _STATUS.match(line):
            return status[2] == "completed"
        return self.outline.is_ticked(at) if at in self.outline.boxes else bool(MARK.search(line[-HEAD:]))

    def marked(self, id: str, done: bool) -> str:
        lines, at = list(self.outline.lines), self._mark(id)
        if at in self.outline.boxes:
            return self.outline.ticked({at: done})
        if _STATUS.match(line := lines[at]):
            lines[at] = _STATUS.sub(r"\1completed" if done else r"\1pending", line)
        elif done != bool(MARK.search(line[-HEAD:])):
            mark = f" #{_DONE}" if re.match(r"[ -]+\w+: ", line) else _DONE  # YAML needs it as a comment
            lines[at] = line + mark if done else MARK.sub("", line.removesuffix(mark))
        return "\n".join(lines)

    def criteria(self) -> dict[str, list[Clause]]:
        """What the model marked, and what code finds in any task."""
        found = {}
        for id, task in self._tasks.items():
            coded = (c for part in self.parts if part.id == id for c in in_section(self.outline, part))
            clauses = [c for c in coded if c.text != AS_DESCRIBED or c.checks]
            clauses = _joined(clauses, _criteria(self.outline, task.criteria))
            found[id] = [*clauses, described(task.line - 1, is_checked=any(c.checks for c in clauses))]
        return found

    def overall(self) -> list[Clause]:
        owned = {*_lines(span for task in self._tasks.values() for span in task.criteria)}
        coded = [clause for clause in super().overall() if clause.lines[0] not in owned]
        return _joined(coded, _criteria(self.outline, self._marking.criteria))


def _lines(spans: Iterable[Span]) -> list[int]:
    return sorted({index for first, last in spans for index in range(first - 1, last)})


def _numbering(line: str) -> str:
    """What a heading such as `### Milestone 2` shares with its siblings, none of which may be dropped."""
    found = re.match(r"(?i)(#+ [a-z]+[ -]?)\d(?!.*(future|later|defer|optional|out of scope))", line[:HEAD])
    return found[1] if found else ""


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"\[[xX]\]", "", text).lower()))


def _criteria(outline: Outline, spans: Iterable[Span]) -> list[Clause]:
    return [clause for first, last in spans for clause in criteria_in(outline, Part("", "", first - 2, last))]


def _joined(coded: list[Clause], marked: list[Clause]) -> list[Clause]:
    taken = {index for clause in coded for index in clause.lines}
    return sorted([*coded, *(c for c in marked if c.lines[0] not in taken)], key=lambda c: c.lines[0])
