"""What a measurement over cases stores in `Scorecard.data`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Annotated, Self

from pydantic import BaseModel, Field

from hillgraph.runtime.journal.values import Scorecard


@dataclass(frozen=True)
class Marked:
    """One case's marks. Of a case without a flaw, only the score is stored, in `Scorecard.cases`."""

    score: Annotated[float, Field(exclude=True)] = 0
    dimensions: dict[str, float] = field(default_factory=dict)
    broken: list[str] = field(default_factory=list)  # the hard checks that it fails
    mistake: str = ""
    reply: str = ""
    feedback: str | None = None
    trace: str | None = None

    def is_flawed(self, scale: int) -> bool:
        return bool(self.mistake) or self.score < scale

    def score_in(self, dimension: str) -> float:
        return self.dimensions.get(dimension, self.score)


_flawless = lru_cache(16)(Marked)


class Findings(BaseModel):
    """Of a trial on a sample of the cases."""

    is_settled: bool
    gain: float  # estimated, in the mean over all cases
    rose: int
    fell: int
    harm: float | None = None  # the share of the sample that fell
    clear: list[str]  # the cases that ran, but for those whose difference did not repeat


class Results(BaseModel):
    value: float = Field(0, exclude=True)
    marks: dict[str, Marked] = Field({}, exclude=True)
    flaws: dict[str, Marked] = {}  # the marks that the mutator may see, worst first; none of a hold-out
    pasted: list[str] = []
    length: int = 0  # of the prompt
    costs: dict[str, float] = {}
    stats: dict[str, float] = {}
    # For preflight: signs that the replies are not what the config takes them for
    gives_lists: bool | None = None
    sent: list[str] | None = None  # the prompts that an app's traced calls held
    fields: list[str] = []  # of an app's reply, where a text is expected
    # Of a hold-out
    broken: dict[str, list[str]] = {}  # the cases that fail each hard check
    broken_before: list[str] = Field(default=[], alias="broken before")  # checks that the search saw fail
    # Under a tight budget, where a case keeps the score of the last prompt that ran it
    fresh: list[str] | None = None  # the cases that this prompt ran itself
    turn: int | None = None  # how far the samples have got through the tuning cases
    repeats: tuple[int, int] = (0, 0)  # cases that were run again, and those that then scored otherwise
    trial: Findings | None = None

    @classmethod
    def of(cls, card: Scorecard) -> Self:
        found = cls.model_validate(card.data)
        found.value = card.value or 0
        found.flaws = {case: replace(flaw, score=card.cases[case]) for case, flaw in found.flaws.items()}
        found.marks = {case: found.flaws.get(case) or _flawless(score) for case, score in card.cases.items()}
        return found

    def with_marks(self, marks: Mapping[str, Marked], scale: int) -> Self:
        new = self.model_copy()
        worst_first = sorted(marks, key=lambda case: marks[case].score)
        new.marks = dict(marks)
        new.flaws = {case: marks[case] for case in worst_first if marks[case].is_flawed(scale)}
        return new

    @property
    def ran(self) -> set[str]:
        """The cases whose scores are this prompt's own."""
        return set(self.marks if self.fresh is None else self.fresh)

    @property
    def mendable(self) -> set[str]:
        """The failing cases that can count as a gain."""
        return self.flaws.keys() - {*self.pasted}
