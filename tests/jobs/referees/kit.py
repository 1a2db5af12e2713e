"""A run with no graph, git or commands: a history, and scripts of what each commit scores."""

from itertools import chain, cycle
from types import SimpleNamespace

from hillgraph.jobs.policy import Policy
from hillgraph.jobs.referees.measurements import next_of
from hillgraph.runtime.journal import records
from hillgraph.runtime.journal.history import History
from hillgraph.runtime.journal.values import Change, Scorecard, Stop, Target, Usage, Verdict
from hillgraph.runtime.stats.bounds import Bound
from hillgraph.runtime.stats.comparison import pooled, varies
from hillgraph.runtime.stats.noise_rule import baseline_scatter

CRASH = Scorecard(failure="crashed", note="it crashed")
REFUSED = Scorecard(failure="guard_failed", note="the tests fail")
NOISY = [99, 101, 100, 98.5, 101.5, 100]  # a baseline with a deviation of about 1


def card(score):
    return score if isinstance(score, Scorecard) else Scorecard(value=score)


def using(mb, value=100):
    return Scorecard(value=value, dimensions={"mb": mb})


def ceiling(*limits):
    """For `Referee.bounds`."""
    return lambda starts: [Bound("mb", -1, limit, "the bound", starts) for limit in limits]


def then(first, *repeated):
    """A script that begins with `first`."""
    return chain(first, cycle(repeated))


def _script(scores):
    """One score or a list of them repeats for ever."""
    return scores if isinstance(scores, chain) else cycle(scores if isinstance(scores, list) else [scores])


class Run:
    """It is its own job, too. Attempt `n` makes the commit `cn`."""

    base, effort, care = "base", "medium", 1.0

    def __init__(self, referee, baseline=(100,) * 3, *, noise="medium", calls=0, start=None, **policy):
        self.config, self.job, self.policy = SimpleNamespace(noise=noise), self, Policy(**policy)
        self.history = History().apply(records.Started(run="", repo="", base="base", job="", **start or {}))
        self.calls, self.warnings, self.asked, self.sizes = calls, [], [], {"dev": 1, "holdout": 1}
        self.referee = referee(self)
        for score in baseline:
            self.measure(next_of(self.history, "baseline", "base", "baseline"), score)
        cards = [each for each in map(card, baseline) if not each.failure]
        is_noisy = noise != "none" and varies(cards)
        scatter = baseline_scatter([each.value for each in cards]) if is_noisy else []
        self.record(records.Baselined(card=pooled(cards), checks=[], noisy=is_noisy, scatter=scatter))

    def tree(self, revision):
        return SimpleNamespace(sha=f"tree of {revision}")

    def units(self, measurement, outputs):
        return [None] * self.sizes[measurement.split]

    def warn(self, text):
        self.warnings.append(text)

    def record(self, record):
        self.history = self.history.apply(record)

    def measure(self, request, score):
        self.record(records.Charged())
        cost = {"seconds": 1, "usage": Usage(calls=self.calls), "volatile": []}
        scored = {"measurement": request["id"], "purpose": request["purpose"], "card": card(score)}
        self.record(records.Scored(**scored, **cost))

    def answer(self, step, score_for):
        """Make the measurements that `step` asks for, until it gives something else."""
        self.asked = []
        while isinstance(found := step(), dict):
            self.asked.append(found)
            assert len(self.asked) <= 120 and found["id"] not in self.history.cards
            self.measure(found, score_for(found))
        return found

    @property
    def order(self):
        """The last measurements: `b` for the one before, and `A` for the one after."""
        return "".join("A" if ".after." in request["id"] else "b" for request in self.asked)

    def propose(self, tree=None):
        n = len(self.history.begun) + 1
        self.record(records.Targeted(iteration=n, target=Target(id="score", title="score"), care=self.care))
        commits = {"commit": f"c{n}", "parent": self.history.tip, "tree": tree or f"tree of c{n}"}
        self.record(records.Proposed(iteration=n, change=Change(**commits, files=[], description="")))
        return self.history.attempt(n)

    def judge(self, attempt, step, after, before=100):
        scripts = {attempt.change.commit: _script(after), attempt.change.parent: _script(before)}
        return self.answer(step, lambda request: next(scripts[request["revision"]]))

    def decide(self, attempt, verdict):
        result, scatter = self.referee.result(attempt, verdict)
        n, commit = attempt.iteration, attempt.change.commit
        self.record(records.Decided(iteration=n, result=result, commit=commit, scatter=scatter))
        return self.history.attempt(n)

    def attempt(self, after, before=100, tree=None):
        attempt = self.propose(tree)
        return self.decide(attempt, self.judge(attempt, lambda: self.referee.weigh(attempt), after, before))

    def keep(self, score=110):
        """Accept a change on one measurement, whatever the referee would say."""
        attempt = self.propose()
        self.measure(self.referee.first(attempt), score)
        self.decide(attempt, Verdict(status="accepted"))
        return self

    def stop(self, reason="done"):
        self.record(records.Stopped(stop=Stop(reason=reason, detail=f"stopped by {reason}")))

    def extend(self):
        self.stop()
        self.record(records.Extended(max_iterations=99))
        return self

    def conclude(self, after, before=100, held_after=None, held_before=100):
        scores = {"dev": (before, after), "holdout": (held_before, held_after)}
        scripts = {split: [*map(_script, sides)] for split, sides in scores.items()}

        def score_for(request):
            assert request["purpose"] == "confirm" and request["revision"] in ("base", self.history.best)
            return next(scripts[request["split"]][request["revision"] != "base"])

        return self.answer(lambda: self.referee.conclude(""), score_for)
