import math
from dataclasses import replace

import pytest

from hillgraph.jobs.referees.referee import UNCLEAR
from hillgraph.jobs.referees.repeats import Repeats
from hillgraph.runtime.journal import records
from hillgraph.runtime.journal.values import Verdict
from hillgraph.runtime.stats.noise_rule import baseline_scatter
from tests.jobs.referees.kit import CRASH, NOISY, REFUSED, Run, then
from tests.runtime.stats.kit import either_side


@pytest.mark.parametrize(
    ("policy", "lost", "kept"),
    [
        ({}, 100, 100.5),
        ({"direction": "lower"}, 100, 99.5),
        ({"min_delta": 2}, 101.9, 102),
        ({"min_share": 0.05}, 104.9, 105),
        ({"ties": "keep"}, 99.9, 100),
    ],
)
def test_an_exact_score_takes_one_measurement(policy, lost, kept):
    run = Run(Repeats, **policy)
    assert run.attempt(lost).verdict == Verdict(status="discarded", note=f"no gain: 100 -> {lost}")
    assert run.attempt(kept).verdict == Verdict(status="accepted", note=f"100 -> {kept}")
    assert (run.order, run.history.best, len(run.history.scatter)) == ("A", "c2", 1)
    assert run.referee.compares


def test_a_share_of_a_score_of_zero_is_no_margin():
    assert Run(Repeats, [0], min_share=0.5).attempt(0.1).status == "accepted"


@pytest.mark.parametrize("baseline", [[100], NOISY])
def test_a_refusal_is_final_and_a_crash_takes_three(baseline):
    run = Run(Repeats, baseline)
    assert (run.attempt(REFUSED).status, run.order) == ("guard_failed", "A")
    assert (run.attempt(CRASH).status, run.order) == ("crashed", "AAA")


def test_a_noisy_winner_takes_two_fresh_pairs_and_a_loser_three_samples():
    run = Run(Repeats, NOISY)
    assert (run.attempt(95).status, run.order) == ("discarded", "AbA")
    assert (run.attempt([110, 111]).status, run.order) == ("accepted", "AbAb")
    assert [*run.history.scatter[1:]] == [
        *map(baseline_scatter, ([100, 100], [95, 95], [100] * 3, [110, 111]))
    ]
    assert run.history.attempt(2).gain.mean == 10.5


def test_a_refusal_after_a_score_is_final_too():
    run = Run(Repeats, NOISY)
    assert (run.attempt([110, REFUSED]).status, run.order) == ("guard_failed", "AbA")
    assert len(run.history.scatter) == 1


def test_a_candidate_that_stays_unclear_alternates_its_order_up_to_the_cap():
    run = Run(Repeats, NOISY)
    run.referee.decide = lambda *_: None
    assert run.attempt(101).verdict == UNCLEAR
    assert run.order == "Ab" + "AbbA" * 7 + "Ab"


def test_the_incumbents_crashes_never_cost_the_candidate():
    run = Run(Repeats, NOISY)
    assert (run.attempt(110, CRASH).status, run.order) == ("accepted", "AbbbAA")
    run = Run(Repeats, NOISY)
    run.referee.decide = lambda *_: None
    run.attempt(110, CRASH)
    assert run.order == "Abbb" + "A" * 15


def test_a_winner_that_crashed_once_is_run_beside_the_incumbent_until_it_is_cleared():
    run = Run(Repeats)
    assert run.attempt(then([CRASH], 110)).status == "accepted"
    assert run.order.count("A") == 6 and 4 <= run.order.count("b") <= 6
    assert (run.attempt(then([CRASH], 90)).status, run.order) == ("discarded", "AA")


def test_a_winner_that_crashes_every_other_run_is_refused():
    run = Run(Repeats)
    assert run.attempt([CRASH, 110]).status == "crashed"


def test_the_order_of_those_runs_has_no_rhythm_that_a_periodic_fault_could_match():
    run, orders = Run(Repeats), set()
    for score in (110, 120, 130):
        run.attempt(then([CRASH], score), score - 10)
        orders.add(run.order)
    assert len(orders) == 3
    leads = {order[:n].count("A") - order[:n].count("b") for order in orders for n in range(4, len(order))}
    assert leads == {-1, 0, 1}


def hasty(care=0.0):
    run = Run(Repeats, NOISY)
    run.care = care
    return run


def test_with_no_care_one_run_decides_and_a_crash_is_not_run_again():
    run = hasty()
    for score, status in ((95, "discarded"), (CRASH, "crashed"), (103, "accepted"), (102, "discarded")):
        assert (run.attempt(score).status, run.order) == (status, "A")
    assert (run.history.attempt(4).before.value, len(run.history.scatter)) == (103, 1)
    assert recent(hasty()) == NOISY[:-1], "the last one stands in, and is not counted twice"


def test_with_a_little_care_a_winner_runs_twice_and_a_close_one_beside_the_incumbent():
    run = hasty(0.2)
    assert (run.attempt(95).status, run.order) == ("discarded", "A")
    assert (run.attempt(110).status, run.order) == ("accepted", "AA")
    run.attempt(110.4, 110)
    assert run.order.startswith("AAb")
    careful = hasty(0.5)
    assert (careful.attempt(95).status, careful.order) == ("discarded", "AbA")


@pytest.mark.parametrize(("care", "stale"), [(0, 20), (0.375, 5)])
def test_the_incumbent_is_run_again_once_its_last_sample_is_old(care, stale):
    run = hasty(care)
    orders = [run.attempt(90) and run.order for _ in range(stale + 2)]
    assert orders == ["A"] * stale + ["Ab", "A"]


def test_a_machine_that_has_slowed_is_noticed_in_haste():
    run = hasty()
    for _ in range(20):
        run.attempt(80)
    assert [run.attempt(80, 90) and run.order for _ in range(6)] == ["Ab"] * 5 + ["A"]
    assert run.attempt(92).status == "accepted"


def test_a_sample_that_is_far_from_the_incumbents_others_is_not_borrowed():
    def order(deviations):
        run = hasty(0.5)
        run.attempt(50, 100 + deviations * 2)
        run.history, run.care = replace(run.history, scatter=[[-2, 2]]), 0
        return run.attempt(50) and run.order

    assert (
        either_side(3 / math.sqrt(0.973337), order) == either_side(3.0408, lambda x: order(-x)) == ("A", "Ab")
    )


def recent(run):
    return [card.value for card in run.referee.comparison(run.propose()).recent]


def test_the_incumbents_recent_samples_are_its_own():
    run = Run(Repeats, NOISY)
    run.attempt(90, 100.5)
    assert recent(run) == [*NOISY, 100.5]
    run.attempt([110, 111], 100)
    run.attempt(90, 110.5)
    assert recent(run) == [110, 111, 110.5]
    assert recent(Run(Repeats)) == []


def test_samples_of_an_earlier_incumbent_are_not_borrowed():
    run = Run(Repeats, NOISY)
    late = run.propose()
    run.keep(110)
    run.decide(late, run.judge(late, lambda: run.referee.weigh(late), 90, 100))
    run.record(records.Targeted(iteration=3, target=late.target))
    nothing = records.Result(verdict=Verdict(status="no_change"))
    run.record(records.Decided(iteration=3, result=nothing, commit=None, scatter=[]))
    assert recent(run) == [110]


def test_older_samples_are_not_looked_up_once_there_are_eight():
    run = Run(Repeats, NOISY)
    for n in range(9):
        run.attempt(90, 100 + n / 10)
    assert recent(run) == [100 + n / 10 for n in range(1, 9)]


def repeated(run, tree):
    verdict = run.referee.repeated(run.propose(tree).change)
    assert verdict is None or verdict.status == "discarded"
    return verdict and verdict.note.partition(",")[0]


def test_a_tree_is_not_measured_twice():
    run = Run(Repeats).keep()
    run.attempt(90, tree="loser")
    assert repeated(run, "loser") == "the same tree as attempt 2"
    assert repeated(run, "tree of base") == "it only undoes earlier changes"
    assert repeated(run, "new") is None


def test_a_tree_that_lost_narrowly_is_measured_once_more():
    run = Run(Repeats, NOISY)
    run.attempt(95, tree="far")
    run.attempt(96.5, tree="near")
    run.attempt(99, tree="other")
    assert 0 < run.history.attempt(2).gain.high < 1
    assert (repeated(run, "far"), repeated(run, "near")) == ("the same tree as attempt 1", None)
    again = run.attempt(99, tree="near")
    assert repeated(run, "near") == f"the same tree as attempt {again.iteration}"


def test_an_exact_loser_and_a_noisy_winner_get_no_second_chance():
    run = Run(Repeats, min_delta=5)
    run.attempt(101, tree="small")
    assert repeated(run, "small")
    run = Run(Repeats, NOISY)
    run.attempt(110, tree="winner")
    assert repeated(run, "winner")


def test_an_attempt_that_was_never_measured_has_no_figures():
    run = Run(Repeats)
    assert run.decide(run.propose(), Verdict(status="rejected")).after is None
    assert run.referee.unchanged("") == Verdict(status="no_change", note="the mutator changed nothing")
    assert run.referee.unchanged("all is well").note.endswith(": all is well")


@pytest.mark.parametrize(("baseline", "words"), [([1, CRASH], "taken to be none"), ([1, 1], "none seen")])
def test_preflight_says_whether_a_repeat_showed_the_score_to_be_exact(baseline, words):
    [check] = Run(Repeats, baseline).referee.exactness()
    assert check.passed and check.detail.startswith(words)
