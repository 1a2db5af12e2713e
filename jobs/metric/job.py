"""Move the number that a shell command prints, while a guard holds."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from statistics import median
from typing import Any

from hillgraph.jobs.metric import logs, number, seeds
from hillgraph.jobs.metric.constraints import Constraint
from hillgraph.jobs.metric.harness import Harness, harness
from hillgraph.jobs.metric.number import Form, NoNumber
from hillgraph.jobs.metric.settings import Reading, amount
from hillgraph.jobs.protocol import Brief, Command, History, Job, JobContext, Measurement, Policy, Tree, Unit
from hillgraph.jobs.rules import SCOPE, Rules
from hillgraph.prompts import render
from hillgraph.runtime.journal.values import Attempt, Check, Output, Scorecard, Stop, Target, caution
from hillgraph.runtime.text.files import clip
from hillgraph.runtime.text.formatting import listed
from hillgraph.runtime.text.masking import mask, mask_credentials

SHIFT_AFTER = 5
KEPT_CHARS = 20_000
_BROKEN = b"hillgraph broke this file on purpose ) ] } to see that the metric notices\n"


class MetricJob(Job):
    def __init__(self, context: JobContext) -> None:
        super().__init__(context)
        assert self.config.metric
        self.metric, self.guard = self.config.metric, self.config.guard
        self.constraints = [Constraint.parse(text) for text in self.metric.constraints]
        self.policy = Policy(
            max_iterations=50,
            patience=15,
            direction=self.metric.direction,
            min_delta=amount(self.metric.min_delta, of=0),
            min_share=amount(self.metric.min_delta, of=1) if isinstance(self.metric.min_delta, str) else 0,
            build=self.metric.build,
            holdout=bool(self.metric.holdout),
            unit="metric",
            probe_advice="the score stayed the same with every in-scope file broken, and again with them "
            "deleted. It must read the files under its working directory, not a fixed path or an installed "
            "copy. To go on anyway, set `metric.probe: false`.",
        )

    def commands(self) -> dict[str, str]:
        guard = self.guard and self.guard.command
        named = {
            "build": self.metric.build,
            "metric": self.metric.command,
            "guard": guard,
            "holdout": self.metric.holdout,
        }
        return {name: command for name, command in named.items() if command}

    @cached_property
    def _harness(self) -> Harness:
        return harness(self.config, super().rules(None), self.context.base)

    def rules(self, target: Target | None) -> Rules:
        return self._harness.rules

    @cached_property
    def _editable(self) -> list[str]:
        return self.rules(None).editable(self.context.base)

    @cached_property
    def _in_scope(self) -> list[str]:
        """Where all that is in scope is frozen, only new files may come, and those stand for them."""
        return self._editable or replace(self.rules(None), frozen=()).editable(self.context.base)

    def check(self) -> list[Check]:
        found = f"{len(self._editable):,} of the tracked files may change"
        problem = f"no committed, unsealed file matches {', '.join(self.config.scope)}. Fix `scope`."
        checks = [Check(name=SCOPE, passed=bool(self._in_scope), detail=found if self._in_scope else problem)]
        if sealed := ", ".join(self._harness.sealed):
            detail = f"{sealed}, as the metric or guard uses them"
            checks.append(Check(name="seals", passed=True, detail=detail))
        if exposed := ", ".join(self._harness.exposed):
            detail = f"the metric or guard runs {exposed}, which is in scope: a change can fake the result"
            checks.append(caution("editable script", detail))
        return checks

    def check_baseline(self, cards: Sequence[Scorecard]) -> list[Check]:
        last, first = cards[-1], cards[0]
        if last.failure and not last.data:  # the graph's own finding
            return super().check_baseline(cards)
        problem, form = last.data["metric"], self._form(first, "metric") or Form()
        detail = _with_advice(problem) or f"{last.name} gives {last.value:.6g} {form.unit}".strip()
        checks = [Check(name="metric", passed=not problem, detail=detail)]
        if form.others:
            detail = (
                f"the output ends with several named numbers ({listed([*form.others, form.name], 12)}), and "
                f"the last, `{form.name}`, is the one that is read. Set `metric.name` to choose."
            )
            checks.append(caution("which number", detail))
        if self.constraints and not problem:
            absolute = [c for c in self.constraints if c.unit != "%" and not first.data.get("is_ref")]
            unmet = last.data["constraints"] or self._unmet(absolute, cards, cards)
            detail = f"{unmet}. Fix `metric.constraints`." if unmet else ", ".join(map(str, self.constraints))
            checks.append(Check(name="constraints", passed=not unmet, detail=detail))
        if self.guard:
            problem = first.data["guard"]
            checks.append(Check(name="guard", passed=not problem, detail=_with_advice(problem) or "passes"))
        return checks

    def probes(self) -> list[Tree]:
        if not self.metric.probe or not self._in_scope:
            return []
        return [self.context.base.with_files(dict.fromkeys(self._in_scope, data)) for data in (_BROKEN, None)]

    def next(self, tree: Tree, history: History) -> Target | Stop:
        best, goal = history.incumbent.value, self.metric.target
        if goal is not None and best is not None and self.metric.sign * (best - goal) >= 0:
            return Stop(reason="target", detail=f"{best:.6g} meets the target of {goal:g}")
        if (self.context.repo / "loop-stop").exists():
            return Stop(reason="stop_file", detail="the repository holds a `loop-stop` file")
        target = Target(id="metric", title=self.config.goal, query=self.config.goal)
        reworked = {attempt.target.builds_on for attempt in history.begun}
        for last in history.attempts[-self.config.search.parallel :]:
            has_gain = last.status == "guard_failed" and last.gain and last.gain.mean > 0
            if (
                has_gain
                and self.guard
                and last.target.rung < self.guard.rework
                and last.iteration not in reworked
            ):
                return target.model_copy(update={"builds_on": last.iteration, "rung": last.target.rung + 1})
        target.data = {"shift": history.since_gain if history.since_gain >= SHIFT_AFTER else 0}
        return target

    def brief(self, tree: Tree, attempt: Attempt, history: History) -> Brief:
        assert history.baseline
        recent = history.attempts[-8:]
        failure = next((a.note for a in recent[-1:] if "\n" in a.note), "")
        output = history.incumbent.data["output"]
        text = render(
            "metric/brief",
            goal=self.config.goal,
            metric=self.metric,
            guard=self.guard,
            commands={name: mask_credentials(command) for name, command in self.commands().items()},
            name=history.baseline.name,
            baseline=history.baseline.value,
            best=history.incumbent.value,
            output=output,
            margin=self.policy.margin(history.incumbent.value or 0),
            commits=[line.rstrip() for line in self.context.commits(history.tip, 20)],
            attempts=recent,
            failure=failure,
            rework=attempt.target.builds_on,
            shift=attempt.target.data.get("shift"),
        )
        said = re.findall(r"[\w./-]*\w", f"{output} {self.config.goal}")
        words = dict.fromkeys(word.removeprefix("./") for word in said)
        editable = set(self._editable)
        files = [word for word in words if word in editable] or self._editable
        # Each attempt puts another file first, as a model without tools sees only the first few.
        turn = (attempt.iteration - 1) % max(len(files), 1)
        return Brief(
            text,
            files[turn:] + files[:turn],
            {name: line for name, line in self.commands().items() if name != "holdout"},
        )

    def validate(self, before: Tree, after: Tree, attempt: Attempt, history: History) -> str | None:
        is_luck = seeds.only_reseeds(before, after)
        return "it changes only a random seed, so any gain is luck" if is_luck else None

    def units(self, measurement: Measurement, outputs: Mapping[str, Output]) -> Sequence[Unit]:
        command = self.metric.holdout if measurement.split == "holdout" else self.metric.command
        units = [Command("metric", command or "", keep=KEPT_CHARS)]
        if self.guard and self._is_guarded(measurement, outputs):
            units.append(Command("guard", self.guard.command, keep=KEPT_CHARS))
        return units

    def _is_guarded(self, measurement: Measurement, outputs: Mapping[str, Output]) -> bool:
        history, purpose = measurement.history, measurement.purpose
        compares = history.start.mode == "compare"  # the first of two refs may well fail its tests
        if measurement.round or measurement.split != "dev" or not self.guard:
            return False
        if purpose == "baseline":
            return not compares or self.guard.mode == "metric"
        if purpose == "confirm":  # a stale cache or setup may have let it pass, or a person's verdict
            is_result = measurement.tree.sha != self.context.base.sha
            kept = self.config.workspace.cache or self.config.workspace.setup
            return is_result and bool(compares or kept or history.incumbent.failure)
        return purpose == "candidate" and "metric" in outputs and outputs["metric"].ok

    def score(self, measurement: Measurement, outputs: Mapping[str, Output]) -> Scorecard:
        card = Scorecard(data={"guard": "", "output": _printed(outputs["metric"], 2500), "forms": {}})
        card.value, problem = self._read("metric", outputs["metric"], self.metric, measurement.baseline, card)
        card.data["metric"] = problem
        if measurement.history.start.mode == "compare":  # the second may mend a bound that the first breaks
            card.data["is_ref"] = True
        form = self._form(measurement.baseline or card, "metric") or Form()
        card.name = self.metric.name or (form.name if form.others else "")
        card.data["constraints"] = (
            "" if problem else self._read_others(outputs["metric"].text, measurement, card)
        )
        if not measurement.round and measurement.split == "dev":
            card.data["trace"] = "\n".join(f"$ {name}\n{_printed(o, 6000)}\n" for name, o in outputs.items())
        if self.guard and "guard" in outputs:
            card.data["guard"] = self._guard_problem(outputs["guard"], measurement.baseline, card)
        if problem:
            card.failure, card.note = "timeout" if outputs["metric"].exit_code is None else "crashed", problem
        elif unmet := card.data["guard"] or card.data["constraints"]:
            card.failure, card.note = "guard_failed", unmet
        return card

    def _read_others(self, output: str, measurement: Measurement, card: Scorecard) -> str:
        """Put each named number on `card`, and say which that a constraint needs is missing."""
        bound = [constraint.name for constraint in self.constraints if measurement.split == "dev"]
        first = measurement.baseline
        for name in dict.fromkeys(
            [*bound, *(first.data.get("names", []) if first else number.names(output))]
        ):
            usual = self._form(first, f"name {name}")
            try:
                value, form = number.read(output, name, None, usual)
            except NoNumber as error:
                if name in bound:
                    return mask(f"the metric gave no `{name}`: {error}".rstrip("."))
                continue
            if name in bound or (name == mask(name) and name != "guard"):
                card.dimensions[name] = value
                if name in bound or not first:  # any card may be the one that a bound is put in the unit of
                    card.data["forms"][f"name {name}"] = usual or form
                if not first:
                    card.data.setdefault("names", []).append(name)
        return ""

    def breach(self, cards: Sequence[Scorecard], baseline: Sequence[Scorecard]) -> str | None:
        return self._unmet(self.constraints, cards, baseline)

    def _unmet(
        self, constraints: Sequence[Constraint], cards: Sequence[Scorecard], baseline: Sequence[Scorecard]
    ) -> str | None:
        """By medians, since these numbers are noisy too."""
        for constraint in constraints:
            name = constraint.name
            value, start = (median(card.dimensions[name] for card in side) for side in (cards, baseline))
            unit = (self._form(baseline[0], f"name {name}") or Form()).unit
            if (limit := constraint.limit(start, unit)) is None:
                return f"`{name}` is printed with {unit or 'no unit'}, which `{constraint}` cannot be put in"
            if not constraint.holds(value, limit):
                return f"{name} is {value:.6g}, which breaks `{constraint}`" + (
                    f" ({limit:.6g})" if constraint.unit else ""
                )
        return None

    def trace(self, card: Scorecard) -> str:
        return str(card.data.get("trace") or card.data.get("output", ""))

    def guards(self, history: History) -> Sequence[Command]:
        """With no build of its own, the guard may need what the metric builds."""
        first = [] if self.metric.build else [Command("metric", self.metric.command)]
        return [*first, Command("guard", self.guard.command)] if self.guard else []

    def guard_failure(self, outputs: Mapping[str, Output], history: History) -> str | None:
        unkept = Scorecard(data={"forms": {}})
        return self._guard_problem(outputs["guard"], history.baseline, unkept) or None

    def _form(self, card: Scorecard | None, which: str) -> Form | None:
        """How the metric or the guard printed its number. Some journals hold only the metric's output."""
        if card and "forms" not in card.data and which == "metric":
            with suppress(NoNumber):
                return number.read(card.data["output"], None, self.metric.extract_pattern, None)[1]
        stored = card.data.get("forms", {}).get(which) if card else None
        return Form(*stored) if stored else None

    def _read(
        self, which: str, output: Output, reading: Reading | None, first: Scorecard | None, card: Scorecard
    ) -> tuple[float | None, str]:
        """A number or a problem. The number's form is noted on `card`."""
        if output.exit_code is None:
            return None, f"the {which} timed out after {self.config.timeout_seconds:g} s"
        if output.exit_code:
            last = clip(mask(output.stderr.strip() or output.text.strip()).rpartition("\n")[2], 120)
            printed = _printed(output, 1500)
            headline = f"the {which} exited {output.exit_code}{': ' if last else ''}{last}"
            return None, headline if printed == last else f"{headline}\n{printed}"
        if not reading:
            return None, ""
        form = self._form(first, which)
        try:
            value, form = number.read(output.text, reading.name, reading.extract_pattern, form)
        except NoNumber as error:
            stderr = clip(mask(output.stderr), 600)
            return None, mask(f"the {which} gave no number: {error}\n{stderr}").strip()
        card.data["forms"][which] = form
        return value, ""

    def _guard_problem(self, output: Output, first: Scorecard | None, card: Scorecard) -> str:
        assert self.guard
        reading = self.guard if self.guard.mode == "metric" else None
        value, problem = self._read("guard", output, reading, first, card)
        if value is not None:
            card.dimensions["guard"] = value
            floor = first.dimensions["guard"] if first else value
            if self.guard.sign * (floor - value) > amount(self.guard.tolerance, of=floor):
                return f"the guard gave {value:.6g}, past its baseline of {floor:.6g}"
        return problem

    def message(self, attempt: Attempt) -> str:
        if self.config.origin.tool == "hs:loop":
            return f"loop(iter-{attempt.iteration}): {attempt.description}"
        return super().message(attempt)

    @cached_property
    def _lock(self) -> str:
        return json.dumps(self.rules(None).seals(self.context.base), indent=2) + "\n"

    def views(self, history: History, summary: Mapping[str, Any]) -> dict[str, str]:
        assert history.baseline and history.baseline.value is not None
        if self.config.origin.tool == "hs:loop":
            return logs.hs_loop(history, history.baseline.value)
        folder = ".scalar-loop/" if self.config.origin.tool == "scalar-loop" else ""
        files = logs.scalar_loop(history, history.baseline.value, summary, self._lock)
        return {folder + name: text for name, text in files.items() if folder or name != "summary.json"}


def _with_advice(problem: str) -> str:
    if "Read-only file system" in problem:
        return f"{problem}\nTo write outside the checkout, name the path in `workspace.writable`."
    if re.search(r"(?i)no such file|not found|no module|cannot find", problem):
        return f"{problem}\nIf it needs files that git ignores, name them in `workspace.copy`."
    return problem


def _printed(output: Output, limit: int) -> str:
    return clip(mask(f"{output.stderr.strip()}\n{output.text.strip()}".strip()), limit)
