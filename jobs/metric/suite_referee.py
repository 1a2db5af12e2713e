"""What the metric's referee does differently for a benchmark suite. For one number it changes nothing."""

from collections.abc import Sequence

from hillgraph.jobs.metric.by_benchmark import ByBenchmark, Regressions
from hillgraph.jobs.metric.scoring import Notes
from hillgraph.jobs.protocol import Attempt, Bound, Comparison, History, Repeats, Scorecard, Split, Verdict
from hillgraph.jobs.referees.final_comparison import FinalComparison
from hillgraph.jobs.referees.measurements import Request, series
from hillgraph.runtime.journal.records import Finished
from hillgraph.runtime.stats.comparison import pooled
from hillgraph.runtime.stats.noise_rule import REPORTED_RISK
from hillgraph.runtime.text.formatting import listed


class SuiteReferee(Repeats):
    def by_benchmark(self, split: Split = "dev") -> ByBenchmark | None:
        starts = series(self.run.history, "baseline" if split == "dev" else "holdout").cards
        suite = Notes.of(starts[0]).suite if starts else None
        return ByBenchmark(suite, starts) if suite else None

    def _regressions(self) -> Regressions | None:
        if not ((metric := self.run.config.metric) and (each := self.by_benchmark())):
            return None
        share = max(metric.regression_share, self.run.history.start.tolerance[1])
        return Regressions("", 1, float, "`metric.max_regression`", each.starts, each=each, share=share)

    def bounds(self, starts: Sequence[Scorecard]) -> list[Bound]:
        return [*filter(None, [self._regressions()])]

    def focused(self, comparison: Comparison, split: Split = "dev") -> Comparison:
        each = self.by_benchmark(split)
        return each.narrowed(comparison) if each else comparison

    def comparison(self, attempt: Attempt) -> Comparison:
        return self.focused(super().comparison(attempt))

    def decide(self, attempt: Attempt, comparison: Comparison, history: History) -> Verdict | None:
        verdict, each = super().decide(attempt, comparison, history), self.by_benchmark()
        if not (verdict and each) or comparison.after.failure:
            return verdict
        old, new, moved = comparison.before.dimensions, comparison.after.dimensions, each.moved(comparison)
        names = sorted(moved, key=lambda name: -abs(moved[name]))
        told = listed([f"{name} {new[name] / old[name] - 1:+.0%}" for name in names], 4)
        return verdict.model_copy(update={"note": f"{verdict.note}; {told}"}) if told else verdict

    def another(self, attempt: Attempt, *, of_incumbent: bool = False) -> Request:
        """After two pairs of the whole suite, repeats go to the benchmarks that moved."""
        request, each = super().another(attempt, of_incumbent=of_incumbent), self.by_benchmark()
        if each and all(side.cards[1:] for side in self.sides(attempt)):
            return request | {"cases": each.focus(Repeats.comparison(self, attempt))}
        return request

    def breached(self, attempt: Attempt, *, is_winner: bool) -> Verdict | Request | None:
        found, limit = super().breached(attempt, is_winner=is_winner), self._regressions()
        if limit and isinstance(found, dict):
            return found | {"cases": [*limit.suspects(limit.starts, self.sides(attempt)[1].cards)]}
        return found

    def whole(self, cards: Sequence[Scorecard]) -> list[Scorecard]:
        return each.whole(cards) if (each := self.by_benchmark()) else [*cards]

    def conclude(self, spent_out: str) -> Finished | Request:
        """Adds the table by benchmark, whatever the outcome."""
        found, each = super().conclude(spent_out), self.by_benchmark()
        if not (each and isinstance(found, Finished) and found.fresh):
            return found
        befores, afters = (each.whole(side.cards) for side in FinalComparison(self).fresh_runs)
        if not (pairs := min(len(befores), len(afters))):
            return found
        first, final = pooled(befores[:pairs]), pooled(afters[:pairs]).model_copy(update={"intervals": {}})
        for name in each.suite.benchmarks:
            low, high = sorted(
                each.change(name, end) for end in each.interval(name, befores, afters, REPORTED_RISK)
            )
            seen = final.dimensions[name] / first.dimensions[name] - 1  # with the stalls that those leave out
            final.intervals[name] = (low, high) if low == high else (min(low, seen), max(high, seen))
        return found.model_copy(update={"first": first, "final": final})
