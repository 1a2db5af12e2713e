"""Measure the starting point: its score, its noise, and whether the score reads the workspace at all."""

from statistics import median

from hillgraph.engine.lifecycle import reuse
from hillgraph.engine.lifecycle.preconditions import refuse
from hillgraph.engine.measure import forecast, rationing
from hillgraph.engine.measure.executor import Executor
from hillgraph.engine.run.run import Run
from hillgraph.engine.run.services import Services
from hillgraph.engine.run.state import State
from hillgraph.jobs.referees.measurements import Request, next_of, scored, series
from hillgraph.runtime.git.store import Tree
from hillgraph.runtime.journal.records import Baselined
from hillgraph.runtime.journal.values import Check, Scorecard, caution
from hillgraph.runtime.stats import noise_rule
from hillgraph.runtime.stats.comparison import pooled, varies
from hillgraph.runtime.stats.series import Series

_BROKEN = b"hillgraph broke this file on purpose ) ] } to see that the metric notices\n"


def baseline(state: State, run: Run, executor: Executor, services: Services) -> State:
    if run.history.baseline:
        return {"route": "measured"}
    while _needs_another(run, cards := (drawn := series(run.history, "baseline")).cards):
        if not reuse.took_one(run):
            return executor.start(next_of(run.history, "baseline", run.base, "baseline"))
    noisy, values = varies(cards), [card.value for card in cards if card.value is not None]
    scatter = noise_rule.baseline_scatter(values) if noisy else []
    checks = run.history.start.checks + run.referee.check_baseline(cards)
    for found in (_probed(run, values, scatter), _holdout_tried(run)) if values else ():
        if not isinstance(found, list):
            return executor.start(found)
        checks += found
    if not any(card.failure for card in cards):
        checks += _failures(drawn) + forecast.checks(run, scatter)
    is_refused = any(check.blocks for check in checks)
    for lack in filter(None, services.examiner.findings.values()):
        checks.append(Check(name="kept out", passed=False, detail=lack, advice=not is_refused))
    if is_refused:
        raise refuse(run, checks)
    reuse.keep(run)
    run.record(Baselined(card=pooled(cards), checks=checks, noisy=noisy, scatter=scatter))
    shown = [check.model_dump() for check in checks]
    run.emit({"event": "baseline", "value": run.history.incumbent.value, "checks": shown})
    return {"route": "measured"}


def _needs_another(run: Run, cards: list[Scorecard]) -> bool:
    if not cards:
        return True
    if cards[-1].failure or run.config.noise == "none":
        return False
    if not varies(cards):
        return len(cards) < run.job.policy.baseline_rounds
    refused = any(check.blocks for check in run.referee.check_baseline(cards))
    return len(cards) < rationing.baseline_rounds(run) and not refused


def _failures(drawn: Series) -> list[Check]:
    if not drawn.failures:
        return []
    reason = drawn.failures[-1].note.partition("\n")[0]
    detail = f"{len(drawn.failures)} of {len(drawn.drawn)} runs failed, and were drawn again: {reason}"
    return [caution("failures", detail)]


def _broken_trees(run: Run) -> list[Tree]:
    """With the files in scope spoilt, and deleted."""
    if not run.job.policy.probe_advice:
        return []
    base = run.tree(run.base)
    paths = run.job.rules(None).covered(base)
    return [base.with_files(dict.fromkeys(paths, data)) for data in (_BROKEN, None) if paths]


def _probed(run: Run, values: list[float], scatter: list[float]) -> list[Check] | Request:
    cards = scored(run.history, "probe")
    noticed = any(_differs(card, values, scatter) for card in cards)
    if left := [] if noticed else _broken_trees(run)[len(cards) :]:
        return next_of(run.history, "probe", left[0].sha, "probe")
    detail = "it notices broken files" if noticed else run.job.policy.probe_advice
    return [Check(name="reads the workspace", passed=noticed, detail=detail)] if cards else []


def _holdout_tried(run: Run) -> list[Check] | Request:
    """A broken hold-out command should not wait for morning."""
    if not run.job.policy.holdout or run.referee.cases:
        return []
    if not (cards := series(run.history, "holdout").cards):
        return next_of(run.history, "holdout", run.base, "baseline", "holdout")
    return [Check(name="hold-out", passed=not cards[0].failure, detail=cards[0].note or "it gives a number")]


def _differs(card: Scorecard, values: list[float], scatter: list[float]) -> bool:
    if card.failure or card.value is None:
        return True
    if not scatter:
        return card.value != values[0]
    return abs(card.value - median(values)) > 3 * noise_rule.noise([scatter])
