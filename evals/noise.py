"""How often each decision rule is fooled by noise, and what it costs: `python -m evals.noise`."""

import argparse
import json
import math
import random
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, pairwise, product
from pathlib import Path
from statistics import fmean, median, stdev
from typing import Any, Literal

from pydantic import BaseModel, Field, FiniteFloat, TypeAdapter, ValidationError

from hillgraph.runtime.journal.values import Scorecard
from hillgraph.runtime.stats import flaky_guard, noise_rule
from hillgraph.runtime.stats.bounds import Bound
from hillgraph.runtime.stats.comparison import Comparison
from hillgraph.runtime.stats.series import Series, failure_rate
from hillgraph.runtime.text.files import write_atomic

ITERATIONS = 20
NOISES = ("normal", "spiky", "drift", "shift", "flaky")
STEADY = ("normal", "spiky", "drift")  # the kinds that the targets for real gains are set on
GAINS = (0, 2, 3)  # in standard deviations of one sample
REAL_SHARE = 0.25  # of the candidates, in a run that has gains; the others do nothing
EXTENSIONS = 5
CLEAR_GAIN = 8
RESULTS = Path(__file__).parent / "results" / "noise.json"
_BLANK = Scorecard()  # to copy it is quicker than to make one

Truth = float | Callable[[], float]  # a tree's score without noise; a function, if the tree itself varies


class Metric:
    """Higher is better, and the noise has a standard deviation of 1."""

    def __init__(self, kind: str, seed: str) -> None:
        self.kind, self.random = kind, random.Random(seed)
        self.drift, self.scale = 0.0, 1.0
        self.calls = 0
        self.shift_at = self.random.randint(7, 100) if kind == "shift" else 0

    def __call__(self, truth: Truth) -> float | None:
        """None is a run that failed."""
        self.calls += 1
        truth = truth() if callable(truth) else truth
        if self.kind == "flaky" and self.random.random() < 0.1:
            return None
        if self.kind == "drift":
            self.drift += self.random.gauss(0, 0.3)
        if self.calls == self.shift_at:
            self.drift = self.random.choice((-1, 1)) * self.random.uniform(2, 8)
        spike = self.random.gauss(8, 1) if self.kind == "spiky" and self.random.random() < 0.05 else 0
        return 100 + truth + self.drift + self.scale * self.random.gauss(0, 1) - spike

    def card(self, truth: Truth) -> Scorecard:
        value = self(truth)
        return _BLANK.model_copy(update={"value": value, "failure": "crashed" if value is None else None})


class Recording(BaseModel):
    values: list[FiniteFloat] = Field(min_length=2)
    better: Literal["higher", "lower"]

    def scaled(self) -> list[float]:
        """With higher as better, in standard deviations as the series' usual step gives them."""
        deviation = 1.4826 * median(abs(a - b) for a, b in pairwise(self.values)) / math.sqrt(2)
        unit = (deviation or stdev(self.values) or 1) * (1 if self.better == "higher" else -1)
        return [value / unit for value in self.values]


def recordings(file: str) -> list[list[float]]:
    try:
        return [each.scaled() for each in TypeAdapter(list[Recording]).validate_json(Path(file).read_bytes())]
    except (OSError, ValidationError) as error:
        raise argparse.ArgumentTypeError(f"{file} is not a list of {{values, better}}: {error}") from None


HALVES = {"all": slice(None), "even": slice(0, None, 2), "odd": slice(1, None, 2)}


class Recorded(Metric):
    """One series of real results in their order, from a random start."""

    def __init__(self, every: list[list[float]], kind: str, seed: str) -> None:
        super().__init__(kind, seed)
        self.values = self.random.choice(every)
        self.start = self.random.randrange(len(self.values))

    def __call__(self, truth: Truth) -> float:
        self.calls += 1
        noise = self.values[(self.start + self.calls) % len(self.values)]
        return noise + (truth() if callable(truth) else truth)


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
        self.recent = Series(self.trusted).cards
        self.scatter = [noise_rule.baseline_scatter([card.value for card in self.recent])]

    def draw(self, truth: Truth) -> Scorecard:
        return self.metric.card(truth)

    def on_trial(self, befores: list[Scorecard], afters: list[Scorecard]) -> Series:
        known = Series([*self.trusted, *befores])
        return Series(afters, failure_rate(len(known.failures), len(known.drawn)))

    def pairs(self, before: Truth, after: Truth) -> Iterator[tuple[Comparison, Series]]:
        """The comparison after each further sample. It ends if the candidate is taken for broken."""
        befores: list[Scorecard] = []
        afters: list[Scorecard] = []
        for turn in count():
            sides = [(befores, before), (afters, after)]
            for cards, truth in reversed(sides) if turn % 2 or not turn else sides:
                while len(Series(cards).cards) <= turn or Series(cards).is_broken:
                    cards.append(self.draw(truth))
                    if (candidate := self.on_trial(befores, afters)).is_broken:
                        return
                old, new = Series(befores).cards, candidate.cards
                if 0 < len(old) <= len(new):
                    rest: dict[str, Any] = {"unpaired": new[len(old) :], "recent": self.recent}
                    yield (
                        Comparison(old, new[: len(old)], 1, True, self.scatter, self.effort, **rest),
                        candidate,
                    )

    def accepts(self, incumbent: Truth, candidate: Truth) -> bool:
        for comparison, series in self.pairs(incumbent, candidate):
            verdict = comparison.beats()
            if verdict is False or (verdict and not series.in_doubt):
                self.scatter = [*self.scatter, *comparison.added_scatter]
                recent = comparison.afters if verdict else [*self.recent, *comparison.befores]
                self.recent = recent[-noise_rule.RECENT_SAMPLES :]
                return verdict
        return False

    def confirms(self, final: Truth, repeats: int = 0) -> bool:
        drawn: dict[str, list[Scorecard]] = {"before": [], "after": []}
        pairs = 0
        while not (result := self.on_trial(*drawn.values())).is_broken:
            old, new = [card for card in drawn["before"] if not card.failure], result.cards
            so_far = Comparison(old, new, 1, True, self.scatter, self.effort, True, repeats, may_stall=True)
            if len(old) == len(new) == pairs:
                pairs = so_far.final_pairs
            is_short = min(len(old), len(new)) < pairs or (result.failures and result.in_doubt)
            if isinstance(found := so_far.turn if is_short else so_far.watched(pairs), Comparison):
                return found.is_sure
            drawn[found].append(self.draw(final if found == "after" else 0))
        return False


Rule = Callable[[Metric], KeepIfBetter | Hillgraph]
RULES: dict[str, Rule] = {
    "hillgraph": Hillgraph,
    "keep-if-better": KeepIfBetter,
    "median-of-3": lambda metric: KeepIfBetter(metric, 3),
}


def simulate(
    rule: Rule, kind: str, gain: float, runs: int, seed: int, source: Callable[[str, str], Metric] = Metric
) -> dict[str, float]:
    """`accepted` and `per_candidate` are about the candidates whose true gain is `gain`."""
    total: Counter[str] = Counter()
    for run in range(runs):
        metric, plan = source(kind, f"{seed} {kind} {gain} {run}"), random.Random(f"{seed} {run}")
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
        if not gain and isinstance(judge, Hillgraph):
            # The worst case: the run, and then each extension of it, has kept a change that does nothing.
            total["extended"] += any(judge.confirms(0, repeats) for repeats in range(1 + EXTENSIONS))
    extended = {"confirmed_if_extended": total["extended"] / runs} if "extended" in total else {}
    return extended | {
        "candidates": total["candidates"],
        "accepted": total["accepted"] / total["candidates"],
        "confirmed": total["confirmed"] / runs,
        "per_candidate": total["measurements"] / total["candidates"],
        "per_iteration": total["searching"] / (runs * ITERATIONS),
        "per_iteration_with_baseline_and_final": total["all"] / (runs * ITERATIONS),
    }


def one_gain(kind: str, runs: int, seed: int) -> dict[str, float]:
    """A run of one attempt with a clear gain. Preflight's probe is one more measurement."""
    calls, confirmed = [], 0
    for run in range(runs):
        judge = Hillgraph(metric := Metric(kind, f"{seed} {kind} one {run}"))
        confirmed += judge.accepts(0, CLEAR_GAIN) and judge.confirms(CLEAR_GAIN)
        calls.append(metric.calls + 1)
    return {"confirmed": confirmed / runs, "median": median(calls), "mean": fmean(calls)}


# One change: whether the search keeps it, and whether a run that had kept it is confirmed.
Case = Callable[[Metric], tuple[bool, bool]]


def stalling(gain: float, stall: float, one_in: int, metric: Metric) -> tuple[bool, bool]:
    def truth() -> float:
        return gain - stall * (metric.random.random() < 1 / one_in)

    judge = Hillgraph(metric)
    return judge.accepts(0, truth), judge.confirms(truth)


def louder(gain: float, times: float, metric: Metric) -> tuple[bool, bool]:
    judge = Hillgraph(metric)
    accepted, metric.scale = judge.accepts(0, gain), times
    return accepted, judge.confirms(gain)


def bounded(room: float, used: float, metric: Metric) -> tuple[bool, bool]:
    """A clear gain that moves another number, which has `room` deviations to spare, by `used`."""

    def draw(truth: float) -> Scorecard:
        return Scorecard(dimensions={"other": metric(truth) or 0})

    def holds(repeats: int | None) -> bool:
        befores, afters = [draw(0)], [draw(-used)]
        while (found := bound.judged(befores, afters, "medium", repeats)) is None:
            befores.append(draw(0))
            afters.append(draw(-used))
        return not found.objection

    bound = Bound("other", 1, lambda start: start - room, "", [draw(0) for _ in range(3)])
    return holds(None), holds(0)


def guarded(gain: float, usual: float, own: float, metric: Metric) -> tuple[bool, bool]:
    """The guard fails at these rates without the change and with it."""

    def passes(least: int) -> bool:
        chance = metric.random.random
        return flaky_guard.tried(
            chance() < own, lambda: chance() < own, lambda: chance() < usual, least
        ).passes

    judge = Hillgraph(metric)
    return passes(1) and judge.accepts(0, gain), passes(flaky_guard.FINAL_RUNS) and judge.confirms(gain)


FALSE_GAINS: dict[str, Case] = {
    "gains 5, and loses 190 in one run of 6": partial(stalling, 5, 190, 6),
    "gains 5, and loses 30 in one run of 6": partial(stalling, 5, 30, 6),
    "does nothing; the final noise is 2 times higher": partial(louder, 0, 2),
    "does nothing; the final noise is 5 times higher": partial(louder, 0, 5),
    "is at a noisy bound's very limit": partial(bounded, 3, 3),
    "does nothing; the guard fails one run in 4 on every tree": partial(guarded, 0, 1 / 4, 1 / 4),
    "makes the guard fail one run in 2": partial(guarded, CLEAR_GAIN, 0, 1 / 2),
}
OTHER_CASES: dict[str, Case] = {
    "gains 5, and loses 190 in one run of 12": partial(stalling, 5, 190, 12),
    "makes the guard fail one run in 4": partial(guarded, CLEAR_GAIN, 0, 1 / 4),
    "gains 20, and loses 30 in one run of 6": partial(stalling, 20, 30, 6),
    "gains 8; the final noise is 2 times higher": partial(louder, CLEAR_GAIN, 2),
    "gains 8; the guard fails one run in 4 on every tree": partial(guarded, CLEAR_GAIN, 1 / 4, 1 / 4),
    "is 3 deviations within a noisy bound": partial(bounded, 3, 0),
    "is 1 deviation within a noisy bound": partial(bounded, 1, 0),
}


def one_change(
    name: str, kind: str, runs: int, seed: int, source: Callable[[str, str], Metric] = Metric
) -> dict[str, Any]:
    case = (FALSE_GAINS | OTHER_CASES)[name]
    ends = [case(source(kind, f"{seed} {kind} {name} {run}")) for run in range(runs)]
    kept, confirmed = map(fmean, zip(*ends, strict=True))
    print(f"| {name} | {kind} | {kept:.1%} | {confirmed:.1%} |", flush=True)
    return {"change": name, "noise": kind, "accepted": kept, "confirmed_if_kept": confirmed}


def targets(rows: list[dict[str, Any]], changes: list[dict[str, Any]]) -> dict[str, bool]:
    ours = {(row["noise"], row["gain"]): row for row in rows if row["rule"] == "hillgraph"}
    return {
        "At most 1% of do-nothing runs end confirmed": all(
            ours[kind, 0]["confirmed"] <= 0.01 for kind in NOISES
        ),
        f"At most 1% if they are extended {EXTENSIONS} times": all(
            ours[kind, 0]["confirmed_if_extended"] <= 0.01 for kind in NOISES
        ),
        "At most 3% of do-nothing changes are accepted (4% with spikes)": all(
            ours[kind, 0]["accepted"] <= (0.04 if kind == "spiky" else 0.03) for kind in NOISES
        ),
        "At least 90% and 98% of gains of 2 and 3 deviations are accepted (normal, spiky, drift)": all(
            ours[kind, 2]["accepted"] >= 0.9 and ours[kind, 3]["accepted"] >= 0.98 for kind in STEADY
        ),
        "At most 6 measurements a candidate, averaged over a run (normal, spiky, drift)": all(
            ours[kind, gain]["per_iteration"] <= 6 for kind in STEADY for gain in GAINS
        ),
        "At most 1% of the runs that kept a false gain end confirmed": all(
            row["confirmed_if_kept"] <= 0.01 for row in changes if row["change"] in FALSE_GAINS
        ),
    }


def real_noise(every: list[list[float]], runs: int, seed: int) -> dict[str, Any]:
    source, rows = partial(Recorded, every), {}
    for gain in GAINS:
        rows[gain] = simulate(Hillgraph, "recorded", gain, runs, seed, source)
        print(f"Gain {gain}:", *(f"{name} {value:.4g}" for name, value in rows[gain].items()), flush=True)
    changes = [one_change(name, "recorded", runs, seed, source) for name in FALSE_GAINS]
    met = {
        "At least 88% of gains of 2 deviations are accepted": rows[2]["accepted"] >= 0.88,
        "At least 96% of gains of 3": rows[3]["accepted"] >= 0.96,
        "At most 6 measurements a candidate": all(row["per_iteration"] <= 6 for row in rows.values()),
        "At most 0.5% of do-nothing runs end confirmed": rows[0]["confirmed"] <= 0.005,
    }
    print(*(f"{'MET' if ok else 'MISSED'}: {target}" for target, ok in met.items()), sep="\n")
    method = {"series": len(every), "runs": runs, "seed": seed, "targets": met}
    return method | {"rows": [{"gain": gain, **row} for gain, row in rows.items()], "one_change": changes}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="for each row")
    parser.add_argument("--seed", type=int, default=0, help="the rule was tuned on 1001 and up")
    parser.add_argument("--out", type=Path, default=RESULTS)
    parser.add_argument("--series", type=recordings, help="use real noise: JSON, as [{values, better}, ...]")
    parser.add_argument("--half", choices=HALVES, default="all", help="of the series, by position from 0")
    options = parser.parse_args(argv or [])
    if options.series is not None:
        if options.out == RESULTS:
            parser.error("--series needs --out")
        if not (chosen := options.series[HALVES[options.half]]):
            parser.error("the file has no such series")
        found = {"half": options.half} | real_noise(chosen, options.runs, options.seed)
        write_atomic(options.out, json.dumps(found, indent=1) + "\n")
        return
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
    clear = {kind: one_gain(kind, options.runs, options.seed) for kind in NOISES}
    print("", "| The change | Noise | Accepted | Confirmed, if kept |", "|---|---|---|---|", sep="\n")
    cases = product(FALSE_GAINS | OTHER_CASES, ("normal", "spiky"))
    changes = [one_change(name, kind, options.runs, options.seed) for name, kind in cases]
    met = targets(rows, changes)
    print("", *(f"{'MET' if ok else 'MISSED'}: {target}" for target, ok in met.items()), sep="\n")
    method = {"runs": options.runs, "seed": options.seed, "iterations": ITERATIONS, "real_share": REAL_SHARE}
    results = method | {"targets": met, "rows": rows, "one_clear_gain": clear, "one_change": changes}
    write_atomic(options.out, json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main(sys.argv[1:])
