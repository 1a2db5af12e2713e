"""What the run will cost, judged by the baseline; and what to keep back for the final comparison."""

from hillgraph.jobs.protocol import Measurement
from hillgraph.engine.executor import scored
from hillgraph.engine.run import Run
from hillgraph.runtime.stats import statistics
from hillgraph.runtime.journal.values import Check, Usage
from hillgraph.runtime.text.formatting import count, duration

SLOW_SECONDS = 30
NOISY_DRAWS = 7  # a candidate's, on average
SLACK = 1.3  # the final tree may be slower to measure than the baseline


def exact_pairs(run: Run) -> int:
    """The final pairs of a score that has not varied. One number can repeat by chance, unlike many."""
    is_trusted = run.config.noise == "none" or any(card.cases for card in scored(run, "baseline"))
    return 1 if is_trusted else run.job.policy.baseline_rounds


def _final_draws(run: Run, noisy: bool) -> float:
    """The final comparison's size, in measurements of the baseline."""
    policy = run.job.policy
    if not policy.compares:
        return 1
    draws = 2.0 * (statistics.CONFIRM_PAIRS[run.effort] if noisy else exact_pairs(run))
    if policy.holdout and policy.tuned_on_cases:
        base = run.tree(run.base)
        dev, held = (
            len(run.job.units(Measurement(base, "confirm", run.history, split), {})) for split in ("dev", "holdout")
        )
        return draws + 2 * held / max(dev, 1)
    return draws + (max(draws, 4) if policy.holdout else 0)


def final_cost(run: Run, noisy: bool) -> tuple[float, Usage]:
    seconds, usage = run.history.costs["baseline"]
    draws = _final_draws(run, noisy)
    latest = run.history.costs.get("candidate", (0, usage))[1]  # prompts grow, and their tokens with them
    growth = (
        max(1.0, (latest.tokens / latest.calls) / (usage.tokens / usage.calls))
        if usage.tokens and latest.calls
        else 1.0
    )
    tokens = round(usage.tokens * draws * growth * SLACK)
    kept = Usage(
        calls=round(usage.calls * draws), input_tokens=tokens, dollars=usage.dollars * draws * growth * SLACK
    )
    return (seconds * SLACK * growth + 0.05) * draws, kept


def checks(run: Run, scatter: list[float]) -> list[Check]:
    seconds, usage = run.history.costs["baseline"]
    attempts, found = run.cap, []
    if scatter:
        sd, least = statistics.noise([scatter]), statistics.detectable([scatter], run.effort)
        detail = f"standard deviation {sd:.3g}; the smallest gain that can be detected is about {least:.3g}"
        found.append(Check(name="noise", passed=True, detail=detail))
    elif run.job.policy.compares:
        repeated = run.history.trusted_draws - run.history.trusted_failures > 1
        detail = (
            "none seen, so any gain can be detected" if repeated else "taken to be none, without a repeat"
        )
        found.append(Check(name="noise", passed=True, detail=detail))
    draws = attempts * (NOISY_DRAWS if scatter else 1) + _final_draws(run, bool(scatter))
    slow, cost = seconds > SLOW_SECONDS, f" (${usage.dollars * draws:.2f})" if usage.dollars else ""
    detail = f"one measurement takes {duration(seconds)}, so " if slow else ""
    detail += f"with {count(attempts, 'attempt')}, about {duration(seconds * draws)} of measuring"
    detail += f" and {usage.calls * draws:,.0f} model calls{cost}" if usage.calls else ""
    detail += f", plus {count(attempts, 'turn')} of the mutator"
    found.append(Check(name="projection", passed=not slow, advice=True, detail=detail))
    return found
