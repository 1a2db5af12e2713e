"""Turn what the metric and the guard printed into a scorecard."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from pydantic import BaseModel

from hillgraph.formats.benchmarks import number, suites
from hillgraph.formats.benchmarks.number import Form, NoNumber
from hillgraph.formats.benchmarks.tools import LIST
from hillgraph.jobs.config.constraints import Constraint
from hillgraph.jobs.config.metric import GuardSettings, MetricSettings, Reading, amount
from hillgraph.jobs.metric.suite import Suite, found_in
from hillgraph.jobs.protocol import Bound, Measurement, Output, Scorecard, mask
from hillgraph.runtime.journal.values import Scale
from hillgraph.runtime.text.files import clip

_COSTS = {"wall_s": "s", "cpu_s": "s", "peak_mb": "MB"}  # that hillgraph measures for every sample


class Notes(BaseModel):
    """All that the metric job stores, in `Scorecard.data`. Its text is masked."""

    wall: float | None = None  # the seconds of the whole command, even if it prints a `wall_s` of its own
    calibrates: bool = False  # its tool repeats the work to fill a time, so `wall` says nothing of the work
    output: str = ""  # the metric's, for the next brief
    trace: str = ""  # more of it, and the guard's
    metric: str = ""  # these three say what was wrong, if anything was
    guard: str = ""
    constraints: str = ""
    forms: dict[str, Form] = {}  # by "metric", "guard" or "name NAME"
    names: list[str] = []  # the baseline's other named numbers, which every later measurement reads too
    suite: Suite | None = None  # on a split's first scorecard

    @classmethod
    def of(cls, card: Scorecard | None) -> "Notes":
        return cls.model_validate(card.data if card else {})


class Result(NamedTuple):
    value: float | None = None
    form: Form | None = None
    problem: str = ""
    suite: Suite | None = None
    benchmarks: Mapping[str, float] = {}


class Scorer:
    def __init__(self, metric: MetricSettings, guard: GuardSettings | None, timeout: float) -> None:
        self.metric, self.guard, self.timeout = metric, guard, timeout
        self.constraints = [Constraint.parse(text) for text in metric.constraints]

    def card(self, measurement: Measurement, outputs: Mapping[str, Output]) -> Scorecard:
        output, baseline, guard = outputs["metric"], measurement.baseline, Result()
        usual = self.form(baseline)
        metric = self.read_suite(measurement, output) or self._read("metric", output, self.metric, usual)
        if measurement.split != "dev" and not (baseline or metric.suite):
            metric = _in_the_suites_direction(metric, measurement)
        if "guard" in outputs:
            guard = self.read_guard(outputs["guard"], baseline, is_sample=self.guards_each_run(measurement))
        forms = {name: read.form for name, read in (("metric", metric), ("guard", guard)) if read.form}
        notes = Notes(output=_printed(output, 2500), metric=metric.problem, guard=guard.problem, forms=forms)
        notes.wall = output.costs.get("wall_s")
        form = usual or metric.form or Form()
        card = Scorecard(value=metric.value, name=self.metric.name or (form.name if form.others else ""))
        if metric.suite and not baseline:
            notes.suite, notes.calibrates = metric.suite, metric.suite.tool != LIST
            card.scale = _scale(metric.suite) if measurement.split == "dev" else None
        notes.constraints = "" if metric.problem else self._read_others(output, measurement, card, notes)
        if metric.suite:
            others = {name: value for name, value in card.dimensions.items() if name not in metric.benchmarks}
            card.name, card.dimensions = "", {**metric.benchmarks, **others}
        if guard.value is not None:
            card.dimensions["guard"] = guard.value
        if not measurement.round and measurement.split == "dev":
            notes.trace = "\n".join(f"$ {name}\n{_printed(o, 6000)}\n" for name, o in outputs.items())
        if metric.problem:
            card.failure, card.note = "timeout" if output.exit_code is None else "crashed", metric.problem
        elif unmet := notes.guard or notes.constraints:
            card.failure, card.note = "guard_failed", unmet
        card.data = notes.model_dump(mode="json", exclude_unset=True)
        return card

    def read_suite(self, measurement: Measurement, output: Output) -> Result | None:
        """None unless the baseline printed a suite. A benchmark that was not run keeps its earlier value."""
        history, suite = measurement.history, Notes.of(measurement.baseline).suite
        if not output.ok or not (suite or not measurement.baseline):
            return None
        settled = (1 if history.start.direction == "higher" else -1) if measurement.split != "dev" else None
        try:
            if not (suite := suite or found_in(output, self.metric, settled)):
                return None
            values = (suite.only(measurement.cases) if measurement.cases else suite).values(output.text)
        except NoNumber as error:
            return Result(problem=mask(f"the metric gave no score: {output.told(str(error))}"))
        own = measurement.afters if measurement.purpose == "candidate" else measurement.befores
        earlier = next((c.dimensions for c in (*own, history.incumbent) if c.value is not None), {})
        return Result(suite.score(earlier | values), Form(suite.unit), "", suite, values)

    def form(self, card: Scorecard | None) -> Form | None:
        """How the metric printed its number. Journal format 1 holds only the output."""
        notes = Notes.of(card)
        if "forms" not in notes.model_fields_set:
            with suppress(NoNumber):
                return number.read(notes.output, None, self.metric.extract_pattern, None)[1]
        return notes.forms.get("metric")

    def read_guard(self, output: Output, baseline: Scorecard | None, *, is_sample: bool = False) -> Result:
        """One sample of a noisy guard is not held to the tolerance: `noisy_guard` judges them together."""
        guard = self.guard
        assert guard
        reading = guard if guard.mode == "metric" else None
        result = self._read("guard", output, reading, Notes.of(baseline).forms.get("guard"))
        if result.value is not None and baseline and not is_sample:
            start = baseline.dimensions["guard"]
            if guard.sign * (start - result.value) > amount(guard.tolerance, of=start):
                problem = f"the guard gave {result.value:.6g}, past its baseline of {start:.6g}"
                return result._replace(problem=problem)
        return result

    def _read(self, which: str, output: Output, reading: Reading | None, usual: Form | None) -> Result:
        """Without a `reading`, only the exit status counts."""
        if output.exit_code is None:
            return Result(problem=f"the {which} timed out after {self.timeout:g} s")
        if output.exit_code:
            said = mask(output.told(output.stderr.strip() or output.text.strip()))
            last, printed = clip(said.rpartition("\n")[2], 120), _printed(output, 1500)
            headline = f"the {which} exited {output.exit_code}{': ' if last else ''}{last}"
            return Result(problem=headline if printed == last else f"{headline}\n{printed}")
        if not reading:
            return Result()
        try:
            value, form = number.read(output.text, reading.name, reading.extract_pattern, usual, output.piped)
            return Result(value, form)
        except NoNumber as error:
            why = output.told(f"{error}\n{clip(mask(output.stderr), 600)}")
            return Result(problem=mask(f"the {which} gave no number: {why}").strip())

    def _read_others(self, output: Output, measurement: Measurement, card: Scorecard, notes: Notes) -> str:
        """Put each named number on `card`. Returns a problem if one that a constraint needs is missing."""
        bound = [constraint.name for constraint in self.constraints if measurement.split == "dev"]
        is_first, start = not measurement.baseline, Notes.of(measurement.baseline)
        others = number.names(output.told(output.text)) if is_first and not notes.suite else start.names
        for name in dict.fromkeys([*bound, *(n for n in others if n == mask(n) and n != "guard")]):
            usual = start.forms.get(f"name {name}")
            try:
                card.dimensions[name], form = number.read(output.text, name, None, usual, output.piped)
            except NoNumber as error:
                if name in bound and (usual or name not in output.costs):
                    return mask(f"the metric gave no `{name}`: {output.told(str(error))}".rstrip("."))
                continue
            if name in bound or is_first:  # `bounds` may take its unit from any card
                notes.forms[f"name {name}"] = usual or form
        if is_first:
            notes.names = list(card.dimensions)
        card.dimensions |= {
            n: v for n, v in output.costs.items() if n not in (*card.dimensions, *start.names)
        }
        return ""

    def bounds(self, starts: Sequence[Scorecard]) -> list[Bound]:
        """The constraints, in the units that the baseline printed."""
        forms = Notes.of(starts[0]).forms if self.constraints else {}
        forms = {f"name {name}": Form(unit) for name, unit in _COSTS.items()} | forms
        return [each.on(starts, forms.get(f"name {each.name}", Form()).unit) for each in self.constraints]

    def noisy_guard(self, starts: Sequence[Scorecard]) -> Bound | None:
        """If the guard prints a number that varies, it is judged against noise, as a constraint is."""
        if not (guard := self.guard) or guard.mode != "metric":
            return None

        def limit(start: float) -> float:
            return start - guard.sign * amount(guard.tolerance, of=start)

        bound = Bound("guard", guard.sign, limit, "`guard.tolerance`", starts)
        return bound if bound.varies() else None

    def guards_each_run(self, measurement: Measurement) -> bool:
        """Whether the guard is sampled as often as the metric: at the baseline, and later if it was noisy."""
        if measurement.purpose == "baseline":
            return bool(self.guard and self.guard.mode == "metric")
        starts = [card for id, card in measurement.history.cards.items() if id.startswith("baseline.")]
        return bool(self.noisy_guard(starts))


def _in_the_suites_direction(holdout: Result, measurement: Measurement) -> Result:
    """Nobody chose a suite's direction, so a hold-out that prints one number may well go the other way."""
    suite = next(filter(None, (Notes.of(card).suite for card in measurement.history.cards.values())), None)
    if not (suite and holdout.form and suites.sign(holdout.form.unit) == -suite.sign):
        return holdout
    better, wanted = ("lower", "a rate") if suite.sign > 0 else ("higher", "a time")
    why = f"`{holdout.form.unit}` is better when {better}, unlike the suite's score"
    return Result(problem=f"the hold-out's {why}. Have it print {wanted}, or a suite.")


def _scale(suite: Suite) -> Scale:
    name = "geometric mean" if len(suite.benchmarks) > 1 else "benchmark"
    return Scale(
        direction="higher" if suite.sign > 0 else "lower",
        unit=f"{name} ({suite.unit})" if suite.unit else name,
        units={label: each.unit for label, each in suite.benchmarks.items()},
    )


def _printed(output: Output, limit: int) -> str:
    return clip(mask(output.told(f"{output.stderr.strip()}\n{output.text.strip()}".strip())), limit)
