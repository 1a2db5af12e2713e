"""Share a metric's runs between the search and the final check, when a budget cannot pay for both in full.

One number scales it all: the care. At 1 the budget is no constraint. At 0 a candidate usually gets one run,
and the final comparison the fewest pairs that can prove the gain so far. Amounts are in runs of the metric.
"""

import math

from hillgraph.engine.run.run import Run
from hillgraph.jobs.referees import weeding
from hillgraph.jobs.referees.measurements import series
from hillgraph.runtime.stats import flaky_guard, noise_rule
from hillgraph.runtime.text.formatting import count

NOISY_RUNS = 6  # a candidate's at full care, on average
FEWEST_ROUNDS = FEWEST_PAIRS = 3
PROOF = 24  # a gain of this many standard deviations takes the fewest pairs, and a smaller one more
SMALL_BUDGET = 100  # a fifth of what a budget has beyond this is for the final check, whatever the care


def _seconds(run: Run) -> float:
    """What a run of the metric takes by now."""
    costs = run.history.costs
    return costs.get("incumbent", costs["baseline"])[0] or 0.001


def total(run: Run) -> float:
    """What the whole budget buys. There is no limit for a job that runs no metric's command."""
    if not run.history.measured or run.referee.cases:
        return math.inf
    by_time = (run.budget.seconds or math.inf) / (run.history.costs["baseline"][0] or 0.001)
    return min(run.budget.measurements or math.inf, by_time)


def baseline_rounds(run: Run) -> int:
    return max(FEWEST_ROUNDS, int(min(noise_rule.BASELINE_ROUNDS, total(run) / 40)))


def _final_range(run: Run, noisy: bool) -> tuple[float, float]:
    """The least that the final check needs; and all that it wants, with weeding while that is still ahead."""
    history, referee, budget = run.history, run.referee, total(run)
    least = full = referee.final_measurements(noisy)
    if noisy and budget < math.inf:
        start = history.baseline or history.incumbent
        gain = referee.policy.sign * ((history.incumbent.value or 0) - (start.value or 0))
        wanted = 2 + PROOF * noise_rule.noise(history.scatter) / gain if gain > 0 else math.inf
        pairs = max(math.ceil(min(wanted, noise_rule.CONFIRM_PAIRS[run.effort], budget / 8)), FEWEST_PAIRS)
        if any(bound.varies() for bound in referee.bounds(series(history, "baseline").cards)):
            pairs = max(pairs, noise_rule.EARLY_PAIRS[run.effort])
        pairs += noise_rule.HOLDOUT_PAIRS * referee.policy.holdout + FEWEST_PAIRS * bool(
            history.trusted_failures
        )
        least = min(full, 2 * pairs + max(budget - SMALL_BUDGET, 0) / 5)
    # The next attempt may be accepted too.
    return least, full + (0 if history.stop else weeding.size(referee, len(history.accepted) + 1, noisy))


def care(run: Run, noisy: bool) -> float:
    """How far the rest of the budget goes from the least that the attempts and the end need, to the most."""
    if total(run) == math.inf:
        return 1.0
    history, budget, (least, full) = run.history, run.budget, _final_range(run, noisy)
    attempts = 0 if history.stop else max(run.max_iterations - len(history.attempts), 0)
    wanted, shares = max(attempts * (NOISY_RUNS - 1) * noisy + full - least, 1e-9), [1.0]
    if budget.measurements:
        shares.append((budget.measurements - history.measured - attempts - least) / wanted)
    if budget.seconds:
        made, each = len(history.attempts), _seconds(run)
        turn = max(history.elapsed / each - history.measured, 0) / made if made else 0  # all but the metric
        spare = (budget.seconds - history.elapsed) / each - attempts * (1 + turn) - least
        # Where turns take the time, haste buys few more of them. So repeats may take as long as they do.
        shares.append(max(spare / wanted, turn / (NOISY_RUNS - 1)))
    return max(min(shares), 0.0)


def final_size(run: Run, noisy: bool) -> float:
    """What to keep back from the search."""
    least, full = _final_range(run, noisy)
    return least + care(run, noisy) * (full - least)


def guard_runs(run: Run, seconds: float, *, warns: bool = False) -> int:
    """How often the final check runs a guard that takes this long: for a twentieth of the budget at most."""
    usual = 1 if run.config.noise == "none" else flaky_guard.final_runs(seconds)
    if total(run) == math.inf:
        return usual
    cost = seconds / (run.history.costs["baseline"][0] or 0.001)
    by_count = (run.budget.measurements or math.inf) / min(cost, 1) if cost else math.inf
    by_time = (run.budget.seconds or math.inf) / seconds if seconds else math.inf
    runs = max(int(min(usual, by_count / 20, by_time / 20)), 1)
    if runs < usual and warns:
        fewer = f"the guard ran on the result {count(runs, 'time')}, not {usual}"
        run.warn(f"To fit the budget, {fewer}. A flaky failure may have been missed.")
    return runs
