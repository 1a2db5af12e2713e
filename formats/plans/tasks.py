"""What a plan is read into, whatever its format: tasks, and the clauses that each must satisfy."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from hillgraph.runtime.text.globs import literal

Kind = Literal["criterion", "constraint", "test requirement", "regression guard", "scenario"]

PREFIXES = {"criterion": "AC", "constraint": "C", "test requirement": "TR", "regression guard": "RG"}
CHECK = re.compile(r"\bCheck:\**\s*(?=`)")
WAIVED = "(waived)"
FOR_A_PERSON = f"{WAIVED} For a person:"
AS_DESCRIBED = "The task is done as its text in the plan describes."
PASSES = "This command passes."


@dataclass(frozen=True)
class Task:
    id: str
    title: str
    line: int  # where it starts, from 0
    body: str
    done: bool
    files: dict[str, str]  # path -> create, modify, test, delete, ...
    needs: tuple[str, ...] = ()
    lists_files: bool = False  # or else `files` are those that its text mentions
    lists_needs: bool = False  # even if it says that it has none
    closes: bool = False  # it waits for every task before it

    def without(self, ids: Collection[str]) -> "Task":
        """No longer waiting for these tasks, which are not to be built."""
        return replace(self, needs=tuple(id for id in self.needs if id not in ids)) if ids else self

    def patterns(self, action: str | None = None) -> list[str]:
        """Its files as globs: all of them, or those with this action."""
        return [pattern(path) for path, does in self.files.items() if action in (None, does)]


class Errand(NamedTuple):
    """A step that only a person can take. It is listed for them, and blocks nothing."""

    task: str  # that it is part of, if any
    text: str
    line: int  # in the plan, from 0


@dataclass
class Clause:
    """One thing that a task must satisfy."""

    text: str
    lines: list[int]  # of its wording, from 0
    checks: dict[int, str] = field(default_factory=dict)  # shell commands, by line
    kind: Kind = "criterion"
    id: str = ""
    task: str = ""
    is_cited: bool = False  # from a list of requirements, and not the task's own
    placed: Callable[[str], str] = field(default=str, compare=False)  # makes a check run in its package

    @property
    def check(self) -> str:
        commands = list(self.checks.values())
        chained = " && ".join(f"( {each}\n)" for each in commands)
        return self.placed(commands[0] if len(commands) == 1 else chained)

    @property
    def wording(self) -> str:
        return "\n".join([self.text, *map(written_check, self.checks.values())])

    @property
    def waived(self) -> bool:
        return self.text.lower().startswith(WAIVED)

    @property
    def for_person(self) -> bool:
        return self.text.startswith(FOR_A_PERSON)

    @property
    def is_judged(self) -> bool:
        """A test requirement or a regression guard with no check only informs the reviewer's scores."""
        return bool(self.checks) or self.kind in ("criterion", "constraint", "scenario")

    @property
    def is_overall(self) -> bool:
        """Whether it is about the whole plan. The last task then holds it."""
        return self.id.startswith(("AC-Plan.", "AC-All."))


def described(line: int, *, is_checked: bool) -> Clause:
    """That a task is done as it says. Beside a check it is a constraint, which needs no reviewer."""
    return Clause(AS_DESCRIBED, [line], kind="constraint" if is_checked else "criterion")


def pattern(path: str) -> str:
    return path if re.search(r"\*|\{.*,", path) else literal(path)


def written_check(command: str) -> str:
    ticks = "`" * (1 + max(map(len, re.findall("`+", command)), default=0))
    return f"Check: `{command}`" if ticks == "`" else f"Check: {ticks} {command} {ticks}"


def titled(text: str) -> str:
    words = " ".join(text.split())
    return words if len(words) <= 100 else f"{words[:100].rpartition(' ')[0] or words[:100]} ..."
