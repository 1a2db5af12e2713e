"""What the metric job adds to the rule for a repeated number: checks of the baseline, and bounds."""

import re
from collections.abc import Sequence
from statistics import median

from hillgraph.formats.benchmarks import suites
from hillgraph.formats.benchmarks.number import Form
from hillgraph.formats.benchmarks.units_of_measure import factor
from hillgraph.jobs.metric.scoring import Notes, Scorer
from hillgraph.jobs.metric.suite import Suite
from hillgraph.jobs.metric.suite_referee import SuiteReferee
from hillgraph.jobs.protocol import Attempt, Bound, Check, RunView, Scorecard, Verdict
from hillgraph.jobs.referees.measurements import Request
from hillgraph.runtime.journal.values import caution
from hillgraph.runtime.stats.noise_rule import baseline_scatter, noise
from hillgraph.runtime.stats.slowdown import allowed, surely_slower
from hillgraph.runtime.text.formatting import count, listed

_ASKS_FOR_LESS = re.compile(
    r"(?i)(?<![a-z])(reduce|lower|shrink|minimi[sz]e|decrease|fewer|smaller|faster|speed up"
    r"|ms|seconds|latency|loss|errors|findings|warnings)(?![a-z])"
)
_OF_TIME = re.compile(
    r"(?i)(?<![a-z])([mnu]s|secs?|seconds|(run)?time|latency|elapsed|faster|speed)(?![a-z])|_s$"
)
ABOUT_SPEED = (
    r"\b(faster|quicker|(?<!fail )fast\b|slow|speed|latenc|throughput"
    r"|(?<!model )(?<!model's )perf(ormance)?\b"
    r"|(run|cpu|wall|start.?up|load|response|build|less|\w+ing) ?time\b(?! error))"
)
UNSTEADY = 0.1  # the standard deviation of a timing, as a share of it
_CALIBRATES = re.compile(
    r"hyperfine|pyperf|-m timeit|autorange|--benchmark|go test.*-bench|cargo (bench|criterion)|vitest bench"
    r"|\b(jmh|tinybench|mitata|asv)\b"
    # These compile as they run, and only the baseline finds its own code in the compiler's cache.
    r"|\b(go|cargo) (run|test|build)\b"
)


class MetricReferee(SuiteReferee):
    def __init__(self, run: RunView, scorer: Scorer, benchmark: str) -> None:
        """`benchmark` is the text of the metric's command and of the scripts that it runs."""
        super().__init__(run)
        self.scorer, self._calibrates = scorer, bool(_CALIBRATES.search(benchmark))

    def breached(self, attempt: Attempt, *, is_winner: bool) -> Verdict | Request | None:
        """A winner whose whole command looks slower is measured beside its parent until that is clear."""
        if (found := super().breached(attempt, is_winner=is_winner)) or not is_winner:
            return found
        before, after = (side.cards for side in self.sides(attempt))
        old, new = _walls(before or [self.history_for(attempt).incumbent]), _walls(after)
        if not (self._is_timer and old and new and median(new) > allowed(median(old))):
            return None
        if any(side.is_broken for side in self.sides(attempt)):
            return None
        if (is_slower := surely_slower(old, new) if before else None) is None:
            return self.another(attempt, of_incumbent=len(before) < len(after))
        return Verdict(status="discarded", note=f"no gain: {_moved_out(old, new)}") if is_slower else None

    def breach(self, cards: Sequence[Scorecard], baseline: Sequence[Scorecard]) -> str | None:
        """Only the final comparison has the baseline's runs beside the result's, as timing needs."""
        old, new = _walls(baseline), _walls(cards)
        if not (self.run.history.stop and self._is_timer and old and new):
            return None
        has_fallen = median(card.value or 0 for card in cards) < median(card.value or 0 for card in baseline)
        return _moved_out(old, new) if has_fallen and surely_slower(old, new) else None

    @property
    def _is_timer(self) -> bool:
        """The number is a time that the command takes for a fixed amount of work."""
        baseline, metric = self.run.history.baseline, self.scorer.metric
        if self._calibrates or Notes.of(baseline).calibrates or self.policy.sign > 0:
            return False
        form = self.scorer.form(baseline) or Form()
        if unit := form.unit or form.heading:
            return bool(factor(unit.partition("/")[0], "s"))
        return bool(_OF_TIME.search(metric.name or form.name or self.run.config.goal))

    def bounds(self, starts: Sequence[Scorecard]) -> list[Bound]:
        noisy_guard = filter(None, [self.scorer.noisy_guard(starts)])
        return [*self.scorer.bounds(starts), *noisy_guard, *super().bounds(starts)]

    def check_baseline(self, cards: Sequence[Scorecard]) -> list[Check]:
        scorer, last, notes = self.scorer, cards[-1], Notes.of(cards[-1])
        if last.failure and not notes.model_fields_set:  # the graph failed it before the job could score it
            return super().check_baseline(cards)
        form = scorer.form(cards[0]) or Form()
        detail = _with_advice(notes.metric) or f"{last.name} gives {last.value:.6g} {form.unit}".strip()
        checks = [Check(name="metric", passed=not notes.metric, detail=detail)]
        given = set() if notes.metric else scorer.metric.model_fields_set
        if suite := Notes.of(cards[0]).suite:
            checks.append(self._of_suite(suite))
        elif "max_regression" in given:
            detail = "remove `metric.max_regression`. It is for a suite, and the metric gives one number."
            checks.append(Check(name="suite", passed=False, detail=detail))
        elif not notes.metric and "direction" not in given and self._is_a_cost(form):
            detail = "higher would count as better. Set `metric.direction` to `lower`, or to `higher`."
            checks.append(Check(name="direction", passed=False, detail=detail))
        values = [card.value for card in cards if card.value]
        if values[1:] and (suite or factor(form.unit, "s")):
            share = noise([baseline_scatter(values)]) / abs(median(values))
            detail = f"it varies by {share:.0%} from run to run. Time more work, or use a quieter machine."
            checks += [caution("steadiness", detail)] if share > UNSTEADY else []
        if form.others:
            detail = (
                f"the output ends with several named numbers ({listed([*form.others, form.name], 12)}), and "
                f"the last, `{form.name}`, is the one that is read. Set `metric.name` to choose."
            )
            checks.append(caution("which number", detail))
        if scorer.constraints and not notes.metric:
            unmet = notes.constraints or self._obstacle(scorer.bounds(cards))
            detail = (
                f"{unmet}. Fix `metric.constraints`." if unmet else ", ".join(map(str, scorer.constraints))
            )
            checks.append(Check(name="constraints", passed=not unmet, detail=detail))
        if scorer.guard:
            problem = Notes.of(cards[0]).guard or notes.guard
            if not problem and (noisy := scorer.noisy_guard(cards)):
                problem = self._obstacle([noisy])
            checks.append(Check(name="guard", passed=not problem, detail=_with_advice(problem) or "passes"))
        return checks

    def _of_suite(self, suite: Suite) -> Check:
        metric, better = self.scorer.metric, "higher" if suite.sign > 0 else "lower"
        signs = {name: suites.sign(each.unit) for name, each in suite.benchmarks.items()}
        unknown, is_set = [name for name in signs if not signs[name]], "direction" in metric.model_fields_set
        if unknown and not is_set:
            detail = f"the unit of {listed(unknown)} does not say which is better. Set `metric.direction`."
        elif is_set and {*signs.values()} == {-metric.sign}:
            detail = f"by their units, its benchmarks are better when {better}. Remove `metric.direction`."
        else:
            detail = (
                f"{count(len(signs), 'benchmark')} from {suite.tool}. The score is their geometric mean, and "
            )
            return Check(name="suite", passed=True, detail=f"{detail}{better} is better")
        return Check(name="direction", passed=False, detail=detail)

    def _is_a_cost(self, form: Form) -> bool:
        """The number is a time or a size, and no rate; or its name or the goal asks for less of something."""
        if unit := form.unit or form.heading:
            what, _, per = unit.partition("/")
            if factor(per or "-", "s"):
                return False
            if factor(what, "s") or factor(what, "B"):
                return True
        return bool(_ASKS_FOR_LESS.search(f"{self.run.config.goal} {self.scorer.metric.name or form.name}"))

    def _obstacle(self, bounds: Sequence[Bound]) -> str:
        """Why the baseline itself does not keep these bounds, if it does not."""
        if self.run.history.start.mode == "compare":  # the second commit may mend what the first breaks
            return ""
        return next(
            filter(None, (each.obstacle for each in bounds if not each.is_relative or each.varies())), ""
        )


def _walls(cards: Sequence[Scorecard]) -> list[float]:
    return [wall for card in cards if (wall := Notes.of(card).wall)]


def _moved_out(old: Sequence[float], new: Sequence[float]) -> str:
    went = f"the timer fell, but its whole command went from {median(old):.3g} s to {median(new):.3g} s"
    return f"{went}. If that is compiling, move it to `metric.build`."


def _with_advice(problem: str) -> str:
    if re.search(r"(?i)no such file|not found|no module|cannot find", problem):
        return f"{problem}\nIf it needs files that git ignores, name them in `workspace.copy`."
    return problem
