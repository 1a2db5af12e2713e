"""What weeding keeps and loses under a noisy metric, in a simulation: `python -m evals.weeding [RUNS]`.

The product's referee, weeding and final comparison run without git. Commits never conflict, and their effects
add up. Each is given as its gain on the benchmark and on the hold-out, in standard deviations of one sample.
"""

import json
import random
import sys
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace

from hillgraph.engine.deliver import concluding
from hillgraph.jobs.protocol import Change, History, Policy, Repeats, Scorecard, Stop, Target, Verdict
from hillgraph.jobs.referees.measurements import next_of, scored
from hillgraph.jobs.referees.weighing import Version
from hillgraph.runtime.journal import records
from hillgraph.runtime.journal.values import Usage
from hillgraph.runtime.stats import noise_rule

DEAD, SMALL, REAL, CACHE = (0, 0), (0.5, 0.5), (3, 3), (20, 0)
SCENES = {  # the candidates, whether each is accepted whatever it scores, and whether there is a hold-out
    "20 that do nothing": ([DEAD] * 20, False, False),
    "20 that do nothing, with a hold-out": ([DEAD] * 20, False, True),
    "4 gains of 3 among 16 that do nothing": ([REAL] * 4 + [DEAD] * 16, False, False),
    "5 that do nothing, all accepted": ([DEAD] * 5, True, False),
    "3 gains of 3 and 3 that do nothing, all accepted": ([REAL, DEAD] * 3, True, False),
    "10 gains of 0.5, all accepted": ([SMALL] * 10, True, False),
    "2 gains of 3, and 20 on the benchmark alone": ([REAL, REAL, CACHE], False, True),
}


class Run:
    """It is its own job and meter. A commit is the numbers of its attempts."""

    base, effort, config, is_capped = "[]", "medium", SimpleNamespace(noise="medium"), False

    def __init__(self, effects, holdout, coin):
        self.effects, self.coin, self.job, self.meter = effects, coin, self, self
        self.policy = Policy(holdout=holdout)
        self.history = History().apply(records.Started(run="", repo="", base=self.base, job="metric"))
        self.referee, self.warn, self.left = Repeats(self), len, dict
        for _ in range(noise_rule.BASELINE_ROUNDS):
            self.measure(next_of(self.history, "baseline", self.base, "baseline"))
        cards = scored(self.history, "baseline")
        scatter = noise_rule.baseline_scatter([card.value for card in cards])
        self.record(records.Baselined(card=cards[0], checks=[], noisy=True, scatter=scatter))

    def tree(self, commit):
        return SimpleNamespace(sha=commit)

    def record(self, record):
        self.history = self.history.apply(record)

    def gain(self, commit, split="holdout"):
        return sum(self.effects[n - 1][split == "holdout"] for n in json.loads(commit))

    def measure(self, request):
        card = Scorecard(value=100 + self.gain(request["revision"], request["split"]) + self.coin.gauss(0, 1))
        cost = {"purpose": request["purpose"], "seconds": 1, "usage": Usage(), "volatile": []}
        self.record(records.Scored(measurement=request["id"], card=card, **cost))

    def move(self, onto, n):
        return Version(*[json.dumps([*json.loads(onto), n])] * 2)

    def attempt(self, n, is_spared):
        self.record(records.Targeted(iteration=n, target=Target(id="score", title="score")))
        commit = self.move(tip := self.history.tip, n).commit
        change = Change(commit=commit, parent=tip, tree=commit, files=[], description="")
        self.record(records.Proposed(iteration=n, change=change))
        attempt = self.history.attempt(n)
        while not isinstance(found := self.referee.weigh(attempt), Verdict):
            self.measure(found)
        result, scatter = self.referee.result(attempt, Verdict(status="accepted") if is_spared else found)
        if is_spared:  # as if it had been lucky
            result.gain = result.gain.model_copy(update={"mean": max(result.gain.mean, 1)})
        self.record(records.Decided(iteration=n, result=result, commit=commit, scatter=scatter))


def night(effects, is_spared, holdout, seed):
    coin = random.Random(seed)
    run = Run(coin.sample(effects, len(effects)), holdout, coin)
    for n in range(1, len(effects) + 1):
        run.attempt(n, is_spared)
    run.record(records.Stopped(stop=Stop(reason="max_iterations")))
    commits = {"accepted": run.history.best}
    while not run.history.outcome:
        found = concluding.next_step(run, run.move, "")
        run.measure(found) if isinstance(found, dict) else run.record(found)
    figures = {"confirmed": run.history.outcome == "confirmed"}
    for name, commit in (commits | {"delivered": run.history.best}).items():
        figures[f"useless {name}"] = sum(not run.effects[n - 1][1] for n in json.loads(commit))
        figures[f"gain {name}"] = run.gain(commit)
    return figures | {"measurements": sum(id.startswith("weed") for id in run.history.cards)}


if __name__ == "__main__":
    runs, results = int(sys.argv[1]) if sys.argv[1:] else 200, {}
    for name, scene in SCENES.items():
        times = runs if any(map(any, scene[0])) else 3 * runs
        nights = [night(*scene, f"{name} {runs} {seed}") for seed in range(times)]
        results[name] = {"runs": times} | {key: round(fmean(n[key] for n in nights), 4) for key in nights[0]}
        print(name, results[name], flush=True)
    Path(__file__).with_name("results").joinpath("weeding.json").write_text(
        json.dumps(results, indent=1) + "\n"
    )
