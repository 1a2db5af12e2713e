"""What every scorer implements."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from hillgraph.cases.case import Case
from hillgraph.cases.scorers.settings import Dimension, Scorer
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.execution.units import Unit
from hillgraph.runtime.journal.values import Output

Replies = Sequence[tuple[Case, str]]


class AppReply(str):
    """The text of an app's answer, and what else a scorer may ask about."""

    returned: Any  # all of it, as JSON
    value: Any  # the part that the text is of
    calls: Sequence[Mapping[str, Any]]  # of tools


class Mark(NamedTuple):
    share: float  # of full marks
    mistake: str = ""  # cases with the same mistake make one failure mode; it never holds a label
    feedback: str = ""  # why, in the scorer's words; it may hold the label


@dataclass(frozen=True)
class Grader:
    """Override `mark`; or `units` and `marks`, for a scorer that runs a process or calls a model."""

    scorer: Scorer
    scale: int  # full marks
    needs_expected: ClassVar[bool] = True
    is_whole_reply: ClassVar[bool] = False  # an expected text could stand as an example answer

    def check(self, case: Case) -> None:
        """Raise `InputError` if the case cannot be scored."""
        if self.needs_expected:
            require_expected(case)

    def mark(self, case: Case, reply: str) -> Mark:
        raise NotImplementedError

    def units(self, replies: Replies) -> list[Unit]:
        return []

    def marks(self, replies: Replies, outputs: Mapping[str, Output]) -> list[Mark]:
        """One for each reply, once the units have run."""
        return [self.mark(case, reply) for case, reply in replies]

    def judge_calls(self, case: Case) -> int:
        return 0

    @property
    def is_hard_check(self) -> bool:
        return not isinstance(self.scorer, Dimension)

    def on(self, case: Case) -> str:
        return f"the scorer `{self.scorer.name}`, on {case.id},"

    def unit_id(self, case: Case) -> str:
        return f"{self.scorer.name}:of:{case.id}"


def require_expected(case: Case) -> None:
    if not case.expected and not case.negative:
        advice = "Add it, or set `prompt.columns.expected`. An exported run's own output is no label: "
        advice += "export a dataset instead, or score with a `judge`."
        raise InputError(f"{case.where}: there is no `expected` value. {advice}")
