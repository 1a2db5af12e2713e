"""Move the number that a shell command prints, while a guard holds."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

from hillgraph.formats.benchmarks import suites
from hillgraph.formats.benchmarks.number import Form
from hillgraph.jobs import suppressions
from hillgraph.jobs.config.metric import amount
from hillgraph.jobs.metric import seeds
from hillgraph.jobs.metric.harness import Harness, harness, scripts_run
from hillgraph.jobs.metric.referee import ABOUT_SPEED, MetricReferee
from hillgraph.jobs.metric.reporter import MetricReporter
from hillgraph.jobs.metric.scoring import Notes, Scorer
from hillgraph.jobs.protocol import (
    Brief,
    Command,
    Guard,
    History,
    Job,
    JobContext,
    Measurement,
    Policy,
    RunView,
    Tree,
)
from hillgraph.jobs.rules import SCOPE, Rules
from hillgraph.prompts import render
from hillgraph.runtime.journal.values import Attempt, Check, Output, Scorecard, Stop, Target, caution
from hillgraph.runtime.text.formatting import listed
from hillgraph.runtime.text.globs import matching
from hillgraph.runtime.text.masking import mask_credentials

SHIFT_AFTER = 5  # attempts without a gain, before the mutator is told to try another approach
KEPT_CHARS = 20_000
PROFILED_SECONDS = 120
_ABOUT_FINDINGS = re.compile(
    r"(?i)lint|\b(cov(erage)?|ruff|flake8|mypy|pyright|tsc|clippy|warnings|findings)\b|type.?(check|error)"
)
_PROFILED = ["*.{py,go,js,mjs,cjs,jsx,ts,mts,tsx}"]
_UNSUPPRESSED = "metric without the new suppressions"
_SELECTED = "metric for the benchmarks that moved"
_IGNORES_FILES = (
    "the score stayed the same with every in-scope file broken, and again with them deleted. It must read "
    "the files under its working directory, not a fixed path or an installed copy. To go on anyway, set "
    "`metric.probe: false`."
)


class MetricJob(Job):
    def __init__(self, context: JobContext) -> None:
        super().__init__(context)
        self.reporter = MetricReporter(
            self.config.origin.tool, cache(lambda: self.rules(None).seals(context.base))
        )
        assert self.config.metric
        self.metric, self.guard = self.config.metric, self.config.guard
        self.scorer = Scorer(self.metric, self.guard, self.config.timeout_seconds)
        self._policy = Policy(
            max_iterations=50,
            patience=15,
            direction=self.metric.direction,
            min_delta=amount(self.metric.min_delta, of=0),
            min_share=amount(self.metric.min_delta, of=1) if isinstance(self.metric.min_delta, str) else 0,
            build=self.metric.build,
            holdout=bool(self.metric.holdout),
            unit="metric",
            challenged=True,
            probe_advice=_IGNORES_FILES if self.metric.probe else "",
        )

    @property
    def policy(self) -> Policy:  # type: ignore[override]
        """A suite's direction is known only once the baseline has printed it."""
        return replace(self._policy, direction=self.context.direction() or self.metric.direction)

    def commands(self) -> dict[str, str]:
        metric, guard = self.metric, self.guard and self.guard.command
        named = {"build": metric.build, "metric": metric.command, "guard": guard, "holdout": metric.holdout}
        return {name: line for name, line in (named | {"profile": metric.profile}).items() if line}

    @cached_property
    def _harness(self) -> Harness:
        return harness(self.config, super().rules(None), self.context.base)

    def rules(self, target: Target | None) -> Rules:
        return self._harness.rules

    @cached_property
    def _editable(self) -> list[str]:
        return self.rules(None).editable(self.context.base)

    def check(self) -> list[Check]:
        # A scope that is all frozen still takes new files.
        matches = bool(self.rules(None).covered(self.context.base))
        found = f"{len(self._editable):,} of the tracked files may change"
        problem = f"no committed, unsealed file matches {', '.join(self.config.scope)}. Fix `scope`."
        checks = [Check(name=SCOPE, passed=matches, detail=found if matches else problem)]
        if sealed := ", ".join(self._harness.sealed):
            detail = f"{sealed}, as the metric or guard uses them"
            checks.append(Check(name="seals", passed=True, detail=detail))
        if exposed := ", ".join(self._harness.exposed):
            detail = f"the metric or guard runs {exposed}, which is in scope: a change can fake the result"
            checks.append(caution("editable script", detail))
        return checks

    def next(self, tree: Tree, history: History) -> Target | Stop:
        best, goal = history.incumbent.value, self.metric.target
        if goal is not None and best is not None and self.policy.sign * (best - goal) >= 0:
            return Stop(reason="target", detail=f"{best:.6g} meets the target of {goal:g}")
        if (self.context.repo / "loop-stop").exists():
            return Stop(reason="stop_file", detail="the repository holds a `loop-stop` file")
        target = Target(id="metric", title=self.config.goal, query=self.config.goal)
        reworked = {attempt.target.builds_on for attempt in history.begun}
        reworks = self.guard.rework if self.guard else 0
        for last in history.attempts[-self.config.search.parallel :]:
            only_failed_guard = (
                last.status in ("guard_failed", "refuted") and last.gain and last.gain.mean > 0
            )
            if only_failed_guard and last.target.rung < reworks and last.iteration not in reworked:
                return target.model_copy(update={"builds_on": last.iteration, "rung": last.target.rung + 1})
        return target

    def brief(self, tree: Tree, attempt: Attempt, history: History) -> Brief:
        assert history.baseline
        recent = history.attempts[-8:]
        failure = next((a.note for a in recent[-1:] if "\n" in a.note), "")
        output = Notes.of(history.incumbent).output
        text = render(
            "metric/brief",
            goal=self.config.goal,
            metric=self.metric,
            direction=self.policy.direction,
            guard=self.guard,
            counts_findings=self._counts_findings,
            commands={name: mask_credentials(command) for name, command in self.commands().items()},
            name=history.baseline.name,
            unit=(self.scorer.form(history.baseline) or Form()).unit,
            benchmarks=history.baseline.scale and _benchmarks(history),
            baseline=history.baseline.value,
            best=history.incumbent.value,
            output=output,
            margin=self.policy.margin(history.incumbent.value or 0),
            commits=[line.rstrip() for line in self.context.commits(history.tip, 20)],
            attempts=recent,
            failure=failure,
            rework=attempt.target.builds_on,
            shift=history.since_gain if history.since_gain >= SHIFT_AFTER else 0,
        )
        commands = {name: line for name, line in self.commands().items() if name != "holdout"}
        files = self._files_named(f"{output} {self.config.goal}", attempt.iteration)
        return Brief(text, files, commands, profile=self._profile(history))

    def _profile(self, history: History) -> str:
        """One that is found costs a run of the metric, so it is only for a timing that is cheap."""
        command, suite = self.metric.profile, Notes.of(history.baseline).suite
        is_timing = suite or (history.noisy and re.search(ABOUT_SPEED, self.config.goal, re.I))
        is_cheap = history.costs["baseline"][0] < PROFILED_SECONDS and not self.config.budget.measurements
        if command is None and is_timing and is_cheap and matching(_PROFILED, self._editable):
            command = profiled(self.metric.command, suite.tool if suite else "")
        build = f"({self.metric.build}\n) >/dev/null 2>&1 || exit\n" if self.metric.build else ""
        return build + command if command else ""

    def _files_named(self, text: str, iteration: int) -> list[str]:
        """The editable files that the text names, or else all of them."""
        words = dict.fromkeys(word.removeprefix("./") for word in re.findall(r"[\w./-]*\w", text))
        editable = set(self._editable)
        files = [word for word in words if word in editable] or self._editable
        # Each attempt puts another file first, as a model without tools sees only the first few.
        turn = (iteration - 1) % max(len(files), 1)
        return files[turn:] + files[:turn]

    def validate(self, before: Tree, after: Tree, attempt: Attempt, history: History) -> str | None:
        if self._counts_findings and (places := suppressions.added(before, after)):
            return _silences(places)
        is_luck = seeds.only_reseeds(before, after)
        return "it changes only a random seed, so any gain is luck" if is_luck else None

    @property
    def _counts_findings(self) -> bool:
        guard = self.guard.command if self.guard and self.guard.mode == "metric" else ""
        return bool(_ABOUT_FINDINGS.search(f"{self.config.goal} {self.metric.command} {guard}"))

    def units(self, measurement: Measurement, outputs: Mapping[str, Output]) -> Sequence[Command]:
        command = self.metric.holdout if measurement.split == "holdout" else self.metric.command
        units = [Command("metric", command or "", keep=KEPT_CHARS, kind="number")]
        if selected := self._selected(measurement):
            units[0] = replace(units[0], id=_SELECTED, command=selected)
            if _SELECTED in outputs and not self._has_run_selected(measurement, outputs):
                units.append(replace(units[0], id="metric", command=self.metric.command))
        if self.guard and self._is_guarded(measurement, outputs):
            units.append(self._guard_unit)
        # An exact metric is measured again without any new `noqa` or the like, to see whether that helped.
        is_scored = "metric" in outputs and outputs["metric"].ok
        if is_scored and measurement.parent and not (measurement.round or measurement.history.noisy):
            tree = suppressions.undone(measurement.parent, measurement.tree)
            if tree.sha != measurement.tree.sha:
                units.append(replace(units[0], id=_UNSUPPRESSED, tree=tree))
        return units

    def _selected(self, measurement: Measurement) -> str | None:
        """The metric for some benchmarks alone. Not with constraints, which are on the whole command."""
        if (
            not (measurement.cases and (suite := Notes.of(measurement.baseline).suite))
            or self.metric.constraints
        ):
            return None
        names = [suite.benchmarks[label].name for label in measurement.cases]
        return suites.selecting(suite.tool, self.metric.command, names)

    def _has_run_selected(self, measurement: Measurement, outputs: Mapping[str, Output]) -> bool:
        found = self.scorer.read_suite(measurement, outputs[_SELECTED])
        return bool(found and not found.problem)

    @property
    def _guard_unit(self) -> Command:
        assert self.guard
        unit = Command("guard", self.guard.command, keep=KEPT_CHARS, kind="guard")
        is_number = self.guard.mode == "metric"
        return replace(unit, kind="number", faults=lambda output: not output.ok) if is_number else unit

    def _is_guarded(self, measurement: Measurement, outputs: Mapping[str, Output]) -> bool:
        """Whether this measurement runs the guard too."""
        purpose, is_base = measurement.purpose, measurement.tree.sha == self.context.base.sha
        if measurement.split != "dev" or purpose == "probe":
            return False
        if self.scorer.guards_each_run(measurement):
            return is_base or purpose != "incumbent"
        if measurement.round:
            return False
        if purpose == "baseline":  # the first of two compared commits may well fail its tests
            return measurement.history.start.mode != "compare"
        if purpose == "confirm":  # luck, a stale cache or a person's verdict may have let it pass
            return not is_base
        return purpose == "candidate" and "metric" in outputs and outputs["metric"].ok

    def score(self, measurement: Measurement, outputs: Mapping[str, Output]) -> Scorecard:
        if "metric" in outputs:
            measurement = replace(measurement, cases=())
        else:  # the time and memory of a part would pass for those of the whole
            outputs = {"metric": outputs[_SELECTED].model_copy(update={"costs": {}}), **outputs}
        card = self.scorer.card(measurement, outputs)
        if measurement.parent and _UNSUPPRESSED in outputs and not card.failure:
            plain = self.scorer.card(measurement, {"metric": outputs[_UNSUPPRESSED]})
            if plain.value is None or self.policy.sign * ((card.value or 0) - plain.value) > 0:
                places = suppressions.added(measurement.parent, measurement.tree)
                return Scorecard(failure="rejected", note=_silences(places))
        return card

    def guarded_by(self, history: History) -> Guard:
        """Without `metric.build`, the metric runs first, as the guard may need what it builds."""
        if not self.guard:
            return Guard()
        first = [] if self.metric.build else [Command("metric", self.metric.command, kind="plain")]
        usual = history.baseline.stages.get("guard") if history.baseline else None

        def problem(output: Output) -> str:
            return self.scorer.read_guard(output, history.baseline).problem

        unit = replace(self._guard_unit, usual=usual, faults=lambda output: bool(problem(output)))
        return Guard([*first, unit], lambda outputs: problem(outputs["guard"]))

    def referee(self, run: RunView) -> MetricReferee:
        base, command = self.context.base, self.metric.command
        scripts = (base.read(path) for path in scripts_run(command, base) if (base.size(path) or 0) < 2**20)
        return MetricReferee(run, self.scorer, command + b"\n".join(scripts).decode(errors="replace"))


def profiled(command: str, tool: str) -> str:
    script = Path(__file__).with_name("profile.sh").read_text(encoding="utf-8")
    return shlex.join(["sh", "-c", script, "profile", command, tool])


def _benchmarks(history: History) -> list[str]:
    assert history.baseline and history.baseline.scale
    start, best, units = (
        history.baseline.dimensions,
        history.incumbent.dimensions,
        history.baseline.scale.units,
    )
    return [f"{name}: {start[name]:.4g} -> {best[name]:.4g} {unit}" for name, unit in units.items()]


def _silences(places: Mapping[str, Sequence[int]]) -> str:
    named = [f"{path}:{lines[0]}" if lines else path for path, lines in places.items()]
    return f"it silences a checker, which is no gain: {listed(named)}"
