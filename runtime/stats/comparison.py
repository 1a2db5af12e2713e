"""Paired measurements of the incumbent (`befores`) and a candidate (`afters`), and what they show.

A stall is an outlier: a run that something else on the machine held up.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean, median
from typing import TypeVar

from hillgraph.runtime.journal.values import Gain, Scorecard
from hillgraph.runtime.stats import noise_rule, over_cases, stall_watch
from hillgraph.runtime.stats.stall_watch import UNLIMITED, Side, StallWatch

T = TypeVar("T")

UNSEEN_LOSS = 0.01  # of the whole score, to be ruled out where only a part of it shows the gain
_MOST_BATCHES = 6  # of pairs, to rule that out


def pooled(cards: Sequence[Scorecard]) -> Scorecard:
    """The mean of repeated measurements, with the first one's notes; or the first that failed."""
    if failed := next((card for card in cards if card.failure), None):
        return failed
    values = [card.value for card in cards if card.value is not None]
    if len(cards) == 1 or not values:
        return cards[0]

    def means(tables: list[dict[str, float]]) -> dict[str, float]:
        return {key: _mean([table[key] for table in tables if key in table]) for key in tables[0]}

    dimensions, cases = means([card.dimensions for card in cards]), means([card.cases for card in cards])
    return cards[0].model_copy(update={"value": _mean(values), "dimensions": dimensions, "cases": cases})


def varies(cards: Sequence[Scorecard]) -> bool:
    """Whether repeated measurements of one tree disagree."""
    good = [card for card in cards if card.value is not None]
    return any(
        card.cases != good[0].cases or not math.isclose(card.value or 0, good[0].value or 0, rel_tol=1e-12)
        for card in good
    )


def _narrowed(card: Scorecard, cases: Collection[str]) -> Scorecard:
    scores = {case: card.cases[case] for case in cases}
    return Scorecard(value=fmean(scores.values()), cases=scores)


def _mean(values: list[float]) -> float:
    return values[0] if len(set(values)) == 1 else fmean(values)


@dataclass(frozen=True)
class Comparison:
    befores: Sequence[Scorecard]
    afters: Sequence[Scorecard]
    sign: int = 1  # -1 where lower is better
    noisy: bool = False
    scatter: Sequence[Sequence[float]] = ()
    effort: noise_rule.Effort = "medium"
    is_final: bool = False
    repeats: int = 0  # the final comparisons that the run has already had
    tolerance: float = 0.0  # the loss that the final comparison tries to prove, if it sees no gain
    recent: Sequence[Scorecard] = ()  # of the incumbent, from earlier comparisons, oldest first
    unpaired: Sequence[Scorecard] = ()  # the candidate's samples that have no partner yet
    scale: float = 1.0  # the most that a case can score
    may_stall: bool = False  # a final comparison then watches the result for stalls
    care: float = 1.0  # 1 unless the budget is short, when a search decides on less evidence
    allowed: int = UNLIMITED  # the measurements that a final comparison may take, over both sides
    watch: StallWatch | None = None  # what further runs showed, once the pairs had proved a gain
    whole: "Comparison | None" = None  # of all of the score, if this one counts only a part

    @property
    def before(self) -> Scorecard:
        return self._pooled(self.befores)

    @property
    def after(self) -> Scorecard:
        return self._pooled(self.afters)

    def _pooled(self, cards: Sequence[Scorecard]) -> Scorecard:
        card = pooled(cards)
        return card.model_copy(update={"value": pooled(self._steady(cards)).value}) if self.stalls else card

    def _steady(self, values: Sequence[T]) -> list[T]:
        return [value for pair, value in enumerate(values) if pair not in self.stalls]

    @cached_property
    def differences(self) -> list[float]:
        pairs = ((b.value, a.value) for b, a in zip(self.befores, self.afters, strict=False))
        return [self.sign * noise_rule.difference(b, a) for b, a in pairs if b is not None and a is not None]

    @cached_property
    def stalls(self) -> list[int]:
        """The indexes of the outlying pairs, which are left out of the figures."""
        if not self.noisy or any(card.failure for card in (*self.befores, *self.afters)):
            return []
        # The final commit may cause its own stalls. Excuse them only if a watch or a second batch checks.
        batches = len(self.afters) // noise_rule.CONFIRM_PAIRS[self.effort]
        is_watched = self.may_stall and self.allowed - len(self.befores) >= stall_watch.runs(self.effort)
        excused = 1 if not self.is_final else 2 if is_watched or batches > 1 else 0
        return noise_rule.stalls(self.differences, self.scatter, excused)

    @property
    def looks(self) -> dict[int, float]:
        """The risk of each look, by its pairs. The last that is allowed takes those of any beyond it."""
        batch, looks = noise_rule.CONFIRM_PAIRS[self.effort], defaultdict[int, float](float)
        usual = {noise_rule.EARLY_PAIRS[self.effort]: noise_rule.EARLY_RISK}
        for pairs, risk in (usual | dict.fromkeys((batch, 2 * batch), noise_rule.BATCH_RISK)).items():
            looks[min(pairs, max(self.allowed // 2, 2))] += risk
        return looks

    def _is_surely_over(self, margin: float) -> bool:
        if not (differences := self._steady(self.differences)):
            return False
        if not self.noisy:
            return min(differences) > margin
        risk = next(
            (risk for pairs, risk in reversed(self.looks.items()) if pairs <= len(self.afters)),
            noise_rule.EARLY_RISK,
        )
        return noise_rule.interval(differences, self.scatter, risk / 2**self.repeats)[0] > margin

    @property
    def is_sure(self) -> bool:
        """Whether a gain meets the 99% confidence that `confirmed` needs."""
        return self._is_surely_over(0) and (self.watch is None or self.watch.is_cleared)

    def is_surely_worse(self, margin: float) -> bool:
        """Whether a loss of more than `margin` is as certain as a gain has to be."""
        return replace(self, befores=self.afters, afters=self.befores)._is_surely_over(margin)

    def generalises(self, trees: int = 1) -> bool:
        """Whether a hold-out agrees: its interval, widened for repeats and rival `trees`, lies above zero."""
        risk = (
            over_cases.risk(self.repeats) if self.after.cases else noise_rule.REPORTED_RISK / 2**self.repeats
        )
        gain = self.gain(by_case=True, risk=risk / trees)
        return gain is not None and gain.low > 0

    @property
    def turn(self) -> Side:
        """The side to run next in a final comparison. The order alternates, so that drift favours neither."""
        befores, afters = len(self.befores), len(self.afters)
        return "before" if befores < afters or (befores == afters and afters % 2 == 0) else "after"

    def first(self, pairs: int) -> "Comparison":
        return replace(self, befores=self.befores[:pairs], afters=self.afters[:pairs])

    def over(self, cases: Collection[str], starts: Sequence[Scorecard] = ()) -> "Comparison":
        """The comparison over these cases alone. `starts`, the baseline's measurements, give their noise."""
        befores, afters, unpaired, starts = (
            [_narrowed(card, cases) for card in cards]
            for cards in (self.befores, self.afters, self.unpaired, starts)
        )
        noisy = self.noisy or varies(befores) or varies(afters)
        scatter = [noise_rule.baseline_scatter([card.value or 0 for card in starts])]
        return Comparison(befores, afters, self.sign, noisy, scatter, self.effort, unpaired=unpaired)

    def watched(self, pairs: int) -> "Comparison | Side":
        """The first `pairs`, checked for stalls if they prove a gain; or the side to run next."""
        look = self.first(pairs)
        if not (self.may_stall and self.noisy and look.is_sure):
            return look
        old, new = self._samples(self.befores), self._samples(self.afters)
        before, after = (noise_rule.shortfalls(side, look.differences, self.scatter) for side in (old, new))
        gain, room = median(look.differences), self.allowed - len(old) - len(new)
        watch = StallWatch(old, new, before, after, gain, self.effort, self.repeats, room)
        return watch.wanted or replace(look, watch=watch)

    @property
    def final_pairs(self) -> int:
        """How many pairs the final comparison needs, as far as those so far can tell.

        It stops at the first look that proves a gain or a loss. It takes the third only if one is likely.
        """
        looks = [*self.looks]
        for pairs in looks[:2]:
            if min(len(self.befores), len(self.afters)) < pairs:
                return pairs
            look = self.first(pairs)
            if look.is_sure or look.is_surely_worse(self.tolerance):
                return pairs
        gain, least = median(look.differences), noise_rule.noise([*self.scatter, look.differences]) / 2
        return looks[-1] if gain > least or gain < -self.tolerance - least else pairs

    @property
    def is_no_worse(self) -> bool:
        """Whether the score is better on these runs, and surely not worse by `UNSEEN_LOSS`."""
        gain = self.gain(risk=noise_rule.REPORTED_RISK / 2**self.repeats)
        return gain is not None and gain.mean > 0 and gain.low > -UNSEEN_LOSS * abs(gain.before)

    def settled(self, pairs: int) -> "Comparison | None":
        """The first look, from `pairs` on, that rules out a loss or shows one. None asks for another pair."""
        batch = noise_rule.CONFIRM_PAIRS[self.effort]
        most = max(min(_MOST_BATCHES * batch, self.allowed // 2), pairs)
        while pairs <= min(len(self.befores), len(self.afters)):
            look = self.first(pairs)
            if pairs == most or look.is_no_worse or look.is_surely_worse(0):
                return look
            pairs = min(pairs + batch - pairs % batch, most)
        return None

    @property
    def exhausted(self) -> bool:
        """No further round may be asked for."""
        return not self.noisy or len(self.afters) >= noise_rule.most_pairs(self.effort, self.care)

    def _samples(self, cards: Sequence[Scorecard]) -> list[float]:
        return [self.sign * card.value for card in cards if card.value is not None]

    @property
    def _sides(self) -> tuple[list[float], list[float], list[float]]:
        afters = [*self.afters, *self.unpaired]
        return self._samples(self.befores), self._samples(afters), self._samples(self.recent)

    @property
    def added_scatter(self) -> list[list[float]]:
        return noise_rule.added_scatter(*self._sides) if self.noisy else []

    def beats(self, margin: float = 0.0) -> bool | None:
        """Whether the candidate is better, by `margin` at least. None asks for another round."""
        if self.noisy:
            wins = noise_rule.sequential(*self._sides, self.scatter, margin, self.effort, self.care)
            usual = 2 * noise_rule.spikiness(self.scatter) / math.sqrt(len(self.afters)) if wins else 0
            # The win may depend on leaving out stalls that are worse than the machine's own.
            if wins and fmean(self.differences) + usual <= margin:
                return fmean(self._steady(self.differences)) > margin if self.exhausted else None
            return wins
        gain = self.differences[0]
        return gain > 0 and gain >= margin * (1 - 1e-9)

    def holds(self, own_noise: bool = False) -> bool | None:
        """Whether the candidate is no worse, as far as the noise lets one tell.

        With `own_noise` these pairs count as noise too, for cases that never varied at the baseline, such
        as those that always failed. That also widens the loss for which an erratic candidate is forgiven.
        """
        if self.noisy:
            scatter = [*self.scatter, self.differences] if own_noise else self.scatter
            return replace(self, scatter=scatter).beats(-1.5 * noise_rule.detectable(scatter, self.effort))
        return self.differences[0] >= 0

    def gain(self, by_case: bool = False, risk: float = noise_rule.REPORTED_RISK) -> Gain | None:
        """The mean gain, with a confidence interval over repeated runs or, if `by_case`, over cases."""
        before, after, differences = self.before, self.after, self._steady(self.differences)
        if before.value is None or after.value is None or not differences:
            return None
        if by_case and (shared := [case for case in after.cases if case in before.cases]):
            old, new = ([card.cases[case] for case in shared] for card in (before, after)[:: self.sign])
            differences = [one - other for one, other in zip(new, old, strict=True)]
            low, high = over_cases.of_gain(old, new, self.scale, risk)
        elif self.noisy:
            low, high = noise_rule.interval(differences, self.scatter, risk)
        else:
            low, high = min(differences), max(differences)
        mean = fmean(differences)
        gain = Gain(
            before=before.value, after=after.value, mean=mean, low=low, high=high, pairs=len(differences)
        )
        return self.watch.counted(gain, self.sign) if self.watch else gain
