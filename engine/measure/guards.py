"""When the config's `guard` is run, and how often, to tell a flaky one from a change that breaks it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from hillgraph.jobs.protocol import Command, Job, Measurement, Output, Scorecard, Tree, mask
from hillgraph.runtime.stats import flaky_guard
from hillgraph.runtime.text.files import clip


def due(job: Job, measurement: Measurement) -> list[Command]:
    """For a job that runs no guard itself: once for each tree, and again for the result.

    It goes before the job's units, which may cost money. The first of two compared commits may fail it.
    """
    history, purpose = measurement.history, measurement.purpose
    is_start = purpose == "baseline" and measurement.split == "dev" and history.start.mode != "compare"
    is_result = purpose == "confirm" and measurement.tree.sha != job.context.base.sha
    is_due = not measurement.round and (is_start or is_result or purpose == "candidate")
    return [*job.guarded_by(history).commands] if is_due and type(job).guarded_by is Job.guarded_by else []


def refusal(job: Job, measurement: Measurement, outputs: Mapping[str, Output]) -> Scorecard | None:
    if not due(job, measurement) or not (output := outputs.get("guard")) or output.ok:
        return None
    if measurement.purpose == "baseline":
        output = output.model_copy(update={"private": False})
    elif job.policy.holdout:  # the tests may quote a held-out case
        output = output.model_copy(update={"private": True})
    printed = clip(mask(output.told(output.text + output.stderr)), 1500)
    return Scorecard(failure="guard_failed", note=f"the guard {output.ending}\n{printed}".strip())


@dataclass
class GuardRuns:
    unit: Command
    run: Callable[[Tree | None, bool], Output]  # on another tree or its own, and whether in a fresh checkout
    without: Tree | None  # the tree before the change. A trusted tree has none.
    outputs: list[Output] = field(default_factory=list)
    is_in_place: bool = False  # whether the checkout holds what a pass left, which later commands may need

    def _faults(self, output: Output) -> int:
        return self.unit.faults(output) if self.unit.faults else int(not output.ok)

    def _own(self) -> int:
        has_passed = not all(map(self._faults, self.outputs))
        if not has_passed and sum(output.exit_code is None for output in self.outputs) > 1:
            return 1  # timeouts cost the most, so two make a whole streak
        # What an earlier run left behind may be why two runs differ, so from then on each starts afresh.
        self.outputs.append(self.run(None, has_passed and any(map(self._faults, self.outputs))))
        self.is_in_place = not (faults := self._faults(self.outputs[-1]))
        return faults

    def _usual(self) -> int:
        self.is_in_place = False
        return self._faults(self.run(self.without, True))

    def output(self, passes: Callable[[float], int] | None, warn: Callable[[str], None]) -> Output:
        """The run that stands for them all. `passes` says how often a final check runs it, by its seconds."""
        first, is_repeated = self._own(), not self.unit.tree and self.unit.kind != "number"
        least = passes(self.outputs[0].seconds) if passes and is_repeated else 1
        trial = flaky_guard.tried(first, self._own, self._usual if self.without else None, least)
        for _ in range(flaky_guard.STREAK):
            if trial.passes and not self.is_in_place:
                self._own()
        is_flaky = 0 < trial.failures < trial.runs
        output = (max if is_flaky and not trial.passes else min)(self.outputs, key=self._faults)
        output.is_guard = is_repeated
        output.touched = sorted({path for each in self.outputs for path in each.touched})
        if is_flaky and trial.passes:
            warn(f"The {self.unit.id} command failed, and passed when it was run again. It may be flaky.")
        elif is_flaky:
            output.stderr += (
                f"\nThe change makes it flaky: it failed in {trial.failures} of {trial.runs} runs, and in "
                f"{trial.usual_failures} of {trial.usual_runs} without the change."
            )
        return output
