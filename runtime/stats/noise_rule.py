"""The one rule that tells a gain from noise.

A difference is one interleaved pair: candidate minus incumbent, positive when the candidate is better.
The scatter holds the differences of the run's earlier comparisons, one group each, oldest first.
"""

import math
from collections.abc import Sequence
from functools import cache
from itertools import combinations
from statistics import NormalDist, fmean, median
from typing import Literal, NamedTuple

Effort = Literal["low", "medium", "high"]
Scatter = Sequence[Sequence[float]]

BASELINE_ROUNDS = 8
MAX_PAIRS: dict[Effort, int] = {"low": 4, "medium": 8, "high": 24}
CONFIRM_PAIRS: dict[Effort, int] = {"low": 6, "medium": 10, "high": 24}
EARLY_PAIRS: dict[Effort, int] = {"low": 4, "medium": 5, "high": 12}

# A risk is the chance that the truth lies beyond one end of an interval. The final comparison's three looks
# add up to 0.5%, and each repeat of it gets half of the last one's, so that a run's total stays under 1%.
EARLY_RISK, BATCH_RISK = 0.001, 0.002
REPORTED_RISK = 0.025

# The gain that each effort looks for, in standard deviations of one sample.
_SOUGHT: dict[Effort, float] = {"low": 3.0, "medium": 2.0, "high": 1.25}
# Bounds on the log likelihood ratio, set by simulation (evals/noise.py, on seeds that it does not report).
_ACCEPT, _REJECT, _ACCEPT_AT_LAST = 3.2, -1.2, 2.0
_SPIKE = 2.5  # this many standard deviations from all the others, a value is taken for a spike
_STALL = 4.0  # this many from the median, it is left out of the reported figures too
_MEMORY = 60  # degrees of freedom: noise changes as the code does, so older groups are forgotten
_TINY = 1e-100  # stands in for a noise of zero


class _Scale(NamedTuple):
    deviation: float  # of one difference
    freedom: int


def baseline_scatter(values: Sequence[float]) -> list[float]:
    """Repeated values of one tree, spread as widely as differences between two of them would be."""
    centre = median(values) if values else 0.0
    return [math.sqrt(2) * (value - centre) for value in values]


def _scale(scatter: Scatter) -> _Scale:
    """From gaps within groups only, since a group's level may be a real gain or loss."""
    gaps: list[tuple[float, float]] = []
    freedom = 0
    for group in reversed(scatter):
        if freedom >= _MEMORY:
            break
        # With these weights, the mean square is the usual pooled variance.
        gaps += [(abs(a - b) / math.sqrt(2), 1 / len(group)) for a, b in combinations(group, 2)]
        freedom += max(len(group) - 1, 0)
    # Ties are left out here: where a metric moves in steps, one step is noise and not a spike.
    moves = [gap for gap, _ in gaps if gap > 0]
    if not moves:
        return _Scale(0.0, freedom)
    limit = 3 * median(moves) / NormalDist().inv_cdf(0.75)
    shares, weights = zip(*(((gap / limit) ** 2, w) for gap, w in gaps if gap <= limit), strict=True)
    return _Scale(limit * math.sqrt(fmean(shares, weights)), freedom)


def noise(scatter: Scatter) -> float:
    """The standard deviation of one sample, spikes aside."""
    return _scale(scatter).deviation / math.sqrt(2)


def detectable(scatter: Scatter, effort: Effort) -> float:
    """The smallest gain that `sequential` finds at least four times in five."""
    return _SOUGHT[effort] * max(noise(scatter), _TINY)


def sequential(differences: Sequence[float], scatter: Scatter, margin: float, effort: Effort) -> bool | None:
    """Whether the gain is over `margin`; None asks for another pair. This is Wald's sequential test."""
    last = len(differences) >= MAX_PAIRS[effort]
    deviation, freedom = _scale([*scatter, differences])
    if len(differences) < 2:  # one sample never decides: it may have been hit by a stall
        return None
    unit = max(deviation, _TINY / 2)
    # No single pair can carry the decision: a lone extreme is dropped, and the rest are capped.
    scores = sorted((difference - margin) / unit for difference in differences)
    if len(scores) == 2 and scores[1] - scores[0] > _SPIKE and scores[1] > 0:
        return None  # a third pair tells which of the two is the odd one
    if len(scores) > 2 and scores[1] - scores[0] > _SPIKE:
        scores.pop(0)
    if scores[-1] - scores[-2] > _SPIKE > scores[-2]:
        scores.pop()
    sought = _SOUGHT[effort] / math.sqrt(2)
    evidence = sum(sought * (min(score, _SPIKE) - sought / 2) for score in scores)
    caution = 1 + 2 / freedom  # a scale from few samples may be too small
    if len(scores) > 1 and evidence >= caution * (_ACCEPT_AT_LAST if last else _ACCEPT):
        return True
    return False if last or evidence <= _REJECT else None


def stalls(differences: Sequence[float], scatter: Scatter, excused: int) -> list[int]:
    """The pairs far from the rest; or none, if over `excused` more go against the candidate than for it."""
    if len(differences) < 3:
        return []
    centre, limit = median(differences), _STALL * _scale([*scatter, differences]).deviation
    against = [pair for pair, difference in enumerate(differences) if difference < centre - limit]
    favouring = [pair for pair, difference in enumerate(differences) if difference > centre + limit]
    are_few = len(against) + len(favouring) < len(differences) / 2  # or there is no rest to be far from
    return sorted([*against, *favouring]) if are_few and len(against) <= len(favouring) + excused else []


def _tail(angle: float, freedom: int) -> float:
    """The chance that Student's t is over `sqrt(freedom) * tan(angle)`, by its finite series."""
    is_odd, cosine = freedom % 2, math.cos(angle)
    total, term = 0.0, math.sin(angle) * (cosine if is_odd else 1)
    for power in range(is_odd, freedom - 1, 2):
        total += term
        term *= cosine**2 * (power + 1) / (power + 2)
    return 0.5 - ((angle + total) / math.pi if is_odd else total / 2)


@cache
def _student(freedom: int, risk: float) -> float:
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if _tail(middle, freedom) > risk else (low, middle)
    return math.sqrt(freedom) * math.tan(high)


def interval(
    differences: Sequence[float], scatter: Scatter = (), risk: float = REPORTED_RISK
) -> tuple[float, float]:
    """An interval for the mean difference.

    A few values may agree by luck, so their spread is blended with the run's. With no scatter, it is
    blended with one imagined win and one imagined loss, each as large as the largest difference.
    """
    count, mean = len(differences), fmean(differences)
    deviation, freedom = _scale(scatter)
    if deviation:
        imagined = [deviation] * min(freedom, 4)
    else:
        largest = max(map(abs, differences)) or 1.0
        imagined = [largest - mean, largest + mean]
    freedom = count - 1 + len(imagined)
    spread = math.hypot(*(difference - mean for difference in differences), *imagined)
    half = _student(freedom, risk) * spread / math.sqrt(freedom * count)
    if not deviation and set(differences) <= {-1, 0, 1}:  # pass-or-fail cases
        return max(mean - half, -1.0), min(mean + half, 1.0)
    return mean - half, mean + half
