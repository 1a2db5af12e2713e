"""Ask for a measurement. Baseline, candidates and confirmation all go through here."""

import time
from collections import deque
from dataclasses import dataclass, field

from hillgraph.jobs.protocol import Purpose, Measurement
from hillgraph.engine.bench import DrawBench
from hillgraph.engine.run import Run
from hillgraph.engine.state import Draw, State
from hillgraph.runtime.errors import Halt
from hillgraph.runtime.journal.values import Output, Scorecard, Split, Usage
from hillgraph.runtime.stats.series import Series, failure_rate
from hillgraph.runtime.execution.units import Unit


@dataclass
class Batch:
    """The draw in progress, which the worker lanes share."""

    draw: Draw
    trial: Measurement
    bench: DrawBench
    spent_before: Usage
    outputs: dict[str, Output]  # as they were given, where the journal has a masked copy
    began: float = field(default_factory=time.monotonic)
    queue: deque[Unit] = field(default_factory=deque)
    halt: Halt | None = None


def draw(
    name: str,
    revision: str,
    purpose: Purpose,
    turn: int = 0,
    split: Split = "dev",
    iteration: int | None = None,
) -> Draw:
    return Draw(
        id=f"{name}.{turn}", revision=revision, purpose=purpose, split=split, round=turn, iteration=iteration
    )


def scored(run: Run, name: str) -> list[Scorecard]:
    """The rounds of one series that the journal holds."""
    cards: list[Scorecard] = []
    while card := run.history.cards.get(f"{name}.{len(cards)}"):
        cards.append(card)
    return cards


def series(run: Run, name: str, *, on_trial: bool = False) -> Series:
    """A candidate or a baseline that calls models is not drawn again: each call has had its own retries."""
    history = run.history
    is_dear = "baseline" in history.costs and history.costs["baseline"][1].calls > 0
    redraws = not is_dear or name.startswith("confirm") or name.endswith("before")
    usual = failure_rate(history.trusted_failures, history.trusted_draws) if on_trial else None
    return Series(scored(run, name), usual, redraws)


def next_draw(
    run: Run, name: str, revision: str, purpose: Purpose, split: Split = "dev", iteration: int | None = None
) -> Draw:
    """A draw that replaces a failed one is the same round over again."""
    so_far = Series(scored(run, name))
    wanted = draw(name, revision, purpose, len(so_far.drawn), split, iteration)
    wanted["round"] -= len(so_far.failures)
    return wanted


def batch_for(run: Run, wanted: Draw) -> Batch:
    with run.batch_lock:
        if run.batch is None or run.batch.draw != wanted:
            attempt = run.history.attempt(wanted["iteration"]) if wanted["iteration"] else None
            change = attempt.change if attempt and wanted["purpose"] == "candidate" else None
            tree, parent = run.tree(wanted["revision"]), run.tree(change.parent) if change else None
            starts = scored(run, "baseline" if wanted["split"] == "dev" else "holdout")
            first = next((card for card in starts if card.value is not None), None)
            trial = Measurement(
                tree, wanted["purpose"], run.history, wanted["split"], wanted["round"], attempt, parent, first
            )
            samples = run.history.samples.get(wanted["id"], {})
            outputs = {unit: output for unit, output in samples.items() if not output.altered}
            commit = run.base if wanted["purpose"] == "probe" else wanted["revision"]
            run.batch = Batch(wanted, trial, DrawBench(run, tree, commit), run.history.spent, outputs)
            refill(run, run.batch)
        batch: Batch = run.batch
        return batch


def refill(run: Run, batch: Batch) -> list[Unit]:
    """Queue the units that have no recorded output, and return them all."""
    if batch.draw["id"] in run.history.cards:
        return []
    outputs = batch.outputs
    units = (
        [] if any(output.error for output in outputs.values()) else list(run.job.units(batch.trial, outputs))
    )
    batch.queue = deque(unit for unit in units if unit.id not in outputs)
    return units


def dispatch(run: Run, batch: Batch) -> State:
    parallel = all(unit.parallel for unit in batch.queue)
    lanes = min(run.config.workers.concurrency, len(batch.queue)) if parallel else 1
    return {"route": "measure", "draw": batch.draw, "lanes": max(lanes, 1)}


def measure(run: Run, wanted: Draw) -> State:
    run.meter.check()
    return dispatch(run, batch_for(run, wanted))
