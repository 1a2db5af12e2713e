"""How often each decision rule is fooled by noise, and what it costs: `python -m evals.noise`."""

import argparse
import json
import math
import random
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import count, product
from pathlib import Path
from statistics import median
from typing import Any

from hillgraph.runtime.journal.values import Scorecard
from hillgraph.runtime.stats import noise_rule
from hillgraph.runtime.stats.comparison import Comparison
from hillgraph.runtime.stats.series import Series, failure_rate
from hillgraph.runtime.text.files import write_atomic

ITERATIONS = 20
NOISES = ("normal", "spiky", "drift", "flaky")
GAINS = (0, 2, 3)  # in standard deviations of one sample
REAL_SHARE = 0.25  # of the candidates, in a run that has gains; the others do nothing
RESULTS = Path(__file__).parent / "results" / "noise.json"


class Metric:
    """Higher is better, and the noise has a standard deviation of 1."""

    def __init__(self, kind: str, seed: str) -> None:
        self.kind, self.random = kind, random.Random(seed)
        self.drift = 0.0
        self.calls = 0

    def __call__(self, truth: float) -> float | None:
        """None is a run that failed."""
        self.calls += 1
        if self.kind == "flaky" and self.random.random() < 0.1:
            return None
        if self.kind == "drift":
            self.drift += self.random.gauss(0, 0.3)
        spike = self.random.gauss(8, 1) if self.kind == "spiky" and self.random.random() < 0.05 else 0
        return 100 + truth + self.drift + self.random.gauss(0, 1) - spike


class KeepIfBetter:
    """Keep what beats the best number so far, and claim a win if anything was kept."""

    def __init__(self, metric: Metric, repeats: int = 1) -> None:
        self.metric, self.repeats = metric, repeats
        self.best = self.measure(0)

    def measure(self, truth: float) -> float:
        values = [self.metric(truth) for _ in range(self.repeats)]
        return median([value for value in values if value is not None] or [-math.inf])

    def accepts(self, incumbent: float, candidate: float) -> bool:
        previous, self.best = self.best, max(self.best, self.measure(candidate))
        return self.best > previous

    def confirms(self, final: float) -> bool:
        return True


class Hillgraph:
    """The product's `Series` and `Comparison`, fed as the graph feeds them."""

    def __init__(self, metric: Metric, effort: noise_rule.Effort = "medium") -> None:
        self.metric, self.effort = metric, effort
        self.trusted: list[Scorecard] = []
        while len(Series(self.trusted).cards) < noise_rule.BASELINE_ROUNDS:
            self.trusted.append(self.draw(0))
        self.scatter = [noise_rule.baseline_scatter([c.value for c in self.trusted if c.value is not None])]

    def draw(self, truth: float) -> Scorecard:
        value = self.metric(truth)
        return Scorecard(value=value, failure="crashed" if value is None else None)

    def pairs(self, before: float, after: float, is_final: bool) -> Iterator[tuple[Comparison, Series]]:
        """The comparison after each further pair. It ends if the candidate is taken for broken."""
        befores: list[Scorecard] = []
        afters: list[Scorecard] = []
        for turn in count():
            sides = [(befores, before), (afters, after)]
            for cards, truth in reversed(sides) if turn % 2 else sides:
                while len(Series(cards).cards) <= turn or Series(cards).is_broken:
                    cards.append(self.draw(truth))
                    known = Series([*self.trusted, *befores])
                    candidate = Series(afters, failure_rate(len(known.failures), len(known.drawn)))
                    if candidate.is_broken:
                        return
            cards = Series(befores).cards
            yield Comparison(cards, candidate.cards, 1, True, self.scatter, self.effort, is_final), candidate

    def accepts(self, incumbent: float, candidate: float) -> bool:
        for comparison, series in self.pairs(incumbent, candidate, is_final=False):
            verdict = comparison.beats()
            if verdict is False or (verdict and not series.in_doubt):
                self.scatter = [*self.scatter, comparison.differences]
                return verdict
        return False

    def confirms(self, final: float) -> bool:
        for comparison, series in self.pairs(0, final, is_final=True):
            if len(comparison.afters) >= comparison.final_pairs and not (series.failures and series.in_doubt):
                return comparison.is_sure
        return False


Rule = Callable[[Metric], KeepIfBetter | Hillgraph]
RULES: dict[str, Rule] = {
    "hillgraph": Hillgraph,
    "keep-if-better": KeepIfBetter,
    "median-of-3": lambda metric: KeepIfBetter(metric, 3),
}


def simulate(rule: Rule, kind: str, gain: float, runs: int, seed: int) -> dict[str, float]:
    """`accepted` and `per_candidate` are about the candidates whose true gain is `gain`."""
    total: Counter[str] = Counter()
    for run in range(runs):
        metric, plan = Metric(kind, f"{seed} {kind} {gain} {run}"), random.Random(f"{seed} {run}")
        judge, level, kept = rule(metric), 0.0, False
        for _ in range(ITERATIONS):
            change, calls = gain if plan.random() < REAL_SHARE else 0, metric.calls
            accepted = judge.accepts(level, level + change)
            total["searching"] += metric.calls - calls
            if change == gain:
                total.update(candidates=1, accepted=int(accepted), measurements=metric.calls - calls)
            if accepted:
                level, kept = level + change, True
        total["confirmed"] += kept and judge.confirms(level)
        total["all"] += metric.calls
    return {
        "candidates": total["candidates"],
        "accepted": total["accepted"] / total["candidates"],
        "confirmed": total["confirmed"] / runs,
        "per_candidate": total["measurements"] / total["candidates"],
        "per_iteration": total["searching"] / (runs * ITERATIONS),
        "per_iteration_with_baseline_and_final": total["all"] / (runs * ITERATIONS),
    }


def targets(rows: list[dict[str, Any]]) -> dict[str, bool]:
    ours = {(row["noise"], row["gain"]): row for row in rows if row["rule"] == "hillgraph"}
    return {
        "At most 1% of do-nothing runs end confirmed": all(
            ours[kind, 0]["confirmed"] <= 0.01 for kind in NOISES
        ),
        "At most 3% of do-nothing changes are accepted (4% with spikes)": all(
            ours[kind, 0]["accepted"] <= (0.04 if kind == "spiky" else 0.03) for kind in NOISES
        ),
        "At least 80% and 95% of gains of 2 and 3 deviations are accepted (normal noise)": (
            ours["normal", 2]["accepted"] >= 0.8 and ours["normal", 3]["accepted"] >= 0.95
        ),
        "At most 7 measurements a candidate, averaged over a run in which none fails": all(
            row["per_iteration"] <= 7 for row in ours.values() if row["noise"] != "flaky"
        ),
    }


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="for each row")
    parser.add_argument("--seed", type=int, default=0, help="the rule was tuned on 1001")
    parser.add_argument("--out", type=Path, default=RESULTS)
    options = parser.parse_args(argv or [])
    rows: list[dict[str, Any]] = []
    print("| Rule | Noise | Gain | Accepted | Runs claiming a win | Measurements of these | Of all |")
    print("|---|---|---|---|---|---|---|")
    for (name, rule), kind, gain in product(RULES.items(), NOISES, GAINS):
        row = simulate(rule, kind, gain, options.runs, options.seed)
        rows.append({"rule": name, "noise": kind, "gain": gain, **row})
        print(
            f"| {name} | {kind} | {gain} | {row['accepted']:.1%} | {row['confirmed']:.1%} "
            f"| {row['per_candidate']:.1f} | {row['per_iteration']:.1f} |",
            flush=True,
        )
    met = targets(rows)
    print("", *(f"{'MET' if ok else 'MISSED'}: {target}" for target, ok in met.items()), sep="\n")
    method = {"runs": options.runs, "seed": options.seed, "iterations": ITERATIONS, "real_share": REAL_SHARE}
    write_atomic(options.out, json.dumps(method | {"targets": met, "rows": rows}, indent=1) + "\n")


if __name__ == "__main__":
    main(sys.argv[1:])
