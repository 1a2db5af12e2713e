"""The outcomes, as the manual defines them."""

from dataclasses import replace

import pytest

from hillgraph.jobs.referees.final_comparison import FinalComparison
from hillgraph.jobs.referees.measurements import next_of
from hillgraph.jobs.referees.referee import Cases
from hillgraph.jobs.referees.repeats import Repeats
from hillgraph.runtime.journal.records import Allotted
from hillgraph.runtime.journal.values import Gain, Scorecard
from tests.jobs.referees.kit import CRASH, NOISY, REFUSED, Run, ceiling, then, using
from tests.runtime.stats.kit import around


def kept(baseline=(100,) * 3, score=110, **options):
    return Run(Repeats, baseline, **options).keep(score)


def noisy(**options):
    """It calls models, so that no time goes on watching for stalls."""
    return kept(NOISY, calls=1, **options)


def test_with_nothing_accepted_nothing_is_measured():
    run = Run(Repeats)
    assert (run.conclude(110).outcome, run.asked) == ("no_gain", [])


def test_an_exact_gain_is_confirmed_by_three_alternating_pairs():
    run = kept()
    end = run.conclude(110)
    assert (end.outcome, end.first.value, end.final.value, end.holdout) == ("confirmed", 100, 110, None)
    assert (run.order, end.fresh.mean, run.warnings) == ("bAAbbA", 10, [])
    assert kept(score=99.5, direction="lower").conclude(99.5).outcome == "confirmed"


@pytest.mark.parametrize("fresh", [100, 90])
def test_a_gain_that_vanishes_is_no_gain(fresh):
    end = kept(noise="none").conclude(fresh)
    assert end.outcome == "no_gain" and "no better" in end.conclusion


def test_changes_that_were_kept_as_ties_are_no_gain():
    assert "kept as ties" in kept(score=100).conclude(100).conclusion
    assert "kept as ties" in kept(NOISY, 100).conclude(around(100, 5)).conclusion
    assert "no better" in kept(score=100).conclude(99.5).conclusion
    assert kept(score=100).conclude(100.5).outcome == "confirmed"
    assert "kept as ties" not in kept(score=100).keep(110).conclude(100).conclusion


def test_noise_none_trusts_one_pair_unless_the_score_is_seen_to_vary():
    for fresh, before, pairs in [(110, 100, 1), (111, 100, 10), (110, 101, 10)]:
        run = kept(noise="none")
        assert (run.conclude(fresh, before).outcome, len(run.asked)) == ("confirmed", 2 * pairs)


@pytest.mark.parametrize(
    ("after", "before"), [([100.1, 100.1, 130, 100.1], 100), (100.1, [100, 100, 70, 100])]
)
def test_noise_that_preflight_missed_is_caught(after, before):
    end = kept(calls=1).conclude(after, before)
    assert end.outcome == "inconclusive" and "cannot be told from noise" in end.conclusion


def test_an_interval_that_ends_at_zero_shows_no_gain():
    gain = Gain(before=100, after=105, mean=5, low=0, high=10, pairs=5)
    assert FinalComparison(kept().referee)._judged(gain, gain, True)[0] == "inconclusive"


def test_where_nothing_watches_for_stalls_one_counts_against_the_result():
    run = noisy()
    assert run.conclude(then([110, 110, 110, 110, 95], *around(110, 5))).fresh.mean == 8.5
    assert len(run.asked) == 20 and not run.warnings


@pytest.mark.parametrize(
    ("gain", "outcome", "pairs"), [(9, "confirmed", 5), (2.5, "confirmed", 10), (-9, "no_gain", 5)]
)
def test_a_noisy_comparison_stops_at_the_first_look_that_proves_anything(gain, outcome, pairs):
    run = noisy()
    assert (run.conclude(around(100 + gain, 5)).outcome, len(run.asked)) == (outcome, 2 * pairs)


# Over 20 pairs of `around`, Student's t puts 95% at a gain of 0.68, 99.8% at 1.06, and 99.9% at 1.16.
QUIET = [99.99, 100, 100.01]


@pytest.mark.parametrize(
    ("gain", "words"),
    [(0.6, "cannot be told from noise"), (0.75, "short of the 99% "), (1.05, "short of the 99% ")],
)
def test_a_gain_that_is_less_than_99_percent_sure_is_not_confirmed(gain, words):
    run = kept(QUIET, calls=1)
    end = run.conclude(around(100 + gain, 5))
    assert (end.outcome, len(run.asked)) == ("inconclusive", 40) and words in end.conclusion
    assert (end.fresh.mean, end.first.value) == (pytest.approx(gain), 100)


def test_a_holdout_cannot_make_up_for_it():
    run = kept(QUIET, calls=1, holdout=True)
    assert run.conclude(around(101, 5), held_after=150).outcome == "inconclusive"
    assert {request["split"] for request in run.asked} == {"dev"}


def test_an_extended_run_is_compared_afresh_and_needs_more():
    run = kept(QUIET, calls=1)
    assert run.conclude(around(101.1, 5)).outcome == "confirmed"
    assert run.extend().conclude(0).outcome == "confirmed" and run.asked == [], "the same commit"
    assert "short of the 99.5% " in run.keep().conclude(around(101.1, 5)).conclusion


def test_an_end_with_nothing_accepted_was_no_comparison():
    run = Run(Repeats).extend().keep()
    run.conclude(110)
    assert run.asked[0]["id"] == "confirm.dev.before.0"


@pytest.mark.parametrize(
    ("held", "outcome", "words"),
    [
        (100.5, "confirmed", "and on the hold-out"),
        (100, "dev_only", "did not carry over"),
        (90, "dev_only", "did not carry over"),
        (around(100.2, 5), "dev_only", "too small to be sure of"),
        (CRASH, "dev_only", "the hold-out gave no score: it crashed"),
    ],
)
def test_the_holdout_must_agree(held, outcome, words):
    end = kept(holdout=True).conclude(110, held_after=held)
    assert (end.outcome, end.fresh.mean) == (outcome, 10) and words in end.conclusion


def test_a_holdout_alone_confirms_nothing():
    assert kept(holdout=True, noise="none").conclude(100, held_after=150).outcome == "no_gain"
    assert kept(holdout=True, noise="none").conclude(100, held_after=CRASH).outcome == "inconclusive"
    assert kept(holdout=True, score=100.5).conclude(100.5, held_after=CRASH).outcome == "dev_only"


def test_a_holdout_has_its_own_noise_and_is_not_watched_for_stalls():
    run = noisy(holdout=True)
    end = run.conclude(around(110, 5), held_after=100.01)
    assert (end.outcome, end.final.value, end.holdout.pairs) == ("confirmed", 110, 3)
    run = kept(holdout=True)
    end = run.conclude(110, held_after=around(110, 5))
    assert (end.outcome, len(run.asked)) == ("confirmed", 6 + 20)


def test_a_metrics_holdout_takes_two_pairs_at_least_and_more_if_it_has_varied():
    assert kept(holdout=True, noise="none").conclude(110, held_after=110).holdout.pairs == 2
    run = kept(holdout=True)
    run.measure(next_of(run.history, "holdout", "base", "baseline", "holdout"), 101)
    assert run.conclude(110, held_after=110).holdout.pairs == 10


def right(wins, of=12, each=1, **more):
    cases = {str(n): each * (n < wins) for n in range(of)}
    return Scorecard(value=each * wins / of, cases=cases, **more)


def corpus(cases=None, baseline=None, score=None, holdout=True, **options):
    run = kept(baseline or [right(0)], score or right(12), holdout=holdout, **options)
    run.referee.cases = cases or Cases()
    return run


@pytest.mark.parametrize(("wins", "outcome"), [(0, "dev_only"), (6, "dev_only"), (7, "confirmed")])
def test_a_holdout_of_cases_agrees_if_seven_go_from_wrong_to_right(wins, outcome):
    run = corpus()
    end = run.conclude(right(12), right(0), right(wins), right(0))
    assert (end.outcome, len(run.asked), end.fresh.pairs, end.holdout.pairs) == (outcome, 4, 1, 12)


def test_a_gain_on_cases_is_judged_against_their_scale():
    assert corpus(Cases(scale=5)).conclude(right(12), right(0), right(12), right(0)).outcome == "dev_only"


def test_the_cases_of_a_job_that_names_no_scale_score_up_to_1():
    ends = [kept(holdout=True).conclude(110, 100, right(7, each=each), right(0)) for each in (1, 0.5)]
    assert [end.outcome for end in ends] == ["confirmed", "dev_only"]


def test_tuning_cases_alone_confirm_nothing():
    assert corpus(holdout=False).conclude(right(12), right(0)).outcome == "dev_only"
    assert corpus(Cases(sampled=5), holdout=False).conclude(right(12), right(0)).outcome == "dev_only"


@pytest.mark.parametrize(("wins", "outcome"), [(6, "inconclusive"), (7, "confirmed")])
def test_under_a_tight_budget_the_holdout_decides_alone(wins, outcome):
    run = corpus(Cases(sampled=5))
    end = run.conclude(None, None, right(wins), right(0))
    assert (end.outcome, len(run.asked), end.fresh) == (outcome, 2, end.holdout)


def test_sampled_cases_get_one_pair_however_noisy():
    run = corpus(Cases(sampled=5), [right(0), right(1)], holdout=False)
    assert run.conclude(right(12), right(0)).fresh.pairs == 12 and len(run.asked) == 2


def cheap(wins, of=12):
    return right(wins, of, note="cheap")


def saving(tolerance, **options):
    run = corpus(Cases(tolerance=tolerance), **options)
    run.referee.saving = lambda before, after: "fewer tokens" if after.note == "cheap" else ""
    return run


def test_a_cheaper_result_is_confirmed_if_the_holdout_rules_out_a_loss():
    loss = 1 - 0.025 ** (1 / 12)  # what twelve ties leave open
    ends = [saving(t, score=right(0)).conclude(cheap(0), right(0), cheap(0), right(0)) for t in (0.26, 0.27)]
    assert [end.outcome for end in ends] == ["inconclusive", "confirmed"]
    assert f"a loss of {loss:.2g} on the hold-out cannot" in ends[0].conclusion


@pytest.mark.parametrize(("tolerance", "outcome"), [(0.34, "inconclusive"), (0.35, "confirmed")])
def test_an_extended_run_must_rule_out_a_loss_more_surely(tolerance, outcome):
    run = saving(tolerance, score=right(0)).extend().keep(right(0)).extend().keep(right(0))
    assert run.conclude(cheap(0), right(0), cheap(0), right(0)).outcome == outcome  # 1 - 0.00625 ** (1 / 12)


def test_a_saving_without_a_holdout_is_dev_only():
    end = saving(0.1, score=right(0), holdout=False).conclude(cheap(0), right(0))
    assert end.outcome == "dev_only" and "on the cases that it was tuned on is ruled out" in end.conclusion
    assert saving(0, score=right(0), holdout=False).conclude(cheap(0), right(0)).outcome == "inconclusive"


def test_a_saving_takes_nothing_from_a_gain():
    assert "The gain held" in saving(0.1).conclude(cheap(12), right(0), cheap(12), right(0)).conclusion
    assert saving(0.1).conclude(cheap(12), right(0), cheap(0), right(0)).outcome == "dev_only"
    assert saving(0.3).conclude(cheap(12), right(0), cheap(0), right(0)).outcome == "confirmed"


@pytest.mark.parametrize(
    ("held", "outcome", "words"),
    [(cheap(12), "confirmed", "fewer tokens"), (right(12), "inconclusive", "99%")],
)
def test_only_a_saving_that_the_holdout_shares_can_stand_in_for_a_sure_gain(held, outcome, words):
    likely = [Scorecard(value=value, note="cheap") for value in around(101, 5)]
    end = saving(0.1, baseline=QUIET, calls=1).conclude(likely, 100, held, right(0))
    assert end.outcome == outcome and words in end.conclusion


@pytest.mark.parametrize(
    ("after", "before", "words"),
    [
        (CRASH, 100, "could not be made: it crashed"),
        (110, CRASH, "could not be made: it crashed"),
        (110, [100, REFUSED], "could not be made: the tests fail"),
        (REFUSED, 100, "On fresh runs, the tests fail"),
        (110, [100, Scorecard(value=100, failure="tampered", note="a seal")], "could not be made: a seal"),
        ([110, Scorecard(value=110, failure="tampered", note="a seal")], 100, "could not be made: a seal"),
        ([CRASH, 110], 100, "could not be made: it failed"),
        (Scorecard(), 100, "could not be made"),
    ],
)
def test_a_failure_confirms_nothing(after, before, words):
    end = kept().conclude(after, before)
    assert end.outcome == "inconclusive" and words in end.conclusion


def test_one_crash_is_drawn_again_with_a_warning():
    for after, before, runs in [(then([CRASH], 110), 100, 6), (110, then([CRASH], 100), 3)]:
        run = kept()
        assert (run.conclude(after, before).outcome, run.order.count("A")) == ("confirmed", runs)
        assert run.warnings == ["A measurement failed during the final comparison, and was drawn again."]


def test_a_budget_that_runs_out_leaves_only_what_was_measured():
    assert kept().referee.conclude("no time").outcome == "inconclusive"
    run = kept(holdout=True, noise="none")
    for score in (100, 110):
        run.measure(run.referee.conclude(""), score)
    assert run.referee.conclude("no time").outcome == "dev_only"


def test_a_noisy_gain_is_watched_for_stalls():
    run = kept(NOISY)
    end = run.conclude(then([-90], *around(110, 5)))
    assert end.outcome == "confirmed" and run.order.count("A") > 32
    assert run.warnings == ["The final comparison leaves out 1 pair that a stall hit."]
    end = kept(NOISY).conclude(then(around(110, 5), -90))
    assert end.outcome == "inconclusive" and "stalled in 5 of 10 runs" in end.conclusion


def bounded(starts, limit=110, **options):
    run = kept([*map(using, starts)], using(100, 110), **options)
    run.referee.bounds = ceiling(lambda _: limit)
    return run


def test_a_bound_must_hold_on_fresh_runs():
    assert bounded([100]).conclude(using(110, 110), using(100)).outcome == "confirmed"
    end = bounded([100]).conclude(using(111, 110), using(100))
    assert (end.outcome, end.fresh.mean) == (
        "inconclusive",
        10,
    ) and "On fresh runs, mb is 111" in end.conclusion


def test_a_noisy_bound_takes_pairs_of_its_own():
    run = bounded([99, 101])
    assert (run.conclude(using(100, 110), using(100)).outcome, len(run.asked)) == ("confirmed", 10)


def test_a_breach_on_the_holdout_counts_only_for_cases():
    def breach(cards, baseline):
        return cards[0].note

    run = corpus()
    run.referee.breach = breach
    end = run.conclude(right(12), right(0), right(12, note="a hard check fails"), right(0))
    assert (end.outcome, end.conclusion, end.fresh.pairs) == (
        "inconclusive",
        "On the hold-out, a hard check fails",
        1,
    )
    run = kept(holdout=True)
    run.referee.breach = breach
    assert run.conclude(110, held_after=Scorecard(value=110, note="other inputs")).outcome == "confirmed"


def rival(baseline=(100,), tolerance=(0, 0), **options):
    return Run(Repeats, baseline, start={"rival": "rival", "tolerance": tolerance}, **options)


def is_regression(run, *scores, **more):
    run.record(run.conclude(*scores, **more))
    return FinalComparison(run.referee).is_regression()


@pytest.mark.parametrize(
    ("tolerance", "allowed"), [((0, 0), 0), ((2, 0), 2), ((0, 0.25), 25), ((2, 0.25), 27)]
)
def test_compare_allows_a_loss_up_to_the_tolerance(tolerance, allowed):
    for loss, expected in ((allowed, False), (allowed + 0.5, True)):
        assert is_regression(rival(tolerance=tolerance, noise="none"), 100 - loss) is expected
        held = rival(tolerance=tolerance, noise="none", holdout=True)
        assert is_regression(held, 100, held_after=100 - loss) is expected
    assert is_regression(rival(tolerance=tolerance, holdout=True), 50, held_after=100)


def test_a_share_of_zero_allows_no_loss():
    assert is_regression(rival([0], (0, 0.5)), -0.1, 0)


def test_compare_blames_the_rival_only_for_its_own_failures():
    assert is_regression(rival(), CRASH) is True and is_regression(rival(), 100, CRASH) is None
    assert FinalComparison(rival().referee).is_regression() is None
    assert "no better" in rival().conclude(100).conclusion
    run = rival()
    run.referee.breach = lambda *_: "a hard check fails"
    assert is_regression(run, 100) is True


def test_a_broken_bound_is_a_regression():
    for mb, expected in ((110, False), (111, True)):
        run = rival([using(100)])
        run.referee.bounds = ceiling(lambda _: 110, lambda _: 999)
        assert is_regression(run, using(mb), using(100)) is expected


@pytest.mark.parametrize(("losses", "tolerance", "expected"), [(6, 0, False), (7, 0, True), (7, 0.1, False)])
def test_on_sampled_cases_a_regression_must_pass_the_sign_test(losses, tolerance, expected):
    run = rival([right(12)], (tolerance, 0))
    run.referee.cases = Cases(sampled=5)
    assert is_regression(run, right(12 - losses), right(12)) is expected


@pytest.mark.parametrize(
    ("options", "is_noisy", "size"),
    [
        ({}, False, 6),
        ({"noise": "none"}, False, 2),
        ({"noise": "none", "holdout": True}, False, 2 + 4),
        ({"holdout": True}, False, 6 + 6),
        ({}, True, 10 + 32),
        ({"calls": 1}, True, 20),
    ],
)
def test_the_forecast_of_the_final_check(options, is_noisy, size):
    assert kept(**options).referee.final_measurements(is_noisy) == size


@pytest.mark.parametrize(
    ("cases", "holdout", "dev", "size"),
    [
        (Cases(), True, 20, 2 + 2 * 30 / 20),
        (Cases(), True, 0, 2 + 2 * 30),
        (Cases(), False, 20, 2),
        (Cases(sampled=12), True, 20, 2 * 30 / 12),
    ],
)
def test_the_forecast_counts_cases(cases, holdout, dev, size):
    run = corpus(cases, [CRASH, right(0), right(0, of=6)], holdout=holdout)
    run.sizes = {"dev": dev, "holdout": 30}
    assert run.referee.final_measurements(False) == size
    assert corpus(holdout=False).referee.final_measurements(True) == 20, "cases are not watched for stalls"


def allotted(run, measurements):
    run.record(Allotted(limit=run.history.measured + measurements))
    return run


@pytest.mark.parametrize(("room", "order"), [(6, "bAAbbA"), (7, "bAAbbAA"), (12, "bAAbbAAbbAAA")])
def test_a_short_budget_is_used_up_and_the_conclusion_says_what_it_left_out(room, order):
    run = allotted(kept(NOISY), room)
    end = run.conclude(around(130, 5))
    assert (end.outcome, run.order) == ("confirmed", order)
    assert f"allowed {order.count('A')} runs of the result, too few to rule out" in end.conclusion
    assert "too few" not in allotted(kept(NOISY), 37).conclude(around(130, 5)).conclusion


def test_a_short_budget_lowers_no_bar():
    assert allotted(kept(NOISY), 6).conclude(around(103, 5)).outcome == "inconclusive"
    assert allotted(kept(NOISY), 8).conclude([130, 130, 130, 20]).outcome == "inconclusive"


def test_a_run_that_is_lost_to_a_crash_comes_out_of_the_allotment():
    run = allotted(kept(NOISY), 8)
    assert (run.conclude(around(130, 5), then([CRASH], 100)).outcome, len(run.asked)) == ("confirmed", 8)


@pytest.mark.parametrize(
    ("baseline", "room", "dev", "held"),
    [(NOISY, 18, 6, 12), (NOISY, 45, 30, 14), (NOISY, 56, 37, 18), ([100] * 3, 9, 4, 4)],
)
def test_a_short_budget_keeps_a_share_for_the_holdout(baseline, room, dev, held):
    run, is_noisy = allotted(kept(baseline, holdout=True), room), baseline == NOISY
    run.conclude(around(130, 5) if is_noisy else 130, held_after=around(102, 5) if is_noisy else 130)
    assert [sum(request["split"] == split for request in run.asked) for split in ("dev", "holdout")] == [
        dev,
        held,
    ]


@pytest.mark.parametrize(
    ("baseline", "care", "is_told"), [(NOISY, 0.4, True), (NOISY, 0.5, False), ([100], 0, False)]
)
def test_changes_that_won_in_haste_are_owned_up_to(baseline, care, is_told):
    run = Run(Repeats, baseline, calls=1)
    run.care = care
    run.keep().conclude(130)
    assert any("1 change on the branch won on very few runs" in text for text in run.warnings) == is_told


@pytest.mark.parametrize(("baseline", "room", "left"), [([100] * 3, 13, 7), (NOISY, 90, 70)])
def test_the_holdouts_share_is_half_if_exact_and_a_batch_at_most(baseline, room, left):
    assert FinalComparison(allotted(kept(baseline, holdout=True), room).referee)._allowed("dev") == left


def in_part(run, rest):
    """Only a part of the score gains, and the whole moves by the next of `rest`."""

    def focused(comparison, split):
        afters = [Scorecard(value=100 + rest[n % len(rest)]) for n in range(len(comparison.afters))]
        return replace(comparison, whole=replace(comparison, afters=afters))

    run.referee.focused = focused
    return run


@pytest.mark.parametrize(
    ("part", "rest", "outcome", "pairs"),
    [
        (10, [3, 3.1], "confirmed", 5),
        (0.6, [3, 3.1], "confirmed", 20),
        (0, [3, 3.1], "inconclusive", 20),
        (10, [2.4, -1.6], "confirmed", 20),
        (10, [1, -1], "inconclusive", 60),
        (10, [-0.8, 0.6], "inconclusive", 60),
        (10, [-0.7, -0.71], "no_gain", 10),
        (-10, [1, -1], "no_gain", 5),
    ],
)
def test_a_gain_in_a_part_is_confirmed_only_if_the_whole_is_no_worse(part, rest, outcome, pairs):
    run = in_part(kept([99.9, 100, 100.1, 100, 99.8, 100.2], calls=1), rest)
    end = run.conclude([100 + part - 0.3, 100 + part + 0.3])
    assert (end.outcome, bool(run.warnings)) == (outcome, outcome == "confirmed")
    assert end.fresh.mean == pytest.approx(rest[0] if rest[0] == -0.7 else part, abs=0.1)
    assert len(run.asked) <= 2 * pairs and (pairs < 60 or len(run.asked) == 120)


def test_a_holdout_that_chose_among_trees_has_a_wider_interval():
    def widths(trees):
        run = kept(QUIET, calls=1, holdout=True)
        run.history = replace(run.history, trees=trees)
        end = run.conclude(around(120, 5), held_after=around(120, 5))
        return end.fresh.high - end.fresh.low, end.holdout.high - end.holdout.low

    assert widths(4)[0] == widths(1)[0] and widths(4)[1] > widths(1)[1]


def test_a_result_breaks_the_holdout_only_if_the_baseline_does_not():
    for before, after, is_broken in [(100, CRASH, True), (CRASH, CRASH, False), (100, 110, False)]:
        run = kept(holdout=True)
        run.conclude(110, held_before=before, held_after=after)
        assert FinalComparison(run.referee).breaks_holdout == is_broken


def test_a_run_whose_changes_were_all_left_out_says_so():
    run = kept()
    run.history = replace(run.history, left_out={1: "it shows no gain"})
    assert "earned its place" in run.conclude(110).conclusion


def test_a_holdout_that_chose_among_trees_must_rule_out_a_loss_more_surely():
    run = saving(0.27, score=right(0))
    run.history = replace(run.history, trees=2)
    assert run.conclude(cheap(0), right(0), cheap(0), right(0)).outcome == "inconclusive"
