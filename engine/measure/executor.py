"""Keep the measurement that is under way.

A node asks for one with `start`, `worker` runs the job's units, and `evaluator` journals the scorecard.
"""

import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from hillgraph.engine.measure import guards, rationing, witnesses
from hillgraph.engine.measure.bench import Bench
from hillgraph.engine.measure.checkouts import Checkouts
from hillgraph.engine.run.state import State
from hillgraph.jobs.protocol import Command, Measurement, Output, Unit
from hillgraph.jobs.referees.measurements import Request, scored
from hillgraph.runtime.errors import Halt
from hillgraph.runtime.execution.preparing import Plan


@dataclass
class UnderWay:
    """What the workers of one measurement share."""

    request: Request
    measurement: Measurement
    bench: Bench
    witnesses: Sequence[Unit]  # they go first, as each lays the checkout out for itself
    outputs: dict[str, Output]  # as they were given, where the journal has a masked copy
    began: float = field(default_factory=time.monotonic)
    queue: deque[Unit] = field(default_factory=deque)
    halt: Halt | None = None


class Executor:
    def __init__(self, checkouts: Checkouts) -> None:
        self._run, self._checkouts = checkouts.run, checkouts
        self._current: UnderWay | None = None
        self._lock = threading.Lock()

    def start(self, request: Request) -> State:
        """The update that sends workers to the units that are still to run."""
        self._run.meter.check()
        queue = self.under_way(request).queue
        most = self._run.lanes if self._run.job.policy.own_benches else self._run.config.workers.concurrency
        at_once = most if all(unit.parallel for unit in queue) else 1
        return {"route": "measure", "measurement": request, "workers": max(min(at_once, len(queue)), 1)}

    def under_way(self, request: Request) -> UnderWay:
        with self._lock:
            if self._current is None or self._current.request != request:
                self._current = self._begun(request)
                self.refill(self._current)
            return self._current

    def _begun(self, request: Request) -> UnderWay:
        run, history, purpose, split = self._run, self._run.history, request["purpose"], request["split"]
        attempt = history.attempt(request["iteration"]) if request["iteration"] else None
        history = history.at(attempt.change.parent) if attempt and attempt.change else history
        change = attempt.change if attempt and purpose == "candidate" else None
        tree, parent = run.tree(request["revision"]), run.tree(change.parent) if change else None
        starts = scored(history, "baseline" if split == "dev" else "holdout")
        first = next((card for card in starts if card.value is not None), None)
        name = request["id"].partition(".")[0]
        sides = scored(history, f"{name}.before"), scored(history, f"{name}.after")
        measurement = Measurement(
            tree,
            purpose,
            history,
            split,
            request["round"],
            attempt,
            parent,
            first,
            *sides,
            request.get("cases", ()),
        )
        samples = history.samples.get(request["id"], {})
        commit = run.base if purpose == "probe" else request["revision"]
        plan = Plan(
            measures=True,
            build=run.job.policy.build,
            parent=parent.checked_out.sha if parent else "",
            is_clean=name.startswith("confirm"),
            is_first=not run.history.baseline,
            is_probe=purpose == "probe",
            is_on_trial=purpose == "candidate",
        )
        bench = Bench(self._checkouts, tree, commit, plan)
        bench.parent = parent or bench.parent
        if name.startswith("confirm") and split == run.referee.splits[0]:
            bench.guard_runs = partial(rationing.guard_runs, run, warns=True)
        outputs = {id: output for id, output in samples.items() if not output.altered}
        is_due = purpose in ("candidate", "confirm") and not (request["round"] or history.start.rival)
        trial = bench.parent and witnesses.Trial(
            self._checkouts, bench.parent, tree, commit, plan, history, attempt
        )
        standing = []
        if trial and is_due and split == "dev":
            standing = witnesses.units(trial, trial.standing)
            standing += witnesses.tries(trial) if name.startswith("weed") else []
        return UnderWay(request, measurement, bench, standing, outputs)

    def refill(self, work: UnderWay) -> list[Unit]:
        """Queue the units that have no recorded output, and return them all."""
        is_over = work.request["id"] in self._run.history.cards or any(o.error for o in work.outputs.values())
        units: list[Unit] = [] if is_over else [*work.witnesses, *guards.due(self._run.job, work.measurement)]
        if not is_over and all(unit.id in work.outputs and work.outputs[unit.id].ok for unit in units):
            units += self._run.job.units(work.measurement, work.outputs)
        work.queue = deque(_beside(unit, work.measurement) for unit in units if unit.id not in work.outputs)
        return units

    def end(self, work: UnderWay, *, trusted: bool) -> None:
        """`trusted`: it measured the user's own commit, and ran to its end."""
        work.bench.finish(trusted=trusted)
        self._current = None


def _beside(unit: Unit, measurement: Measurement) -> Unit:
    """Tell a command how the stages of its pipelines ended at the baseline."""
    if isinstance(unit, Command) and measurement.baseline:
        return replace(unit, usual=measurement.baseline.stages.get(unit.id))
    return unit
