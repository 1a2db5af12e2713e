"""Judge a suite benchmark by benchmark: which ones moved, and whether one is surely worse than is allowed.

In the geometric mean of 50, a gain in one benchmark is small beside the noise that all of them share. So a
comparison is narrowed to those that moved. Each is a chance to be lucky, so they all share a claim's risk.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median
from typing import NamedTuple

from hillgraph.jobs.metric.suite import Suite
from hillgraph.jobs.protocol import Bound, Comparison, Scorecard
from hillgraph.runtime.stats import noise_rule
from hillgraph.runtime.stats.bounds import Finding
from hillgraph.runtime.stats.comparison import pooled, varies
from hillgraph.runtime.stats.noise_rule import Effort
from hillgraph.runtime.text.formatting import listed

MOVED = 4.0  # standard errors
Cards = Sequence[Scorecard]


class Shift(NamedTuple):
    """In a benchmark's logarithm. It is positive for the better."""

    size: float
    error: float
    best: float  # by its best run


def _deviation(groups: Sequence[Sequence[float]]) -> float:
    """Pooled within the groups, and without outliers. It is quicker than `noise_rule.noise`, and rougher."""
    gaps = [abs(value - centre) for group in groups for centre in [median(group)] for value in group]
    limit = 6 * median([gap for gap in gaps if gap] or [0])
    kept = [gap for gap in gaps if gap <= limit]
    return math.hypot(*kept) / math.sqrt(max(len(kept) - len(groups), 1))


@dataclass(frozen=True)
class ByBenchmark:
    suite: Suite
    starts: Cards  # the baseline's measurements in preflight

    def whole(self, cards: Cards) -> list[Scorecard]:
        """Those that ran every benchmark."""
        return [card for card in cards if card.dimensions.keys() >= self.suite.benchmarks.keys()]

    def _logs(self, cards: Cards, beside: Scorecard | None = None) -> dict[str, list[float]]:
        """With `beside`, less what the median benchmark has moved since: that is mostly the machine."""
        signs = {name: each.sign for name, each in self.suite.benchmarks.items()}
        logs: dict[str, list[float]] = {name: [] for name in signs}
        usual = self._logs([beside]) if beside else {}
        for card in cards:
            row = {name: signs[name] * math.log(v) for name, v in card.dimensions.items() if name in signs}
            shared = median(row[name] - usual[name][0] for name in row) if usual else 0
            for name, value in row.items():
                logs[name].append(value - shared)
        return logs

    def shifts(self, befores: Cards, afters: Cards, *, centred: bool) -> dict[str, Shift]:
        """A rough screen. A few runs may agree by luck, so no noise counts as less than the median's."""
        if not ((befores := self.whole(befores)) and (afters := self.whole(afters))):
            return {}
        old, new, starts = self._sides(befores, afters, centred)
        noise = {name: _deviation([old[name], new[name], starts[name]]) for name in old}
        least, scale = max(median(noise.values()), 1e-9), math.sqrt(1 / len(befores) + 1 / len(afters))
        return {
            n: Shift(median(new[n]) - at, max(noise[n], least) * scale, max(new[n]) - at)
            for n in noise
            for at in [median(old[n])]
        }

    def _sides(self, befores: Cards, afters: Cards, centred: bool) -> list[dict[str, list[float]]]:
        sides = (befores, befores), (afters, befores), (self.starts, self.starts)
        return [self._logs(cards, beside[0] if centred else None) for cards, beside in sides]

    def moved(self, found: Comparison) -> dict[str, float]:
        """The benchmarks that stand out from the rest, and how far."""
        afters = [*found.afters, *found.unpaired]
        return {
            name: shift.size
            for name, shift in self.shifts([*found.befores, *found.recent], afters, centred=True).items()
            # Some benchmark stalls in most runs, so one is worse only if it always is.
            if shift.size > MOVED * shift.error or (afters[1:] and shift.best < -MOVED * shift.error)
        }

    def interval(
        self, name: str, befores: Cards, afters: Cards, risk: float, *, centred: bool = False
    ) -> tuple[float, float]:
        """Of one benchmark's shift, from pairs of runs. `risk` is for all the benchmarks together."""
        one = self if centred else replace(self, suite=self.suite.only([name]))
        old, new, starts = (side[name] for side in one._sides(befores, afters, centred))
        gains = [after - before for before, after in zip(old, new, strict=False)]
        if not any(map(varies, (self.starts, befores, afters))):
            return gains[0], gains[0]
        stalls = noise_rule.stalls(gains, scatter := [noise_rule.baseline_scatter(starts)], 1)
        gains = [gain for pair, gain in enumerate(gains) if pair not in stalls]
        return noise_rule.interval(gains, [*scatter, gains], risk / len(self.suite.benchmarks))

    def change(self, name: str, shift: float) -> float:
        """As a share of the benchmark's own number."""
        return math.expm1(min(self.suite.benchmarks[name].sign * shift, 700))

    def focus(self, found: Comparison) -> list[str]:
        """The benchmarks that carry a gain which the whole suite does not show. Usually there are none."""
        cards = [*found.befores, *found.afters, *found.unpaired]
        if not (found.noisy and found.afters) or any(card.failure for card in cards):
            return []
        if part := next((card for card in cards if not self.whole([card])), None):
            return [name for name in self.suite.benchmarks if name in part.dimensions]
        looks = [pairs for pairs in found.looks if pairs <= len(found.differences)]
        for look in map(found.first, looks) if found.is_final else [found]:
            if look.is_sure if found.is_final else look.beats():
                break
            moved, gain = self.moved(look), look.gain()
            if sum(moved.values()) <= 0 or not gain or gain.high < 0:
                continue
            risk = noise_rule.EARLY_RISK / 2**found.repeats
            lows = (self.interval(name, look.befores, look.afters, risk, centred=True)[0] for name in moved)
            if not found.is_final or any(low > 0 for low in lows):
                return [*moved]
        return []

    def narrowed(self, found: Comparison) -> Comparison:
        """The same comparison, as if the benchmarks outside its focus had not varied at all."""
        if not (names := self.focus(found)):
            return found
        usual, part = pooled(self.whole(found.befores)), self.suite.only(names)
        share, level = len(names) / len(self.suite.benchmarks), part.score(usual.dimensions)
        note = f"The gain counts only the benchmarks that moved: {listed(names)}." if found.is_final else ""

        def scored(cards: Cards) -> list[Scorecard]:
            values = [(usual.value or 0) * (part.score(card.dimensions) / level) ** share for card in cards]
            return [
                c.model_copy(update={"value": v, "note": note}) for c, v in zip(cards, values, strict=True)
            ]

        starts = [card.value or 0 for card in scored(self.starts)]
        scatter = noise_rule.baseline_scatter([(usual.value or 0) * each / fmean(starts) for each in starts])
        narrow = replace(found, befores=scored(found.befores), afters=scored(found.afters), whole=found)
        return replace(
            narrow, recent=scored(found.recent), unpaired=scored(found.unpaired), scatter=[scatter]
        )


@dataclass(frozen=True)
class Regressions(Bound):
    """`metric.max_regression`. Unlike a constraint, it objects only to what is surely over the limit."""

    each: ByBenchmark | None = None
    share: float = 0.0

    @property
    def is_relative(self) -> bool:
        return True

    def _floor(self, name: str) -> float:
        assert self.each
        is_cost = self.each.suite.benchmarks[name].sign < 0
        return (-math.log1p(self.share) if is_cost else math.log(max(1 - self.share, 1e-300))) - 1e-9

    def suspects(self, befores: Cards, afters: Cards) -> Collection[str]:
        """The machine may be faster by now, so it counts too if a benchmark has fallen behind the rest."""
        assert self.each
        screens = (self.each.shifts(befores, afters, centred=centred) for centred in (False, True))
        return {
            n: None for s in screens for n, shift in s.items() if shift.size + shift.error < self._floor(n)
        }

    def judged(
        self, befores: Cards, afters: Cards, effort: Effort, repeats: int | None = None
    ) -> Finding | None:
        assert self.each
        is_noisy, is_open = any(map(varies, (self.starts, befores, afters))), False
        if is_noisy and befores[:1] == self.starts[:1]:  # old runs stand in, and those prove nothing
            return Finding()
        risk = noise_rule.REPORTED_RISK if repeats is None else noise_rule.BATCH_RISK
        batches = 1 if repeats is None else 2  # nothing comes after the final comparison to catch it
        for name in self.suspects(self.starts if repeats is None else befores, afters):
            old = befores if is_noisy else befores or self.starts
            if (
                pairs := min(sum(name in c.dimensions for c in side) for side in (old, afters))
            ) < 3 and is_noisy:
                is_open = True
                continue
            low, high = self.each.interval(name, old, afters, risk)
            # The runs that raised the suspicion must not be the most of those that prove it.
            if high < self._floor(name) and (pairs >= 5 or not is_noisy):
                worse = f"{self.each.change(name, (low + high) / 2):+.1%} against the baseline"
                return Finding(
                    f"{name} is {worse}, past {self.words} ({self.share * 100:g}%)", is_broken=True
                )
            # The more pairs there have been, the nearer to sure it has to be for another.
            low, high = self.each.interval(name, old, afters, 0.16 * len(self.each.suite.benchmarks))
            hope = (low + high) / 2 + (high - low) * pairs / (
                16 * batches
            )  # that width is two standard errors
            is_open |= pairs < batches * noise_rule.MAX_PAIRS[effort] and hope < self._floor(name)
        return None if is_open else Finding()
