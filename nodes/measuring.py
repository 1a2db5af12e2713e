"""Ask for a measurement. Baseline, candidates and confirmation all go through here."""

import time
from collections import deque
from dataclasses import dataclass, field

from hillgraph.jobs.protocol import Purpose, Trial
from hillgraph.nodes.bench import DrawBench
from hillgraph.nodes.run import Run
from hillgraph.nodes.state import Draw, State
from hillgraph.runtime.errors import Halt
from hillgraph.runtime.records import Scorecard, Split, Usage
from hillgraph.runtime.units import Unit


@dataclass
class Batch:
    """The draw in progress, which the worker lanes share."""

    draw: Draw
    trial: Trial
    bench: DrawBench
    spent_before: Usage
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


def batch_for(run: Run, wanted: Draw) -> Batch:
    with run.batch_lock:
        if run.batch is None or run.batch.draw != wanted:
            attempt = run.history.attempt(wanted["iteration"]) if wanted["iteration"] else None
            change = attempt.change if attempt and wanted["purpose"] == "candidate" else None
            tree, parent = run.tree(wanted["revision"]), run.tree(change.parent) if change else None
            trial = Trial(
                tree, wanted["purpose"], run.history, wanted["split"], wanted["round"], attempt, parent
            )
            commit = run.base if wanted["purpose"] == "probe" else wanted["revision"]
            run.batch = Batch(wanted, trial, DrawBench(run, tree, commit), run.history.spent)
            refill(run, run.batch)
        batch: Batch = run.batch
        return batch


def refill(run: Run, batch: Batch) -> list[Unit]:
    """Queue the units that have no recorded output, and return them all."""
    if batch.draw["id"] in run.history.cards:
        return []
    outputs = run.history.samples[batch.draw["id"]]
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
