import pytest

from hillgraph.jobs.referees.pass_or_fail import PassOrFail
from hillgraph.jobs.referees.referee import Cases
from hillgraph.jobs.referees.repeats import Repeats
from hillgraph.runtime.journal import records
from hillgraph.runtime.journal.values import Scorecard, Verdict
from tests.jobs.referees.kit import CRASH, REFUSED, Run, card, ceiling, then, using


def test_a_baseline_fails_preflight_if_its_last_measurement_did():
    check = Run(Repeats).referee.check_baseline
    assert [(c.passed, c.detail) for c in check([card(1), card(1), CRASH])] == [(False, "it crashed")]
    assert [(c.passed, c.detail) for c in check([card(1)])] == [(True, "measured")]


def test_the_splits_of_the_final_check():
    def splits(cases, holdout):
        referee = Run(Repeats, holdout=holdout).referee
        referee.cases = cases
        return referee.splits

    assert splits(None, False) == splits(Cases(sampled=5), False) == ["dev"]
    assert splits(None, True) == splits(Cases(), True) == ["dev", "holdout"]
    assert splits(Cases(sampled=5), True) == ["holdout"]
    assert Cases() == Cases(scale=1, sampled=0, tolerance=0)


def test_a_resumed_attempt_asks_for_its_first_measurement_again_and_a_merged_one_afresh():
    run = Run(Repeats)
    attempt = run.propose()
    run.measure(first := run.referee.first(attempt), 110)
    assert run.referee.first(attempt) == first
    assert [first[key] for key in ("id", "revision", "purpose", "round")] == [
        "1.after.0",
        "c1",
        "candidate",
        0,
    ]
    run.record(records.Merged(iteration=1, change=attempt.change))
    assert run.referee.weigh(run.history.attempt(1))["id"] == "1-1.after.0"


def test_a_candidate_is_compared_with_its_own_parent_though_the_tip_has_moved():
    run = Run(Repeats)
    attempt = run.propose()
    run.keep(120)
    assert run.referee.history_for(attempt).incumbent.value == 100
    assert run.referee.history_for(attempt.model_copy(update={"change": None})).incumbent.value == 100


def test_a_candidate_has_a_score_if_it_was_measured_and_gave_any_number_that_is_needed():
    def has_score(referee, *scores):
        run = Run(referee)
        attempt = run.propose()
        for score in scores:
            run.measure(run.referee.another(attempt), score)
        return run.referee.has_score(attempt)

    assert has_score(Repeats, 5) and has_score(PassOrFail, Scorecard())
    assert not (has_score(Repeats) or has_score(Repeats, 5, REFUSED) or has_score(Repeats, CRASH))


NOISY_MB = [using(99), using(100), using(101)]


def breached(
    first, more=None, before=None, *, limit=lambda start: start + 10, starts=NOISY_MB, is_winner=True
):
    run = Run(Repeats, starts)
    run.referee.bounds = ceiling(limit)
    attempt = run.propose()
    for score in first:
        run.measure(run.referee.another(attempt), score)
    return run.judge(attempt, lambda: run.referee.breached(attempt, is_winner=is_winner), more, before), run


def test_an_exact_bound_needs_no_further_measurement():
    for is_winner in (True, False):
        verdict, run = breached([using(111)], starts=[using(100)], is_winner=is_winner)
        assert (verdict.status, run.order) == ("guard_failed", "")
        assert breached([using(109)], starts=[using(100)], is_winner=is_winner)[0] is None


def test_a_winner_is_measured_until_a_noisy_bound_is_clear():
    verdict, run = breached([using(100)], using(100), using(100))
    assert (verdict, run.order) == (None, "bAb")
    assert [request["round"] for request in run.asked] == [0, 1, 1]
    verdict, run = breached([using(120)], using(120), limit=lambda _: 110)
    assert (verdict.status, run.order) == ("guard_failed", "A")


def test_a_loser_is_blamed_only_for_a_bound_that_it_surely_breaks():
    assert breached([using(120)], is_winner=False)[0] is None
    assert breached([using(120)] * 2, is_winner=False)[0].status == "guard_failed"
    near = [using(110.5), using(109.5)] * 8
    assert breached(near, limit=lambda _: 110, is_winner=False)[0] is None
    assert "too near" in breached(near, limit=lambda _: 110)[0].note


def test_a_crash_while_a_bound_is_measured_counts_against_the_candidate_alone():
    assert breached([using(100)], CRASH, using(100))[0] == Verdict(status="crashed", note="it crashed")
    assert breached([using(100)], using(100), then([using(100)], CRASH))[0] is None
    verdict, _ = breached([using(100)], then([using(108), using(104)], CRASH), limit=lambda _: 104)
    assert verdict == Verdict(status="crashed", note="it failed 4 of 6 runs: it crashed")


def test_the_candidate_is_on_trial_and_the_incumbent_is_trusted():
    run = Run(Repeats)
    assert [side.usual_rate for side in run.referee.sides(run.propose())] == [None, 0]


def test_a_job_may_rule_out_a_candidate_that_was_measured():
    def verdict(*scores):
        run = Run(Repeats)
        run.referee.breach = lambda cards, baseline: "it fails a hard check"
        attempt = run.propose()
        for score in scores:
            run.measure(run.referee.another(attempt), score)
        return run.referee.breached(attempt, is_winner=True)

    assert verdict(110) == Verdict(status="guard_failed", note="it fails a hard check")
    assert verdict(110, REFUSED) is None


@pytest.mark.parametrize(("care", "is_broken"), [(0.4, True), (0.5, False)])
def test_in_haste_one_crash_ends_a_candidate(care, is_broken):
    run = Run(Repeats)
    run.care = care
    attempt = run.propose()
    run.measure(run.referee.first(attempt), CRASH)
    assert run.referee.sides(attempt)[1].is_broken == is_broken


def test_a_change_may_be_a_tie_if_ties_are_kept_or_it_gained_nothing():
    def may_tie(score, **policy):
        run = Run(Repeats, **policy).keep(score)
        return run.referee.may_tie(run.history.attempt(1))

    assert (may_tie(110), may_tie(100), may_tie(110, ties="keep")) == (False, True, True)
