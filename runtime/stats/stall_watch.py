"""Check that the final commit has no occasional slow runs (stalls) that cancel its gain.

A few pairs prove a gain, but would miss a stall that comes once in six runs. So a result that has won them
is run some more. The baseline is run again only to tell whether stalls are the machine's doing.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from hillgraph.runtime.journal.values import Gain
from hillgraph.runtime.stats.noise_rule import Effort

Side = Literal["before", "after"]

UNLIMITED = 10**6  # measurements
_RATE: dict[Effort, float] = {"low": 1 / 3, "medium": 1 / 6, "high": 1 / 12}  # of stalls, to be ruled out
_RISK = 0.003  # of missing that rate. Each repeat of the final comparison halves it.
_LONGEST = 3  # a watch that sees stalls takes at most this many times the runs of one that sees none
_OWN, _SURELY_OWN = 1.3, 2.0  # the result's extra stalls, in standard deviations of that count


def runs(effort: Effort, repeats: int = 0) -> int:
    """How many runs without a stall it takes to rule out the rate."""
    return math.ceil(math.log(_RISK / 2**repeats) / math.log(1 - _RATE[effort]))


@dataclass(frozen=True)
class StallWatch:
    befores: Sequence[float]  # every fresh sample, signed so that higher is better
    afters: Sequence[float]
    stalls_before: Sequence[float]  # how far each stall fell short of its side's usual level
    stalls_after: Sequence[float]
    gain: float  # when nothing stalls
    effort: Effort
    repeats: int = 0
    room: int = UNLIMITED  # the further runs that the budget allows

    @property
    def is_short(self) -> bool:
        """Whether the budget ends the watch before it could rule out the rate."""
        return len(self.afters) + max(self.room, 0) < runs(self.effort, self.repeats)

    @property
    def _size(self) -> float:
        """The mean of the result's stalls, weighted by size so that small ones do not hide a large one."""
        return fmean(self.stalls_after, self.stalls_after)

    @property
    def _counts(self) -> tuple[float, float]:
        """Each side's stalls, in units of `_size`. The baseline's are 0 until it has run as often."""
        if not self.stalls_after:
            return 0, 0
        size, usual = self._size, self.stalls_before if len(self.befores) >= len(self.afters) else ()
        return sum(min(stall, size) for stall in usual) / size, sum(self.stalls_after) / size

    def _has_more(self, deviations: float) -> bool:
        usual, own = self._counts
        return own - usual > deviations * math.sqrt(own + usual)

    @property
    def is_cleared(self) -> bool:
        """Whether the stalls are surely too rare to cost the gain, or rare and the machine's."""
        if not self.stalls_after:
            return True
        total = max(len(self.afters), min(runs(self.effort, self.repeats), len(self.afters) + self.room))
        usual, own = self._counts
        bearable = max(self.gain / self._size, 0 if self._has_more(_OWN) else _RATE[self.effort])
        rate, limit = own / total, usual / total + bearable
        if not rate < limit < 1:
            return rate < limit
        # Chernoff's bound on the chance of so few, if they came at the rate `limit`.
        surprise = own * math.log(rate / limit) + (total - own) * math.log((1 - rate) / (1 - limit))
        return surprise >= -math.log(_RISK / 2**self.repeats)

    @property
    def wanted(self) -> Side | None:
        """The side to run next. None ends the watch."""
        least, total = runs(self.effort, self.repeats), len(self.afters)
        if self.room <= 0:
            return None
        if self.is_cleared:
            return "after" if total < least else None
        if len(self.befores) < total and self._has_more(_OWN):
            return "before"
        is_lost = self._has_more(_SURELY_OWN) and fmean(self.afters) < fmean(self.befores)
        return None if is_lost or total >= _LONGEST * least else "after"

    def counted(self, gain: Gain, sign: int) -> Gain:
        """`gain` as it is, or recomputed over every sample if the stalls may be the result's own."""
        if self.is_cleared and not self._has_more(_OWN):
            return gain
        before, after = fmean(self.befores), fmean(self.afters)
        from_stalls = math.hypot(*self.stalls_before) / len(self.befores)
        from_stalls = math.hypot(from_stalls, math.hypot(*self.stalls_after) / len(self.afters))
        mean, half = after - before, math.hypot(gain.high - gain.mean, 2 * from_stalls)
        figures = {"before": sign * before, "after": sign * after, "low": mean - half, "high": mean + half}
        return gain.model_copy(update=figures | {"mean": mean})

    def __str__(self) -> str:
        return (
            f"the result stalled in {len(self.stalls_after)} of {len(self.afters)} runs, and the baseline in "
            f"{len(self.stalls_before)} of {len(self.befores)}"
        )
