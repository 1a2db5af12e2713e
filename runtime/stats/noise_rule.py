"""Tell a gain from noise in repeated runs: a sequential test, and a confidence interval.

A difference is one interleaved pair: candidate minus incumbent, positive when the candidate is better.
The scatter holds the run's earlier samples, oldest first, in groups as `baseline_scatter` makes them.
Samples are signed so that higher is better.
"""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import combinations, pairwise, product
from statistics import NormalDist, fmean, median
from typing import Literal, NamedTuple

Effort = Literal["low", "medium", "high"]
Scatter = Sequence[Sequence[float]]

BASELINE_ROUNDS = 6
RECENT_SAMPLES = 8  # of the incumbent, that a comparison may borrow from earlier ones
MAX_PAIRS: dict[Effort, int] = {"low": 6, "medium": 16, "high": 32}
CONFIRM_PAIRS: dict[Effort, int] = {"low": 6, "medium": 10, "high": 24}
EARLY_PAIRS: dict[Effort, int] = {"low": 4, "medium": 5, "high": 12}
HOLDOUT_PAIRS = 6  # that a short budget keeps for a metric's hold-out, which has no earlier samples

# A risk is the chance that the truth lies beyond one end of an interval. The final comparison's three looks
# add up to 0.5%, and each repeat of it gets half of the last one's, so that a run's total stays under 1%.
EARLY_RISK, BATCH_RISK = 0.001, 0.002
REPORTED_RISK = 0.025

# The gain that each effort looks for, in standard deviations of one sample.
_SOUGHT: dict[Effort, float] = {"low": 3.0, "medium": 2.0, "high": 1.25}
# Bounds on the log likelihood ratio, set by simulation (evals/noise.py, on seeds that it does not report).
_ACCEPT, _ACCEPT_UNAIDED, _ACCEPT_AT_LAST, _REJECT, _REJECT_UNAIDED = 2.3, 1.7, 1.1, -2.1, -0.2
_RASH = 0.15  # with less care than this, one sample can accept a candidate
_FADING = 0.8  # what an earlier sample is worth beside the next: the machine may have drifted since
_SPIKE = 3.0  # this many standard deviations from its tree's level, a sample says no more than "far off"
_STALL = 4.0  # this many from the median, a difference is left out of the reported figures too
# Gaps beyond this many are left out of the scale. The search trims more, or spikes would hide small gains.
_TRIM, _SEARCH_TRIM = 3.0, 2.2
_MEMORY = 60  # degrees of freedom: noise changes as the code does, so older groups are forgotten
_TINY = 1e-100  # stands in for a noise of zero


class _Scale(NamedTuple):
    deviation: float  # of one difference
    freedom: int


def difference(before: float, after: float) -> float:
    return 0.0 if math.isclose(before, after, rel_tol=1e-12) else after - before


def baseline_scatter(values: Sequence[float]) -> list[float]:
    """Repeated values of one tree, spread as widely as differences between two of them would be."""
    centre = median(values or [0])
    return [math.sqrt(2) * (value - centre) for value in values]


def _remembered(scatter: Scatter) -> tuple[Scatter, int]:
    """The latest groups, and their degrees of freedom."""
    groups, freedom = [], 0
    for group in reversed(scatter):
        if freedom >= _MEMORY:
            break
        groups.append(tuple(group))
        freedom += max(len(group) - 1, 0)
    return tuple(groups), freedom


def _steps(groups: Scatter) -> list[float]:
    """The gaps between neighbours, which a drift or a shift hardly widens."""
    return [abs(a - b) / math.sqrt(2) for group in groups for a, b in pairwise(group)]


@lru_cache(64)
def _pooled(groups: Scatter) -> float:
    # With these weights, the mean square is the usual pooled variance.
    pairs = ((a - b, len(group)) for group in groups for a, b in combinations(group, 2))
    return _deviation([(abs(gap) / math.sqrt(2), 1 / size) for gap, size in pairs], _TRIM)


def _scale(scatter: Scatter, *, by_steps: bool = False) -> _Scale:
    """A robust deviation. Only gaps within groups count, as a group's level may be a real gain."""
    groups, freedom = _remembered(scatter)
    if by_steps:
        return _Scale(_deviation([(step, 1) for step in _steps(groups)], _SEARCH_TRIM), freedom)
    return _Scale(_pooled(groups), freedom)


def _deviation(gaps: list[tuple[float, float]], trim: float) -> float:
    # Ties are left out here: where a metric moves in steps, one step is noise and not a spike.
    moves = sorted((gap, weight) for gap, weight in gaps if gap > 0)
    if not moves:
        return 0.0
    normal = NormalDist()
    # What trimming leaves of a normal variance.
    left = 1 - 2 * trim * normal.pdf(trim) / (2 * normal.cdf(trim) - 1)

    def trimmed(weighted: list[tuple[float, float]], deviation: float) -> float:
        kept = [((gap / deviation) ** 2, weight) for gap, weight in weighted if gap <= trim * deviation]
        shares, weights = zip(*kept, strict=True)
        return deviation * math.sqrt(fmean(shares, weights) / left)

    rough = moves[len(moves) // 2][0] / normal.inv_cdf(0.75)
    if trim < _TRIM:  # a close trim depends on where it starts, so it is given time to settle
        rough = trimmed(moves, trimmed(moves, rough))
    return trimmed(gaps, rough)


def noise(scatter: Scatter) -> float:
    """The standard deviation of one sample, spikes aside."""
    return _scale(scatter).deviation / math.sqrt(2)


def detectable(scatter: Scatter, effort: Effort) -> float:
    """The smallest gain that `sequential` finds at least four times in five."""
    return _SOUGHT[effort] * max(noise(scatter), _TINY)


def spikiness(scatter: Scatter) -> float:
    """What the run's spikes add to the standard deviation of one difference, which leaves them out."""
    steps = _steps(_remembered(scatter)[0])
    limit = _STALL * _scale(scatter, by_steps=True).deviation
    return math.hypot(*(step for step in steps if step > limit)) / math.sqrt(len(steps) or 1)


def _fits(samples: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """Ways to split weighted samples into a cluster and spikes: minus the log likelihood, and the level."""
    ordered, whole, fits = sorted(samples), sum(weight for _, weight in samples), []
    for first, (low, _) in enumerate(ordered):
        near, total, squares, best = 0.0, 0.0, 0.0, (math.inf, low)
        for sample, weight in ordered[first:]:
            if (over := sample - low) > 2 * _SPIKE:
                break
            near, total, squares = near + weight, total + weight * over, squares + weight * over * over
            if (misfit := (squares - total * total / near + (whole - near) * _SPIKE * _SPIKE) / 2) < best[0]:
                best = misfit, low + total / near
        fits.append(best)
    return fits


def _evidence(befores: list[tuple[float, float]], afters: Sequence[float], sought: float) -> float:
    """The log likelihood ratio of a gain of `sought` or more, against none or a loss.

    The noise is normal, but for spikes in either direction. So no one sample is worth more than 4.5.
    """
    sides = product(_fits(befores), _fits([(after, 1) for after in afters]))
    apart = [(old[0] + new[0], new[1] - old[1]) for old, new in sides]

    def misfit(edge: float, side: int) -> float:
        beyond = [each for each, gain in apart if side * (gain - edge) > 0]
        if min(apart)[0] in beyond:  # nothing fits better, so this only saves time
            return min(beyond)
        return min([min(_fits([*befores, *((after - edge, 1) for after in afters)]))[0], *beyond])

    return misfit(0, -1) - misfit(sought, 1)


def haste(care: float) -> float:
    """From 0 at half care or more, to 1 at none. In any haste, one sample can discard a candidate."""
    return max(1 - 2 * care, 0)


def most_pairs(effort: Effort, care: float) -> int:
    return round(2 + care * (MAX_PAIRS[effort] - 2))


def added_scatter(
    befores: Sequence[float], afters: Sequence[float], recent: Sequence[float]
) -> list[list[float]]:
    """What a comparison adds to the scatter."""
    return [baseline_scatter(side) for side in ([*recent[-1:], *befores], afters) if len(side) > 1]


def sequential(
    befores: Sequence[float],
    afters: Sequence[float],
    recent: Sequence[float],
    scatter: Scatter,
    margin: float,
    effort: Effort,
    care: float = 1.0,
) -> bool | None:
    """Whether the gain is over `margin`; None asks for more. This is Wald's sequential test.

    The candidate may be one sample ahead, and `recent` holds the incumbent's earlier samples. The evidence
    is weighed with those and without, and both have to agree. With less `care`, from 1 down to 0, less
    evidence decides.
    """
    if not befores or len(afters) < (1 if haste(care) else 2):  # one sample may have been hit by a stall
        return None
    scale = _scale([*scatter, *added_scatter(befores, afters, recent)], by_steps=True)
    deviation = max(scale.deviation, _TINY / 2) / math.sqrt(2)
    new = [(difference(befores[0], after) - margin) / deviation for after in afters]
    fresh, earlier = (
        [(difference(befores[0], each) / deviation, fading**age) for age, each in enumerate(reversed(side))]
        for side, fading in ((befores, 1), (recent[-RECENT_SAMPLES:], _FADING))
    )
    # In haste a smaller gain is worth keeping, and the fresh samples alone object only if they are far off.
    sought, slack = _SOUGHT[effort] * (1 - 0.95 * haste(care)), 4 * haste(care)
    unaided, aided = (_evidence(old, new, sought) for old in (fresh, fresh + earlier))
    # A candidate that is often far ahead may be a gain that stalls.
    is_ahead = sorted(new)[3 * len(new) // 4] > max(fresh + earlier)[0] + _SPIKE
    if aided <= care * _REJECT and unaided <= care * _REJECT_UNAIDED + slack and not is_ahead:
        return False
    if (len(afters) > len(befores) and not haste(care)) or (len(afters) < 2 and care >= _RASH):
        return None
    caution = care * (1 + 2 / max(scale.freedom, 1))  # a scale from few samples may be too small
    if len(befores) >= most_pairs(effort, care):
        return unaided > caution * _ACCEPT_AT_LAST
    return True if unaided > caution * _ACCEPT_UNAIDED - slack and aided > caution * _ACCEPT else None


def _stall_limit(differences: Sequence[float], scatter: Scatter) -> float:
    """How far from the median a stall lies. It widens if these pairs are noisier than the run has been."""
    own = _scale([differences]).deviation if len(differences) > 4 else 0  # or one stall would set it
    return _STALL * max(_scale([*scatter, differences]).deviation, own)


def shortfalls(samples: Sequence[float], differences: Sequence[float], scatter: Scatter) -> list[float]:
    """How far each stall among one side's samples fell below the level that it had in the pairs."""
    level, limit = median(samples[: len(differences)]), _stall_limit(differences, scatter) / math.sqrt(2)
    return [level - sample for sample in samples if level - sample > limit]


def stalls(differences: Sequence[float], scatter: Scatter, excused: int) -> list[int]:
    """The indexes of the outlying pairs.

    There are none if those against the candidate outnumber those for it by more than `excused`: the
    candidate may be what causes them.
    """
    if not differences:
        return []
    centre, limit = median(differences), _stall_limit(differences, scatter)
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
    """Student's confidence interval for the mean difference, with `risk` at each end.

    A few values may agree by luck, so their spread is blended with the run's. With no scatter, it is
    blended with one imagined win and one imagined loss, each as large as the largest difference.
    Blending never narrows it, as the machine may be noisier by now than it was.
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
    if count > 2:
        own = math.hypot(*(difference - mean for difference in differences)) / math.sqrt((count - 1) * count)
        half = max(half, _student(count - 1, risk) * own)
    return mean - half, mean + half
