"""Measure the starting point: its score, its noise, and whether the score reads the workspace at all."""

from statistics import fmean

from hillgraph.nodes import forecast
from hillgraph.nodes.measuring import draw, measure, scored
from hillgraph.nodes.preconditions import refuse
from hillgraph.nodes.run import Run
from hillgraph.nodes.state import State
from hillgraph.runtime import statistics
from hillgraph.runtime.comparison import pooled, varies
from hillgraph.runtime.records import Check, Scorecard

_DEAF = (
    "the score stayed the same with every in-scope file broken, and again with them deleted. It must read "
    "the files under its working directory, not a fixed path or an installed copy. To go on anyway, set "
    "`metric.probe: false`."
)


def baseline(run: Run, state: State) -> State:
    if run.history.baseline:
        return {"route": "measured"}
    job, cards = run.job, scored(run, "baseline")
    noisy = varies(cards)
    rounds = (
        1
        if run.config.noise == "none"
        else statistics.BASELINE_ROUNDS
        if noisy
        else job.policy.baseline_rounds
    )
    if not cards or (len(cards) < rounds and not cards[-1].failure and not (noisy and _refused(run, cards))):
        return measure(run, draw("baseline", run.base, "baseline", len(cards)))
    checks = [Check(**check) for check in run.history.started["checks"]] + job.check_baseline(cards)
    values = [card.value for card in cards if card.value is not None]
    scatter = statistics.baseline_scatter(values) if noisy else []

    probed = scored(run, "probe")
    noticed = any(_differs(card, values, scatter) for card in probed)
    probes = job.probes() if values and not noticed else []
    if len(probed) < len(probes):
        return measure(run, draw("probe", probes[len(probed)].sha, "probe", len(probed)))
    if probed:
        checks.append(
            Check(
                name="reads the workspace",
                passed=noticed,
                detail="it notices broken files" if noticed else _DEAF,
            )
        )

    if (
        job.policy.holdout and not job.policy.tuned_on_cases and values
    ):  # a broken command should not wait for morning
        if not (tried := scored(run, "holdout")):
            return measure(run, draw("holdout", run.base, "baseline", split="holdout"))
        checks.append(
            Check(name="hold-out", passed=not tried[0].failure, detail=tried[0].note or "it gives a number")
        )

    if not any(card.failure for card in cards):
        checks += forecast.checks(run, scatter)
    if any(check.blocks for check in checks):
        raise refuse(run, checks)
    run.journal.append("baseline", card=pooled(cards), checks=checks, noisy=noisy, scatter=scatter)
    run.emit(
        {
            "event": "baseline",
            "value": run.history.incumbent.value,
            "checks": [check.model_dump() for check in checks],
        }
    )
    return {"route": "measured"}


def _refused(run: Run, cards: list[Scorecard]) -> bool:
    return any(check.blocks for check in run.job.check_baseline(cards))


def _differs(card: Scorecard, values: list[float], scatter: list[float]) -> bool:
    if card.failure or card.value is None:
        return True
    return (
        abs(card.value - fmean(values)) > 3 * statistics.noise([scatter])
        if scatter
        else card.value != values[0]
    )
