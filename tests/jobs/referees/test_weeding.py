"""A commit here is the numbers of its attempts, and a script says what each set of them scores."""

import json
import math
import random

from hillgraph.jobs.protocol import Cases, Change, Repeats, Scorecard, Target, Verdict
from hillgraph.jobs.referees.weeding import Weeding
from hillgraph.jobs.referees.weighing import Version
from hillgraph.runtime.journal import records
from hillgraph.runtime.journal.values import Remarks
from tests.jobs.referees import kit


class OverCases(Repeats):
    cases = Cases()


class Run(kit.Run):
    def __init__(self, dev, commits, held=None, *, needs=(), noise=0, referee=Repeats, **policy):
        """`needs`: pairs of a commit and an earlier one without which it conflicts."""
        super().__init__(referee, kit.NOISY if noise else [dev(set())] * 3, holdout=bool(held), **policy)
        self.scores, self.needs, self.noise = {"dev": dev, "holdout": held}, needs, noise
        self.coin, self.guard = random.Random(1), lambda commits: True
        for _ in range(commits):
            self.accept()

    def numbers(self, commit):
        return [] if commit == "base" else json.loads(commit)

    def move(self, onto, n):
        if any(later == n and earlier not in self.numbers(onto) for later, earlier in self.needs):
            return None
        return Version(commit := json.dumps([*self.numbers(onto), n]), f"tree of {commit}")

    def score(self, request):
        commits = {*self.numbers(request["revision"])}
        if request["purpose"] == "confirm" and not request["round"] and not self.guard(commits):
            return kit.REFUSED
        found = self.scores[request["split"]](commits)
        return found + self.coin.gauss(0, self.noise) if self.noise else found

    def accept(self, verdict=None):
        n, tip = len(self.history.begun) + 1, self.history.tip
        self.record(records.Targeted(iteration=n, target=Target(id="score", title="score")))
        change = Change(**self.move(tip, n)._asdict(), parent=tip, files=[], description="")
        self.record(records.Proposed(iteration=n, change=change))
        attempt = self.history.attempt(n)
        self.measure(self.referee.first(attempt), self.scores["dev"]({*self.numbers(change.commit)}))
        if self.noise:  # the search was lucky
            self.measure(self.referee.another(attempt, of_incumbent=True), 90)
        self.decide(attempt, verdict or Verdict(status="accepted"))

    def weed(self, spare=math.inf):
        self.stop()
        self.record(
            self.answer(lambda: Weeding(self.referee, self.move).step(spare - len(self.asked)), self.score)
        )
        return self.numbers(self.history.tip)

    def end(self):
        found = self.answer(lambda: self.referee.conclude(""), self.score)
        if withdrawal := Weeding(self.referee, self.move).withdrawal(found):
            self.record(withdrawal)
            return self.end()
        return found


def adding(*gains):
    return lambda commits: 100 + sum(gains[n - 1] for n in commits)


def superseded(commits):
    """The third makes the first useless."""
    return 100 + (5 if 3 in commits else 1 in commits) + (2 in commits)


def test_a_commit_that_a_later_one_made_useless_goes_and_each_new_commit_is_guarded():
    run = Run(superseded, 3)
    assert run.weed() == [2, 3]
    assert run.history.left_out == {1: "it shows no gain (106 without it, 106 with it)"}
    assert [request["revision"] for request in run.asked if not request["round"]] == ["[2]", "[2, 3]"]
    assert len(run.asked) == 5 and run.history.incumbent.value == 106
    assert run.end().outcome == "confirmed"


def test_of_two_commits_that_do_the_same_one_stays():
    assert Run(lambda commits: 100 + 2 * bool(commits - {1}) + len(commits & {1}), 3, noise=0.1).weed() == [
        1,
        2,
    ]


def test_the_holdout_refuses_a_cache_and_a_harm_but_keeps_the_gain_that_the_cache_hides():
    run = Run(lambda c: 200 + (3 in c) if 2 in c else 100 + 10 * (1 in c) + (3 in c), 3, adding(10, 0, -1))
    assert run.weed() == [1]
    assert "helps the benchmark, but not" in run.history.left_out[2] and "harms" in run.history.left_out[3]
    assert "hold-out" not in run.history.attempt(3).note, "a later mutator reads it"
    assert run.end().outcome == "confirmed"


def test_a_commit_that_breaks_the_holdout_goes():
    run = Run(adding(5, 5), 2, lambda commits: kit.CRASH if 1 in commits else adding(5, 5)(commits))
    assert run.weed() == [2] and run.history.left_out == {1: "the hold-out fails with it"}


def test_a_useless_commit_stays_if_a_later_one_needs_it():
    assert Run(superseded, 3, needs=[(2, 1)]).weed() == [1, 2, 3]
    run = Run(lambda commits: 100 + max(commits, default=0), 4)
    run.guard = lambda commits: 4 not in commits or 2 in commits
    assert run.weed() == [2, 4]
    assert run.warnings[0].startswith("Attempt 2 stays, as attempt 4 fails without it")


def test_a_harm_takes_its_dependents_along_unless_they_outweigh_it():
    run = Run(adding(5, 5, 5), 3, adding(5, -9, 5), needs=[(3, 2)])
    assert run.weed() == [1] and run.history.left_out[3] == "it builds on attempt 2"
    run = Run(adding(5, 5, 5), 3, adding(5, -1, 5), needs=[(3, 2)])
    assert run.weed() == [1, 2, 3] and "attempt 3 builds on it, though it harms" in run.warnings[0]


def test_gains_that_are_each_lost_in_the_noise_stay_together():
    run = Run(adding(*[0.8] * 6), 6, noise=1)
    assert len(run.weed()) >= 5 and run.end().outcome == "confirmed"


def test_what_only_luck_accepted_is_withdrawn_and_its_comparison_is_not_used_again():
    run = Run(adding(0, 0, 9), 2, noise=1)
    run.weed()
    assert (run.end().outcome, run.history.tip, [*run.history.left_out]) == ("no_gain", "base", [1, 2])
    run.extend().accept()
    assert run.weed() == [3] and run.end().outcome == "confirmed"


def test_an_extended_run_keeps_what_it_delivered():
    run = Run(lambda commits: 100 + max(commits, default=0), 2)
    assert run.weed() == [2]
    run.extend().accept()
    assert run.weed() == [2, 3] and [*run.history.left_out] == [1]


def test_a_tie_and_a_persons_choice_stay():
    run = Run(adding(5, 0, -1), 2)
    run.accept(Verdict(status="accepted").with_remarks(Remarks(overridden="discarded")))
    assert run.weed() == [1, 2, 3] and run.end().outcome == "confirmed"


def test_without_the_budget_to_guard_a_new_tree_only_the_last_commits_can_go():
    run = Run(superseded, 3)
    assert run.weed(spare=3) == [1, 2, 3] and len(run.asked) == 3
    assert "The budget ran out" in run.warnings[0]


def test_cases_that_chose_the_result_need_more_to_confirm_it():
    def passing(*gains):
        def score(commits):
            right = 2 + sum(gains[n - 1] for n in commits)
            return Scorecard(value=right / 20, cases={f"c{n}": n < right for n in range(20)})

        return score

    for held, kept, outcome in (((8, 0), [1, 2], "confirmed"), ((8, -1), [1], "dev_only")):
        run = Run(passing(8, 1), 2, passing(*held), referee=OverCases)
        assert (run.weed(), run.end().outcome) == (kept, outcome)
