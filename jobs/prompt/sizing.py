"""Fit a corpus to a budget that could not pay for telling noise from gain by running it again and again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from hillgraph.jobs.prompt.cases import Case
from hillgraph.jobs.prompt.corpus import shuffled
from hillgraph.jobs.protocol import Comparison
from hillgraph.runtime.settings import Budget

FEWEST = 30  # cases that can show the noise of one pass
DEAR = 100  # cases from which repeats eat a budget whose price in calls is not known yet
REPEATS = 28  # passes that a noisy baseline and its final check would take
TUNING_PASSES, HOLDOUT_PASSES = 18, 14  # that the budget must buy; the fixed costs are 4 and 2 of them
SURE = (
    1.645  # standard errors: one change in twenty that does nothing is kept, and the final check sees to it
)


def is_tight(budget: Budget, cases: int, calls_a_case: float) -> bool:
    if budget.calls and cases >= FEWEST and 2 * REPEATS * cases * calls_a_case > budget.calls:
        return True
    return bool(budget.tokens or budget.dollars) and cases >= DEAR


def affordable(cases: Sequence[Case], calls: float, seed: int) -> list[Case]:
    """A sample, in the corpus's order. A larger one holds every smaller one."""
    chosen = {case.id for case in shuffled(cases, f"sample:{seed}")[: max(FEWEST, int(calls))]}
    return [case for case in cases if case.id in chosen]


@dataclass(frozen=True)
class ByCase(Comparison):
    """One noisy pass. If a change does nothing, each case is as likely to rise as to fall."""

    @property
    def exhausted(self) -> bool:
        return True

    def _gain_and_error(self) -> tuple[float, float]:
        before, after = self.before.cases, self.after.cases
        moves = [after[case] - before[case] for case in after]
        return sum(moves) / len(moves), math.hypot(*moves) / len(moves)

    def beats(self, margin: float = 0.0) -> bool:
        gain, error = self._gain_and_error()
        return gain > SURE * error and gain >= margin * (1 - 1e-9)

    def holds(self) -> bool:
        gain, error = self._gain_and_error()
        return gain >= -error / 2
