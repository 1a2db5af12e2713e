"""hillgraph's arm: its history, its choice of parents and its noise rule, without git and processes.

Lines are merged as git merges them. tests/engine/test_tree.py checks that the whole engine makes the
same attempts. Lanes are simulated as a queue: each attempt is decided after the ones begun before it.
"""

from collections import defaultdict, deque
from functools import partial

from evals.tree.problems import parse
from hillgraph.engine.mutate import parents
from hillgraph.engine.mutate.candidates import carried
from hillgraph.jobs.protocol import Change, Comparison, History, Scorecard, Target, Verdict
from hillgraph.jobs.referees.repeats import RECENT_SAMPLES
from hillgraph.runtime.journal import records
from hillgraph.runtime.stats import noise_rule
from hillgraph.runtime.stats.comparison import pooled

TARGET = Target(id="metric", title="")


class Search:
    """A commit is its program's text."""

    def __init__(self, problem, start, proposer, scorer, strategy, cap):
        self.problem = problem
        self.proposer = proposer
        self.scorer = scorer
        self.strategy = strategy
        self.cap = cap
        self.samples = defaultdict(list)
        self.history = History().apply(records.Started(run="", repo="", base=start, job="metric"))
        cards = [self.measure(start) for _ in range(noise_rule.BASELINE_ROUNDS if scorer.noisy else 1)]
        scatter = noise_rule.baseline_scatter([card.value for card in cards]) if scorer.noisy else []
        self.record(records.Baselined(card=pooled(cards), checks=[], noisy=scorer.noisy, scatter=scatter))

    def record(self, record):
        self.history = self.history.apply(record)

    def measure(self, text):
        self.samples[text].append(Scorecard(value=self.scorer(text)))
        return self.samples[text][-1]

    def merged(self, onto, change):
        """With the change's own lines where they conflict, and whether any do."""
        ours, before, theirs = parse(onto), parse(change.parent), parse(change.commit)
        moved = {name: value for name, value in theirs.items() if value != before[name]}
        return self.problem.render(ours | moved), any(ours[n] not in (before[n], moved[n]) for n in moved)

    def begin(self):
        n, tip = len(self.history.begun) + 1, self.history.tip
        move, sources = parents.choose(self.history, TARGET, self.strategy, self.cap)
        self.record(records.Targeted(iteration=n, target=TARGET, base=tip, move=move, parents=sources))
        text = tip
        for parent in carried(self.history, self.history.attempt(n)):
            text = self.merged(text, parent.change)[0]
        self.record(records.Proposed(iteration=n, change=self.change(tip, self.proposer(text))))
        return n

    def change(self, parent, text):
        return Change.model_construct(commit=text, parent=parent, tree=text, files=[], description="")

    def pairs(self, before, after, is_final=False):
        """The comparison after each further pair."""
        history, befores, afters = self.history, [], []
        recent = [] if is_final or not history.noisy else self.samples[before][-RECENT_SAMPLES:]
        judged = partial(
            Comparison, noisy=history.noisy, scatter=history.scatter, is_final=is_final, recent=recent
        )
        while True:
            afters.append(self.measure(after))
            if recent and len(afters) % 2 == 0:  # the candidate is a sample ahead, which can only lose it
                ahead = judged(befores[:], afters[:-1], unpaired=afters[-1:])
                if ahead.beats() is False:
                    yield ahead
            befores.append(
                self.measure(before) if history.noisy or is_final else history.at(before).incumbent
            )
            yield judged(befores[:], afters[:])

    def decide(self, n):
        change, tip = self.history.attempt(n).change, self.history.tip
        text, conflicts = self.merged(tip, change)
        if change.parent != tip and not conflicts:
            self.record(records.Merged(iteration=n, change=(change := self.change(tip, text))))
        found = next(each for each in self.pairs(change.parent, change.commit) if each.beats() is not None)
        status = "discarded" if not found.beats() else "accepted" if change.parent == tip else "conflicted"
        result = records.Result(
            verdict=Verdict(status=status), before=found.before, after=found.after, gain=found.gain()
        )
        scatter = found.added_scatter
        self.record(records.Decided(iteration=n, result=result, commit=change.commit, scatter=scatter))

    def run(self, lanes=1):
        """The best program after each attempt."""
        queue = deque()
        for _ in range(self.cap):
            while len(queue) < lanes and len(self.history.begun) < self.cap:
                queue.append(self.begin())
            self.decide(queue.popleft())
            yield self.history.best

    def is_confirmed(self):
        history = self.history
        finals = self.pairs(history.base, history.best, is_final=True)
        return bool(history.accepted) and next(c for c in finals if len(c.afters) >= c.final_pairs).is_sure
