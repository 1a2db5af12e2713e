"""What a night gains when the metric can be run only so often, in a simulation: `python -m evals.dear`.

The product's planning, meter, referee, weeding and final comparison run without git. Commits never conflict,
and their effects add up. Effects are in standard deviations of one sample.
"""

import argparse
import json
import math
import random
import sys
from collections import deque
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import fmean, stdev
from types import SimpleNamespace

from evals.noise import NOISES, KeepIfBetter, Metric, Recorded, recordings
from hillgraph.engine.deliver import concluding
from hillgraph.engine.measure import rationing
from hillgraph.engine.mutate import planning
from hillgraph.jobs.config import Config
from hillgraph.jobs.protocol import Change, History, Policy, Repeats, Stop, Target, Verdict
from hillgraph.jobs.referees.measurements import next_of, series
from hillgraph.jobs.referees.weighing import Version
from hillgraph.runtime.errors import Halt
from hillgraph.runtime.journal import records
from hillgraph.runtime.journal.budget import Meter
from hillgraph.runtime.journal.values import Usage
from hillgraph.runtime.settings import Budget
from hillgraph.runtime.stats import noise_rule

RESULTS = Path(__file__).parent / "results" / "dear.json"
IDEAS = {  # the effect of one that gains, and of one that harms. A fifth gain, and 55% harm.
    "mixed": (lambda coin: coin.expovariate(1 / 3), lambda coin: -coin.expovariate(1 / 3)),
    "equal gains": (lambda coin: 3, lambda coin: -coin.expovariate(1 / 3)),
    "small harms": (lambda coin: coin.expovariate(1 / 3), lambda coin: -coin.expovariate(1)),
    "nothing": (lambda coin: 0, lambda coin: 0),
}


def effects(ideas, seed):
    coin, (gain, harm) = random.Random(seed), IDEAS[ideas]
    while True:
        kind = coin.random()
        yield gain(coin) if kind < 0.2 else harm(coin) if kind < 0.75 else 0


class Run:
    """It is its own job and journal. A commit is the numbers of its attempts."""

    base, effort, config, policy, path, elapsed = "[]", "medium", Config(), Policy(), Path(), 0

    def __init__(self, metric, ideas):
        self.metric, self.ideas, self.effects, self.job, self.warn = metric, ideas, {}, self, len
        self.history = History().apply(records.Started(run="", repo="", base=self.base, job="metric"))
        self.referee, self.append = Repeats(self), self.record

    def tree(self, commit):
        return SimpleNamespace(sha=commit)

    def next(self, tree, history):
        return Target(id="score", title="score")

    def record(self, record):
        self.history = self.history.apply(record)

    def gain(self, commit):
        return sum(self.effects[n] for n in json.loads(commit))

    def move(self, onto, n):
        return Version(*[json.dumps([*json.loads(onto), n])] * 2)

    def change(self, n):
        commit = self.move(self.history.tip, n).commit
        return Change(commit=commit, parent=self.history.tip, tree=commit, files=[], description="")

    def measure(self, request):
        self.meter.charge_measurement()
        card = self.metric.card(self.gain(request["revision"]))
        cost = {"purpose": request["purpose"], "seconds": 1, "usage": Usage(), "volatile": []}
        self.record(records.Scored(measurement=request["id"], card=card, **cost))

    def baseline(self):
        """And the probe, which is one more run."""
        while len(cards := series(self.history, "baseline").cards) < rationing.baseline_rounds(self):
            self.measure(next_of(self.history, "baseline", self.base, "baseline"))
        self.measure(next_of(self.history, "probe", self.base, "probe"))
        scatter = noise_rule.baseline_scatter([card.value for card in cards if not card.failure])
        self.record(records.Baselined(card=cards[0], checks=[], noisy=True, scatter=scatter))

    def decide(self, n):
        if self.history.attempt(n).change.parent != self.history.tip:
            self.record(records.Merged(iteration=n, change=self.change(n)))
        attempt = self.history.attempt(n)
        while not isinstance(found := self.referee.weigh(attempt), Verdict):
            self.measure(found)
        result, scatter = self.referee.result(attempt, found)
        self.record(
            records.Decided(iteration=n, result=result, commit=attempt.change.commit, scatter=scatter)
        )

    def search(self, lanes):
        """Lanes are a queue: each attempt is measured, on the tip, after those begun before it."""
        queue = deque(self.history.under_way)
        while True:
            while len(queue) < lanes and not isinstance(step := planning.next_step(self), Stop):
                self.record(step)
                queue.append(n := step.iteration)
                self.effects[n] = next(self.ideas)
                self.record(records.Proposed(iteration=n, change=self.change(n)))
            if not queue:
                return
            self.decide(queue.popleft())

    def night(self, measurements, attempts, lanes):
        """A second call extends the run. Returns the outcome."""
        self.budget, self.max_iterations = Budget(measurements=measurements), attempts
        self.meter = Meter(self.budget, self, print, None)
        self.record(records.Extended(max_iterations=attempts)) if self.history.stop else self.baseline()
        with suppress(Halt):
            self.search(lanes)
        self.record(records.Stopped(stop=Stop(reason="budget")))
        spent_out = ""
        while not self.history.outcome:
            self.meter.reserve(0, Usage())
            found, spent_out = concluding.next_step(self, self.move, spent_out), ""
            try:
                self.measure(found) if isinstance(found, dict) else self.record(found)
            except Halt as halt:
                spent_out = halt.detail
        assert self.metric.calls == self.history.measured <= measurements
        return self.history.outcome


def keep_if_better(metric, ideas, attempts):
    """Its true gain, and how many harmful changes it kept."""
    judge, level, harmful = KeepIfBetter(metric), 0, 0
    for _, effect in zip(range(attempts), ideas, strict=False):
        if judge.accepts(level, level + effect):
            level, harmful = level + effect, harmful + (effect < 0)
    return level, harmful


def one(seed, source=Metric, noise="normal", ideas="mixed", measurements=96, attempts=96, lanes=1, nights=1):
    run, claims = Run(source(noise, seed), effects(ideas, f"ideas {seed}")), []
    for night in range(1, nights + 1):
        if run.night(night * measurements, night * attempts, lanes) == "confirmed":
            claims.append(run.gain(run.history.best))
    most = min(nights * measurements - 1, nights * attempts)
    theirs = keep_if_better(source(noise, seed), effects(ideas, f"ideas {seed}"), most)
    kept = [run.effects[n] for n in json.loads(run.history.best)]
    return {
        "attempts": len(run.history.attempts),
        "measurements": run.history.measured,
        "gain": sum(kept),
        "their gain": theirs[0],
        "kept": len(kept),
        "harmful": sum(effect < 0 for effect in kept),
        "their harmful": theirs[1],
        "confirmed": run.history.outcome == "confirmed",
        "false": any(gain <= 0 for gain in claims),
    }


def row(runs, seed, **scene):
    nights = [one(f"{seed} {run}", **scene) for run in range(runs)]
    found = {"runs": runs} | {key: fmean(night[key] for night in nights) for key in nights[0]}
    if theirs := found["their gain"]:
        found["share"] = share = found["gain"] / theirs
        found["share's error"] = (
            stdev(n["gain"] - share * n["their gain"] for n in nights) / theirs / math.sqrt(runs)
        )
    return {key: round(value, 4) for key, value in found.items()}


SCENES = {
    **{noise: {"noise": noise} for noise in NOISES},
    **{ideas: {"ideas": ideas} for ideas in ("equal gains", "small harms")},
    "4 lanes": {"lanes": 4},
    "extended once": {"nights": 2},
    "50 attempts at most": {"attempts": 50},
    "30 measurements": {"measurements": 30},
    "200 measurements": {"measurements": 200},
    **{f"nothing, {noise}": {"ideas": "nothing", "noise": noise} for noise in NOISES},
    "nothing, 4 lanes": {"ideas": "nothing", "lanes": 4},
    "nothing, 30 measurements, extended 5 times": {"ideas": "nothing", "measurements": 30, "nights": 6},
}


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="*", help="by their names; all, if none is given")
    parser.add_argument(
        "--runs", type=int, default=200, help="for each; three times that where nothing gains"
    )
    parser.add_argument("--seed", type=int, default=0, help="the rule was tuned on 1001 and up")
    parser.add_argument("--series", type=recordings, help="add scenes of real noise, as for evals.noise")
    parser.add_argument("--out", type=Path, default=RESULTS)
    options, scenes = parser.parse_args(argv or []), dict(SCENES)
    if options.series:
        real = {"source": partial(Recorded, options.series)}
        scenes |= {"real": real, "nothing, real": real | {"ideas": "nothing"}}
    results = json.loads(options.out.read_text()) if options.out.exists() else {}
    for name in options.scenes or scenes:
        runs = options.runs * (3 if name.startswith("nothing") else 1)
        results[name] = row(runs, options.seed, **scenes[name])
        print(name, results[name], flush=True)
        options.out.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main(sys.argv[1:])
