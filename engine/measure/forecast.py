"""What the run will cost, judged by the baseline; and what to keep back for the final check."""

import math

from hillgraph.engine.measure import rationing
from hillgraph.engine.run.run import Run
from hillgraph.jobs.referees import weeding
from hillgraph.jobs.referees.measurements import scored, series
from hillgraph.runtime.journal.values import Check, Usage
from hillgraph.runtime.settings import SLOW_SECONDS
from hillgraph.runtime.stats import noise_rule
from hillgraph.runtime.text.formatting import count, duration

ACCEPTED = 1 / 4  # of the attempts
SLACK = 1.3  # the final tree may be slower to measure than the baseline


def _at_the_end(run: Run) -> tuple[float, Usage]:
    """What a measurement costs in weeding and the final check, which run the hold-out too."""
    costs = run.history.costs
    return max(costs["baseline"], costs.get("holdout", costs["baseline"]), key=lambda cost: cost[0])


def final_cost(run: Run) -> tuple[float, Usage, int]:
    """The final check, and until the search has stopped, the weeding before it."""
    history, growth = run.history, 1.0
    (seconds, usage), times = _at_the_end(run), rationing.final_size(run, history.noisy)
    latest = history.costs.get("candidate", (0, usage))[1]  # prompts grow, and their tokens with them
    if usage.tokens and latest.calls:
        growth = max(1.0, (latest.tokens / latest.calls) / (usage.tokens / usage.calls))
    tokens, dollars = (amount * times * growth * SLACK for amount in (usage.tokens, usage.dollars))
    kept = Usage(calls=round(usage.calls * times), input_tokens=round(tokens), dollars=dollars)
    return (seconds * SLACK * growth + 0.05) * times + _guarding(run) * SLACK, kept, int(times)


def judging_cost(run: Run) -> Usage:
    """Of a winner, once it is proposed."""
    challenge = run.meter.likely("challenger") if run.history.is_challenged else Usage()
    return run.history.costs["baseline"][1] + challenge


def spare(run: Run) -> float:
    """How many measurements of the baseline, with their guards, fit in what the meter has left."""
    seconds, usage = _at_the_end(run)
    each = {"seconds": seconds + sum(run.history.guards.values())}
    costs = ((left, each.get(name) or getattr(usage, name, 1)) for name, left in run.meter.left().items())
    return min((left / cost for left, cost in costs if cost), default=math.inf)


def limit(run: Run) -> int | None:
    """The runs of the metric that there can have been by the end, if the budget has a say in that."""
    if rationing.total(run) == math.inf:
        return None
    history, each = run.history, _at_the_end(run)[0] * (1 + SLACK) / 2 + 0.05
    by_time = ((run.meter.seconds_left or math.inf) - _guarding(run)) / each
    return int(min(history.measured + by_time, run.budget.measurements or math.inf))


def _guarding(run: Run) -> float:
    """The seconds that the result's guards will take."""
    witnesses = sum(witness.seconds for witness in run.history.standing)
    return witnesses + sum(each * rationing.guard_runs(run, each) for each in run.history.guards.values())


def _of_list(run: Run, likely: int, most: int) -> Check:
    seconds, roles = run.history.costs["baseline"][0], run.job.policy.roles
    likely, most = (min(attempts, run.max_iterations) for attempts in (likely, most))
    detail = f"{count(likely, 'turn')} of the mutator if all pass at once, and {most} if all need every try"
    detail += f"; {duration(seconds * (likely + 1))} to {duration(seconds * (most + 1))} of measuring"
    detail += "".join(f"; the {role} is asked after each turn, and again at the end" for role in roles)
    return Check(name="projection", passed=seconds <= SLOW_SECONDS, advice=True, detail=detail)


def _rationed(run: Run, noisy: bool) -> tuple[int, float, Check]:
    """The attempts that the budget buys, the runs of the metric in all, and what to say of them."""
    history, final, care = run.history, rationing.final_size(run, noisy), rationing.care(run, noisy)
    budget, each = rationing.total(run), 1 + (rationing.NOISY_RUNS - 1) * care * noisy
    attempts = max(min(run.max_iterations, int((budget - history.measured - final) / each)), 0)
    is_count = budget == run.budget.measurements
    detail = "" if is_count else f"{duration(run.budget.seconds or 0)}, less the mutator's turns, is "
    detail += (
        f"{budget:,.0f} runs of the metric: {history.measured} so far, about {final:.0f} for the end, and "
    )
    detail += f"{each:.2g} each for {count(attempts, 'attempt')}"
    if noise_rule.haste(care) and noisy:
        detail += ". One run may then decide an attempt, and only their sum is proved"
    if not (is_enough := attempts > 0 or not run.max_iterations):
        detail += ". Raise the budget"
    times = history.measured + attempts * each + final
    return attempts, times, Check(name="budget", passed=is_enough, detail=detail, advice=not is_count)


def checks(run: Run, scatter: list[float]) -> list[Check]:
    if run.budget.measurements and rationing.total(run) == math.inf:
        detail = "this job runs no metric for `budget.measurements` to count. Cap `calls` or `seconds`."
        return [Check(name="budget", passed=False, detail=detail)]
    if workload := run.referee.workload(series(run.history, "baseline").cards[-1]):
        return [_of_list(run, *workload)]
    seconds, usage = run.history.costs["baseline"]
    attempts, found = run.max_iterations, run.referee.exactness()
    if scatter:
        sd, least = noise_rule.noise([scatter]), noise_rule.detectable([scatter], run.effort)
        detail = f"standard deviation {sd:.3g}; the smallest gain that can be detected is about {least:.3g}"
        found = [Check(name="noise", passed=True, detail=detail)]
    each: float = rationing.NOISY_RUNS if scatter else 1
    if (cases := run.referee.cases) and cases.sampled:
        each = cases.sampled / len(scored(run.history, "baseline")[0].cases)
    fixed = len(scored(run.history, "baseline")) + run.referee.final_measurements(bool(scatter))
    fixed += weeding.size(run.referee, attempts * ACCEPTED, bool(scatter))
    if cap := run.config.budget.calls:
        bought = max(0, int((cap - usage.calls * fixed) / (usage.calls * each + 1 + bool(run.challenger))))
        attempts = min(attempts, bought)
        detail = f"{cap:,} calls buy about {count(bought, 'attempt')}"
        detail += " if each wins and is challenged, and up to twice as many" if run.challenger else ""
        found.append(Check(name="budget", passed=True, detail=detail))
    times = attempts * each + fixed if attempts else len(scored(run.history, "baseline"))
    if rationing.total(run) < times + 1 or run.budget.measurements:
        most, times, check = _rationed(run, bool(scatter))
        attempts, found = min(attempts, most), [*found, check]
    slow, cost = seconds > SLOW_SECONDS, f" (${usage.dollars * times:.2f})" if usage.dollars else ""
    detail = f"one measurement takes {duration(seconds)}, so " if slow else ""
    detail += f"with {count(attempts, 'attempt')}, about {duration(seconds * times)} of measuring"
    detail += f" and {usage.calls * times:,.0f} model calls{cost}" if usage.calls else ""
    detail += f", plus {count(attempts, 'turn')} of the mutator"
    detail += ", and one of the challenger for each winner" if run.challenger and attempts else ""
    return [*found, Check(name="projection", passed=not slow, advice=True, detail=detail)]
