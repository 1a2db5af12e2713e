"""Whether a command surely takes over a quarter longer, by the final comparison's test."""

from collections.abc import Sequence

from hillgraph.runtime.journal.values import Scorecard
from hillgraph.runtime.stats.comparison import Comparison
from hillgraph.runtime.stats.noise_rule import baseline_scatter

_JITTER = 0.025  # seconds, by which starting a process varies


def allowed(seconds: float) -> float:
    return max(1.25 * seconds, seconds + _JITTER)


def surely_slower(before: Sequence[float], after: Sequence[float]) -> bool | None:
    """From the seconds of paired runs. None asks for another pair."""
    limits = [*map(allowed, before)]
    pairs = [*zip(after, limits, strict=False)]
    if sum(seconds <= limit for seconds, limit in pairs) > max(1, len(pairs) / 2):
        return False
    # The limits play the candidate's part, so its "gain" is the time that is taken beyond them.
    times, ceilings = ([Scorecard(value=pair[side]) for pair in pairs] for side in (0, 1))
    found = Comparison(times, ceilings, -1, True, [baseline_scatter(limits)], is_final=True)
    return None if len(pairs) < found.final_pairs else found.is_sure
