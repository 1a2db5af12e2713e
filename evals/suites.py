"""A simulated suite of 50 benchmarks, judged by the product's own referee: `python -m evals.suites`."""

import argparse
import math
import random
from collections import Counter
from statistics import geometric_mean
from types import SimpleNamespace

from evals.results import save
from hillgraph.jobs.config import Config
from hillgraph.jobs.metric.suite import Benchmark, Suite
from hillgraph.jobs.metric.suite_referee import SuiteReferee
from hillgraph.jobs.protocol import Change, History, Policy, Repeats, Scorecard, Target
from hillgraph.jobs.referees.measurements import next_of, scored
from hillgraph.runtime.journal import records
from hillgraph.runtime.journal.values import Usage
from hillgraph.runtime.stats.comparison import pooled
from hillgraph.runtime.stats.noise_rule import BASELINE_ROUNDS, baseline_scatter

SIZE = 50
SHARED, OWN = 0.03, 0.03  # deviations: of a whole run, and of the median benchmark within one
_TIME = Benchmark(key="", name="", unit="ns", sign=-1, results=1)
SUITE = Suite(tool="", sign=-1, benchmarks={f"N{n}": _TIME for n in range(SIZE)})
# The factors by which a change multiplies the first few benchmarks' times, and all the others'.
CHANGES = {
    "nothing": ([], 1),
    "one 3 times as fast": ([1 / 3], 1),
    "one takes 20% less": ([0.8], 1),
    "one takes 10% less": ([0.9], 1),
    "all take 10% less": ([], 0.9),
    "half take 20% less, one 4% more": ([0.8] * 25 + [1.04], 1),
    "half take 20% less, one 15% more": ([0.8] * 25 + [1.15], 1),
    "half take 20% less, one 30% more": ([0.8] * 25 + [1.3], 1),
    "one takes 20% less, the rest 1% more": ([0.8], 1.01),
    "one takes 20% less, the rest 2% more": ([0.8], 1.02),
}


class Run:
    """One change, from the baseline to the outcome. It is compared at the end even if the search drops it."""

    def __init__(self, change, is_spiky, seed, referee):
        self.random, self.is_spiky = random.Random(seed), is_spiky
        self.noises = [OWN * self.random.lognormvariate(0, 0.4) for _ in range(SIZE)]
        self.factors = [*change[0], *[change[1]] * (SIZE - len(change[0]))]
        self.config, self.base, self.effort = Config(metric="go test -bench ."), "base", "medium"
        self.job, self.warn = SimpleNamespace(policy=Policy(direction="lower")), lambda text: None
        self.history = History().apply(records.Started(run="", repo="", base="base", job="metric"))
        self.referee, self.cost = referee(self), 0.0

    def record(self, record):
        self.history = self.history.apply(record)

    def measure(self, request):
        draw, times, cases = self.random, {}, request.get("cases", [])
        shared = draw.gauss(0, SHARED) + (0.25 if self.is_spiky and draw.random() < 0.05 else 0)
        for name, factor, noise in zip(SUITE.benchmarks, self.factors, self.noises, strict=True):
            spike = draw.uniform(0.1, 0.6) if self.is_spiky and draw.random() < 0.02 else 0
            level = 100 * (factor if request["revision"] == "new" else 1)
            times[name] = level * math.exp(shared + draw.gauss(0, noise) + spike)
        card = Scorecard(
            value=geometric_mean(times.values()), dimensions={n: times[n] for n in cases or times}
        )
        card.data = {} if self.history.cards else {"suite": SUITE}
        done = {"card": card, "seconds": 1, "usage": Usage(), "volatile": []}
        self.record(records.Scored(measurement=request["id"], purpose=request["purpose"], **done))
        self.cost += len(cases) / SIZE or 1

    def settled(self, ask):
        while isinstance(found := ask(), dict):
            self.measure(found)
            # The final comparison looks after each five runs of a side, so it need not be asked between them.
            name = found["id"].rpartition(".")[0]
            while found["purpose"] == "confirm" and len(scored(self.history, name)) % 5:
                self.measure(next_of(self.history, name, found["revision"], "confirm"))
        return found

    def play(self):
        for _ in range(BASELINE_ROUNDS):
            self.measure(next_of(self.history, "baseline", "base", "baseline"))
        cards, referee = scored(self.history, "baseline"), self.referee
        scatter = baseline_scatter([card.value for card in cards])
        self.record(records.Baselined(card=pooled(cards), checks=[], noisy=True, scatter=scatter))
        self.record(records.Targeted(iteration=1, target=Target(id="metric", title="")))
        change = Change(commit="new", parent="base", tree="new", files=[], description="")
        self.record(records.Proposed(iteration=1, change=change))
        attempt = self.history.attempt(1)

        def decide():
            verdict = referee.weigh(attempt)
            is_settled = not isinstance(verdict, dict)
            return (
                is_settled and referee.breached(attempt, is_winner=verdict.status == "accepted")
            ) or verdict

        verdict = self.settled(decide)
        searching, (result, scatter) = self.cost - BASELINE_ROUNDS, referee.result(attempt, verdict)
        result.verdict = verdict.model_copy(update={"status": "accepted"})
        self.record(records.Decided(iteration=1, result=result, commit="new", scatter=scatter))
        end, is_kept = self.settled(lambda: referee.conclude("")), verdict.status == "accepted"
        return {
            "kept": is_kept,
            "refused": verdict.status == "guard_failed" or (is_kept and "max_regression" in end.conclusion),
            "confirmed": is_kept and end.outcome == "confirmed",
            "confirmed if compared": end.outcome == "confirmed",
            "no gain": is_kept and end.outcome == "no_gain",
            "runs of the suite in the search": searching,
            "runs at the end": self.cost - searching - BASELINE_ROUNDS,
        }


def simulate(change, is_spiky, runs, seed=1, referee=SuiteReferee):
    total = Counter()
    for run in range(runs):
        total.update(Run(CHANGES[change], is_spiky, f"{seed} {change} {run}", referee).play())
    return {name: round(amount / runs, 4) for name, amount in total.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=40, help="for each change; ten times that for none")
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--noise", choices=("normal", "spiky"), default="spiky")
    given, rows = parser.parse_args(), {}
    for change in CHANGES:
        runs, is_spiky = given.runs * (10 if change == "nothing" else 1), given.noise == "spiky"
        rows[change] = simulate(change, is_spiky, runs, given.seed) | {"runs": runs}
        if change in ("one 3 times as fast", "one takes 20% less"):
            alone = simulate(change, is_spiky, runs, given.seed, Repeats)
            rows[change]["confirmed by the mean alone"] = alone["confirmed"]
        print(change, rows[change], flush=True)
    save(f"suites-{given.noise}", rows)


if __name__ == "__main__":
    main()
