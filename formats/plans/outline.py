"""The headings, task sections, list items and checkboxes of a Markdown file, by line.

A CommonMark parser will not do: plans nest triple fences in triple fences, and it would then take the
next task for code.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, takewhile

from hillgraph.runtime.errors import InputError

MAX_CHARS = 2**21
MAX_LINES = 50_000
MAX_TASKS = 500
HEAD = 400  # structure is looked for this far into a line, which bounds every pattern's work

ID = r"\d{1,6}(?:\.\d{1,6}){0,3}[a-z]?\b"
BULLET = r"(?:[-*+•–]|\d{1,3}[.)])\s+"
# `-` and `~` are Kiro's marks for begun and queued, and a `*` after the box is its mark for optional.
_BOX = re.compile(rf"(?P<indent>\s*){BULLET}\[(?P<mark>[ xX~-]?)\](?P<optional>\\?\*(?=\s))?\s*(?P<text>.*)")
_TICKED = re.compile(rf"\s*{BULLET}\[([xX])\]")
_AC = r"[*_]*AC[-‑– ]?(?P<id>\d[\w.]*?|[A-Z]\w*\.\d+)[*_]*(?:\s?[:：—–]|\.?\s-?)(?:[*_]+(?=\s))?\s*"
_ITEM = re.compile(rf"(?P<indent>\s*)(?P<bullet>{BULLET})?(?P<box>\[[ xX]?\]\s*)?(?:{_AC})?", re.I)
_FENCE = re.compile(rf"\s*(?:{BULLET})?(`{{3,}}(?=[^`]*$)|~{{3,}})(.*)")
_HEADING = re.compile(r" {0,3}(#{1,6})\s+(.*)")
_DECORATION = r"(?:\[[ x]\]|[\W_]|DONE\b|COMPLETED?\b)*"
T_NUMBER = r"t(?=\d{3})"  # as a noun, for `T001`
_NUMBERED = {
    noun: re.compile(rf"{_DECORATION}{noun}\s*#?({ID})[*_~\s]*([:：.)—–-]|$)?(.*)", re.I)
    for noun in ("task", "phase", "step", T_NUMBER)
}
_RECAP = re.compile(  # and not "Status page"
    r"(?i)\brecap\b|^\W*summary of\b|\b(summary|overview|progress|status|checklist|at a glance|contents)\W*$"
)
_ASIDE = re.compile(
    r"(?i)^\W*(future|later|deferred|follow.?ups?|(out of|not in) scope|non.?goals|open questions)"
    r"( work| enhancements| improvements| considerations)?\W*(\(.*)?$"
)
_LABEL = re.compile(rf"\s*(?:{BULLET})?[*_]*([A-Za-z][A-Za-z -]{{1,30}}?)[*_\s]*[:：](?:[*_]+(?=\s|$|`))?")


@dataclass(frozen=True)
class Part:
    """One task's lines: its heading is at `start`, and `end` is past its last."""

    id: str
    title: str
    start: int
    end: int
    noun: str = "task"  # what its heading calls it, as a pattern

    def holds(self, other: "Part") -> bool:
        return self.start < other.start < self.end

    def own(self, others: Sequence["Part"]) -> "Part":
        """As far as the first of `others`, which are in the file's order, that stands inside it."""
        at = bisect_right(others, self.start, key=lambda part: part.start)
        return replace(self, end=min(self.end, others[at].start)) if at < len(others) else self


class Outline:
    def __init__(self, text: str, name: str) -> None:
        if len(text) > MAX_CHARS or text.count("\n") > MAX_LINES:
            limit = f"{MAX_CHARS >> 20} MB or {MAX_LINES:,} lines"
            raise InputError(f"{name} is over the limit of {limit}. Split it.")
        self.name, self.source, self.lines = name, text, text.split("\n")
        self._quoted, unclosed = _quoted(self.lines, nesting=True)
        if unclosed is not None:
            self._quoted, unclosed = _quoted(self.lines, nesting=False)
        hidden = [] if unclosed is None else filter(None, map(heading, self.lines[unclosed:]))
        if unclosed is not None and any(_NUMBERED["task"].match(title) for _, title in hidden):
            raise self.error(unclosed, "this code fence or comment never ends, and hides a task. Close it.")
        if coloured := [n for n, line in enumerate(self.lines) if "\x1b[" in line and n not in self._quoted]:
            raise self.error(coloured[0], "this line has a terminal's colour code. Remove the codes.")

    def remarked(self, text: str) -> "Outline":
        """For a text that differs only in its done marks, and so need not be parsed again."""
        later = copy(self)
        later.source, later.lines = text, text.split("\n")
        return later

    def error(self, index: int, message: str) -> InputError:
        return InputError(f"{self.name}:{index + 1}: {message}")

    def prose(self, start: int = 0, end: int | None = None) -> Iterable[tuple[int, str]]:
        """The lines that are outside code fences and comments."""
        plain = (i for i in range(start, len(self.lines) if end is None else end) if i not in self._quoted)
        return ((i, self.lines[i].replace("\xa0", " ").rstrip()) for i in plain)

    def body(self, part: Part) -> list[tuple[int, str]]:
        """The prose under a part's first line."""
        return list(self.prose(part.start + 1, part.end))

    def unowned(self, parts: Iterable[Part]) -> list[tuple[int, str]]:
        """The prose around and between these parts."""
        owned = {index for part in parts for index in range(part.start, part.end)}
        return [(index, line) for index, line in self.prose() if index not in owned]

    def fenced(self, start: int) -> list[int]:
        """The lines of the code fence that starts here, if one does."""
        opens = start in self._quoted and _FENCE.match(self.lines[start][:HEAD])
        return list(takewhile(self._quoted.__contains__, count(start))) if opens else []

    def text(self, start: int, end: int) -> str:
        return "\n".join(line.rstrip() for line in self.lines[start:end]).strip()

    def outside(self, parts: Iterable[Part]) -> str:
        """What the file says around and between these parts, if it is more than a title."""
        owned = {index for part in parts for index in range(part.start, part.end)}
        lines = (line.rstrip() for index, line in enumerate(self.lines) if index not in owned)
        text = re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()
        return "" if "\n" not in text and heading(text) else text

    @cached_property
    def headings(self) -> list[tuple[int, int, str]]:
        """Each one's line, level and title."""
        return [(i, *found) for i, line in self.prose() if (found := heading(line))]

    @cached_property
    def _paths(self) -> list[list[tuple[int, str]]]:
        """The levels and titles that are open before the first heading, and after each."""
        paths: list[list[tuple[int, str]]] = [[]]
        for _, level, title in self.headings:
            paths.append([*(each for each in paths[-1] if each[0] < level), (level, title)])
        return paths

    def above(self, index: int, least: int = 2) -> list[str]:
        """The titles of the headings that this line stands under, outermost first, from the level `least`."""
        path = self._paths[bisect_left(self.headings, (index + 1,))]
        return [
            title for level, title in path[: -1 if heading(self.lines[index]) else None] if level >= least
        ]

    def is_aside(self, index: int) -> bool:
        """Whether a heading says that this line is no part of the work."""
        return any(map(_ASIDE.match, self.above(index)))

    @cached_property
    def boxes(self) -> dict[int, re.Match[str]]:
        """The list items that are checkboxes, by line."""
        return {index: box for index, line in self.prose() if (box := _BOX.match(line))}

    def is_ticked(self, index: int) -> bool:
        return bool(_TICKED.match(self.lines[index]))

    def ticked(self, marks: Mapping[int, bool]) -> str:
        """The text with these lines' boxes set or cleared, in the letter that the file already uses."""
        lines = list(self.lines)
        tick = next((box[1] for index in self.boxes if (box := _TICKED.match(lines[index]))), "x")
        for index, done in marks.items():
            box = re.match(rf"\s*(?:{BULLET})?\[([ xX~-]?)\]", line := lines[index])
            if box and (box[1] in ("x", "X")) != done:
                lines[index] = line[: box.start(1)] + (tick if done else " ") + line[box.end(1) :]
        return "\n".join(lines)

    @cached_property
    def own_tasks(self) -> list[Part]:
        """Each task's section, without those of its subtasks."""
        parts = self.tasks()
        return [part.own(parts) for part in parts]

    def tasks(self, noun: str = "task") -> list[Part]:
        """The sections under headings such as `Task 1`, or `Phase 1` for that noun."""
        headings = self.headings
        named = {i: match for i, _, title in headings if (match := _NUMBERED[noun].match(title))}
        self.bound(len(named))
        # "Task 2 notes" is a task only where there is no "Task 2: ...".
        punctuated = {task_id(match[1]) for match in named.values() if match[2] is not None}
        named = {i: m for i, m in named.items() if m[2] is not None or task_id(m[1]) not in punctuated}
        parts = []
        for at, (start, level, _) in enumerate(headings):
            if start not in named:
                continue
            id = task_id(named[start][1])
            ends = (
                i
                for i, depth, title in headings[at + 1 :]
                if (
                    not task_id(named[i][1]).startswith(f"{id}.")
                    if i in named
                    else _ends_task(depth - level, title)
                )
            )
            parts.append(Part(id, named[start][3].strip(), start, next(ends, len(self.lines)), noun))
        return self.without_recaps(parts)

    def bound(self, tasks: int) -> None:
        if tasks > MAX_TASKS:
            raise InputError(f"{self.name} is over the limit of {MAX_TASKS} tasks. Split it.")

    def without_recaps(self, parts: Sequence[Part]) -> list[Part]:
        """A recap only names a task again. Any other second task with the same id is an error."""
        proper = {part.id for part in parts if not self._is_in_recap(part)}
        kept: dict[str, Part] = {}
        for part in parts:
            if part.id in proper and self._is_in_recap(part):
                continue
            if (first := kept.setdefault(part.id, part)) is not part:
                cure = "Renumber one. If it is a recap, put it under a heading such as `# Recap`."
                raise self.error(part.start, f"Task {part.id} is also on line {first.start + 1}. {cure}")
        return list(kept.values())

    def _is_in_recap(self, part: Part) -> bool:
        above = self.above(part.start, 1)
        return bool(above and _RECAP.search(above[-1]) and not _NUMBERED["phase"].match(above[-1]))


def task_id(written: str) -> str:
    return re.sub(r"\b0+(?=\d)", "", written.lower())


def heading(line: str) -> tuple[int, str] | None:
    match = _HEADING.match(line[:HEAD])
    return (len(match[1]), match[2].rstrip().removesuffix(f" {match[1]}")) if match else None


def item_in(line: str) -> re.Match[str]:
    """How a line starts: its `indent`, and any `bullet`, `box` and criterion's `id`."""
    match = _ITEM.match(line[:HEAD])
    assert match, "every part of the pattern is optional"
    return match


def label(line: str) -> tuple[str, str]:
    """The key, in lower case, and the value of `Key: value`, whether bulleted, bold or a heading."""
    titled = heading(line)
    line = titled[1] if titled else line
    if match := _LABEL.match(line[:HEAD]):
        return match[1].lower(), line[match.end() :].strip()
    if titled or re.fullmatch(r"\*\*[^*]+\*\*", line):
        return re.sub(r"^[\W\d_]+", "", line[:HEAD]).strip("*_ ").lower(), ""
    return "", line


def depth(line: str) -> int:
    """1 to 6 for a heading, 7 for a bold label or a rule, and 8 for any other line."""
    is_label = re.match(r"\*\*[^*]+(:\*\*|\*\*:|\*\*$)|[-*] \[.\] \*\*Step\b|---+$", line)
    return (heading(line) or (7 if is_label and label(line)[0] not in ("run", "expected") else 8, ""))[0]


def says_none(text: str) -> bool:
    """Whether a field says that it is empty. "None is refused" and "No new dependencies" do not."""
    words = r"none|n/?a|nothing|not applicable|no( (new |special )?(tests?|constraints|doubts?))?"
    padding = r"( (are|is))?( needed| required| yet| beyond .*| for this task)?[*_]*"
    return bool(re.match(rf"[\W_]*($|({words}){padding}($|[.,;:]|\s*[(—–]|\s+-))", text[:HEAD], re.I))


def _ends_task(deeper: int, title: str) -> bool:
    """A task's steps and criteria are often under headings at the task's own level."""
    return deeper < 0 or (deeper == 0 and not re.match(r"\W*(step|scenario|acceptance)\b", title, re.I))


def _quoted(lines: list[str], *, nesting: bool) -> tuple[set[int], int | None]:
    """The lines in fences and comments, and where one that never ends begins."""
    quoted: set[int] = set()
    fence, depth, opened = "", 0, 0
    for index, line in enumerate(lines):
        match = _FENCE.match(line[:HEAD])
        if not depth and (match or line.lstrip().startswith("<!--")):
            fence, depth, opened = match[1] if match else "<!--", 1, index
        elif not depth:
            continue
        elif match and match[1].startswith(fence):
            depth += int(nesting) if match[2].strip() else -1
        if fence == "<!--" and "-->" in line:
            depth = 0
        quoted.add(index)
    return quoted, opened if depth else None
