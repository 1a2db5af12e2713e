import math
from dataclasses import replace

import pytest

from hillgraph.runtime.journal.values import Gain, Scorecard
from hillgraph.runtime.stats.comparison import Comparison, pooled, varies
from hillgraph.runtime.stats.noise_rule import baseline_scatter, detectable
from tests.runtime.stats.kit import T_001, T_002, T_025, around, cards, either_side

CALM = [baseline_scatter([9, 11, 10, 8.5, 11.5, 10, 9.3, 10.7])]
QUIET = [[-0.01, 0.01]]  # so that an interval is Student's, from the pairs' own spread
CRASH = Scorecard(failure="crashed")


def noisy(differences, scatter=CALM, **options):
    return Comparison(
        cards(*[0] * len(differences)), cards(*differences), noisy=True, scatter=scatter, **options
    )


def final(differences, scatter=CALM, **options):
    return noisy(differences, scatter, is_final=True, **options)


def exact(before, after, **options):
    return Comparison(cards(before), cards(after), **options)


def test_pooling_takes_the_means_and_the_first_note():
    one = Scorecard(value=1, note="one", dimensions={"mb": 2, "only": 5}, cases={"a": 0})
    two = Scorecard(value=2, dimensions={"mb": 4}, cases={"a": 1})
    mean = Scorecard(value=1.5, note="one", dimensions={"mb": 3, "only": 5}, cases={"a": 0.5})
    assert pooled([one, two]) == mean and pooled([one]) is one
    assert pooled([one, CRASH]) is CRASH
    assert pooled([Scorecard(note="first"), Scorecard()]).note == "first"
    assert pooled(cards(0.1, 0.1, 0.1)).value == 0.1, "an exact score stays exact"


def test_measurements_vary_if_a_value_or_a_case_does():
    assert varies(cards(0, 1)) and varies(cards(1, 0)) and varies(cards(0, -1)) and varies(cards(-1, 0))
    assert not (varies([*cards(0, 0), CRASH]) or varies(cards(3)) or varies([]))
    assert either_side(1, lambda gap: varies(cards(1, 1 + gap * 1e-12))) == (False, True)
    assert varies([Scorecard(value=1, cases={"a": score}) for score in (0, 1)])


def test_an_exact_candidate_must_be_better_by_the_margin():
    assert [exact(1, after).beats() for after in (0.5, 1, 1.5)] == [False, False, True]
    assert [exact(1, after, sign=-1).beats() for after in (0.5, 1, 1.5)] == [True, False, False]
    assert [exact(1, after).holds() for after in (0.5, 1, 1.5)] == [False, True, True]
    later = Comparison(cards(1, 1), cards(2, 0))
    assert later.beats() and later.holds(), "further runs only tell how often it fails"
    assert exact(0.2, 0.3).beats(0.1), "rounding does not count against it"
    assert either_side(1, lambda short: exact(0, 2 - short * 2e-9).beats(2)) == (True, False)


def test_an_exact_gain_is_sure_only_if_every_pair_shows_it():
    assert exact(1, 1.5).is_sure and not exact(1, 1).is_sure
    mixed = Comparison(cards(1, 1), cards(4, 0))
    assert not mixed.is_sure and mixed.gain() == Gain(before=1, after=2, mean=1, low=-1, high=3, pairs=2)


@pytest.mark.parametrize(
    "sides", [([CRASH], cards(1)), (cards(1), [CRASH]), (cards(1, 1), [*cards(2), CRASH])]
)
def test_a_failure_has_no_gain(sides):
    assert Comparison(*sides).gain() is None and Comparison(*sides[::-1]).gain() is None
    assert not Comparison([CRASH], cards(1)).is_sure


@pytest.mark.parametrize(
    ("pairs", "repeats", "quantile"), [(5, 0, T_001[4]), (10, 0, T_002[9]), (10, 1, T_001[9]), (10, 2, 4.781)]
)
def test_the_bar_for_a_sure_gain_is_that_of_students_table(pairs, repeats, quantile):
    """The looks risk 0.1% and 0.2%, and each repeat halves that."""
    error = math.sqrt(2 / (pairs - 1))
    found = either_side(
        quantile * error, lambda mean: final(around(mean, pairs), QUIET, repeats=repeats).is_sure
    )
    assert found == (False, True)


@pytest.mark.parametrize(("repeats", "quantile"), [(0, T_025[9]), (1, 2.685)])
def test_a_metrics_holdout_needs_95_percent(repeats, quantile):
    def agrees(mean):
        return final(around(mean, 10), QUIET, repeats=repeats).generalises()

    assert either_side(quantile * math.sqrt(2 / 9), agrees) == (False, True)
    assert not exact(1, 1).generalises() and not Comparison([CRASH], [CRASH]).generalises()


def by_case(old, new, **options):
    sides = ([Scorecard(value=0, cases=dict(zip("abcdefghijkl", side, strict=False)))] for side in (old, new))
    return Comparison(*sides, **options)


@pytest.mark.parametrize(("repeats", "wins"), [(0, 7), (1, 10), (2, 11)])
def test_a_holdout_of_cases_must_pass_the_sign_test(repeats, wins):
    agrees = [by_case([0] * n, [1] * n, repeats=repeats).generalises() for n in (wins - 1, wins)]
    assert agrees == [False, True]


def test_a_gain_by_case_is_over_the_cases_that_both_sides_ran():
    found = by_case([1, 0.5], [0, 0.5, 1], sign=-1).gain(by_case=True)
    assert (found.mean, found.pairs) == (0.5, 2)
    assert by_case([0], [1]).gain().pairs == 1 and by_case([0], [1]).gain().mean == 0


def test_a_comparison_over_some_cases_has_their_own_scores_and_noise():
    def runs(*scores):
        return [
            Scorecard(value=n, cases={"a": score, "b": score, "other": n}) for n, score in enumerate(scores)
        ]

    steady = Comparison(runs(0, 0), runs(1, 1)).over("ab", runs(0, 1))
    assert (steady.differences, steady.noisy) == ([1, 1], False)
    assert steady.scatter == [baseline_scatter([0, 1])]
    assert (
        Comparison(runs(0, 1), runs(1, 1)).over("ab").noisy
        and Comparison(runs(0, 0), runs(0, 1)).over("ab").noisy
    )
    assert Comparison(runs(0), runs(1), noisy=True).over("ab").noisy


def test_the_order_within_pairs_alternates():
    sides, order = {"before": [], "after": []}, []
    for _ in range(8):
        order.append(Comparison(sides["before"], sides["after"]).turn)
        sides[order[-1]].append(Scorecard())
    assert order == ["before", "after", "after", "before"] * 2


def test_sampling_is_exhausted_at_the_cap_or_at_once_without_noise():
    assert [noisy([0] * pairs).exhausted for pairs in (15, 16)] == [False, True]
    assert exact(0, 1).exhausted


def test_a_noisy_candidate_is_judged_in_the_direction_of_the_score():
    assert noisy([9, 9]).beats() and noisy([-9, -9], sign=-1).beats()
    assert noisy([9, 9]).beats(20) is False and noisy([9]).beats() is None
    assert noisy([0], unpaired=cards(0), recent=cards(*[0] * 8)).beats() is False


def test_a_noisy_tie_holds_and_a_loss_of_one_and_a_half_detectable_gains_does_not():
    least = detectable(CALM * 9, "medium")
    assert noisy([-0.5 * least] * 16, CALM * 9).holds()
    assert noisy([-1.1 * least] * 16, CALM * 9).holds() is False


def test_an_erratic_candidate_does_not_widen_the_loss_that_is_forgiven():
    erratic = noisy([-14, -9, 4, -1, -7, -11, -3, 1] * 2)
    assert erratic.holds() is False and erratic.holds(own_noise=True)


def test_a_win_that_depends_on_leaving_stalls_out_is_measured_to_the_cap():
    assert noisy([5, 5, 5, -15]).beats() is None and noisy([5, 5, 5, -14]).beats()
    assert noisy([*around(5, 15), -190]).beats()
    assert noisy([*around(5, 14), -190, -190]).beats() is False
    assert noisy([*around(5, 10), 5, 5, 5, 5, -35, -35], CALM * 9).beats() is False


def test_a_stall_such_as_the_machine_has_holds_back_no_win():
    spiky = [*CALM * 4, [0, 0, 40, 0, 0]]  # two steps of 20 deviations, among 32
    usual = 2 * 40 / math.sqrt(32) / math.sqrt(4)
    assert either_side(-15 - 4 * usual, lambda stall: noisy([5, 5, 5, stall], spiky).beats()) == (None, True)


def test_a_short_budget_has_fewer_looks_at_the_same_risk_in_all():
    assert final([]).looks == {5: 0.001, 10: 0.002, 20: 0.002}
    assert final([], allowed=15).looks == {5: 0.001, 7: 0.004}
    assert [final([], allowed=n).looks for n in (7, 0)] == [{3: 0.005}, {2: 0.005}]
    sure = either_side(
        4.604 * math.sqrt(2 / 4), lambda gain: final(around(gain, 5), QUIET, allowed=10).is_sure
    )
    assert sure == (False, True)
    assert [final(around(1, n), allowed=30).final_pairs for n in (4, 9, 10)] == [5, 10, 15]
    assert [final(around(1, n), allowed=15).final_pairs for n in (5, 7)] == [7, 7]
    assert [noisy([0] * pairs, care=0).exhausted for pairs in (1, 2)] == [False, True]


def test_a_short_budget_ends_the_watch_and_excuses_no_stall():
    assert watched(around(8, 8), allowed=14) == "after"
    assert watched(around(8, 9), allowed=14).watch.is_short
    stalled = [-190, *around(5, 4)]
    assert [final(stalled, may_stall=True, allowed=n).stalls for n in (36, 37)] == [[], [0]]


def test_only_a_noisy_comparison_adds_to_the_scatter():
    found = noisy([5], unpaired=cards(7), recent=cards(1, 2))
    assert found.added_scatter == [baseline_scatter([2, 0]), baseline_scatter([5, 7])]
    assert Comparison(cards(1, 2), cards(3, 4)).added_scatter == []


def test_a_stall_is_left_out_of_the_figures():
    found = noisy([5, -190, 6, 7]).gain()
    assert (found.after, found.mean, found.pairs) == (6, 6, 3)
    assert Comparison(cards(0, 0, 0, 0), cards(5, -190, 6, 7), scatter=CALM).stalls == []
    assert (
        Comparison(cards(0, 0, 0, 0), [*cards(5, -190, 6, 7), CRASH], noisy=True, scatter=CALM).stalls == []
    )


@pytest.mark.parametrize(
    ("pairs", "options", "excused"),
    [
        (20, {}, 1),
        (19, {"is_final": True}, 0),
        (20, {"is_final": True}, 2),
        (10, {"is_final": True, "may_stall": True}, 2),
    ],
)
def test_how_many_of_the_candidates_stalls_are_excused(pairs, options, excused):
    found = [noisy([-190] * n + around(5, pairs - n), **options).stalls for n in (excused, excused + 1)]
    assert found == [[*range(excused)], []]


def watched(afters, befores=5, **options):
    options = {"noisy": True, "may_stall": True} | options
    return Comparison(cards(*[0] * befores), cards(*afters), scatter=CALM, is_final=True, **options).watched(
        5
    )


def test_only_a_proven_noisy_gain_is_watched_for_stalls():
    assert watched(around(8, 5)) == watched(around(8, 31)) == "after"
    for unwatched in (
        watched(around(1, 9)),
        watched([8] * 9, noisy=False),
        watched([8] * 9, may_stall=False),
    ):
        assert unwatched.watch is None and len(unwatched.afters) == len(unwatched.befores) == 5
    cleared = watched(around(8, 32))
    assert cleared.is_sure and cleared.gain().mean == 8


def test_stalls_that_the_watch_finds_take_the_gain_back():
    found = watched([*around(8, 5), *[-190] * 5], 10)
    assert not found.is_sure and found.gain().mean == -91


def test_a_third_look_is_taken_for_half_a_deviation():
    scatter, spread = [[-1, 1]] * 60, [-1, 1] * 5
    least = math.sqrt((10 + 51 * 2) / 60 / 2 / 0.97334) / 2
    assert either_side(least, lambda mean: final([mean + d for d in spread], scatter).final_pairs) == (10, 20)
    losses = either_side(
        -3 - least, lambda mean: final([mean + d for d in spread], scatter, tolerance=3).final_pairs
    )
    assert losses == (20, 10)


def test_a_look_waits_for_both_sides():
    assert Comparison(cards(*[0] * 4), cards(*[0] * 5), noisy=True).final_pairs == 5


@pytest.mark.parametrize(("mean", "pairs"), [(8, 5), (-8, 5), (2.5, 10), (0, 10), (1, 20), (-1, 20)])
def test_the_final_comparison_stops_once_it_is_clear(mean, pairs):
    assert next(n for n in range(1, 21) if n >= final(around(mean, n)).final_pairs) == pairs


def test_a_repeated_final_comparison_asks_for_more():
    assert [final(around(2, 10), repeats=n).is_sure for n in (0, 5)] == [True, False]
    assert [final(around(1.3, 10), repeats=n).generalises() for n in (0, 3)] == [True, False]
    assert final(around(20, 10), repeats=10).is_sure


def test_a_final_comparison_that_is_noisier_than_the_search_goes_by_its_own_noise():
    assert not final([9, 4, 12, 8, 7]).is_sure
    assert final([9, 7, 10, 8, 7]).is_sure


def test_a_loss_is_sure_only_beyond_the_margin():
    loss = final(around(-8, 5))
    assert [loss.is_surely_worse(margin) for margin in (0, 2, 7)] == [True, True, False]
    assert final(around(-8, 5), tolerance=6).final_pairs == 10
    assert not final(around(8, 5)).is_surely_worse(0) and final(around(8, 5), sign=-1).is_surely_worse(0)
    exact = Comparison([Scorecard(value=10)], [Scorecard(value=8)])
    assert exact.is_surely_worse(1) and not exact.is_surely_worse(2)


def whole(mean, pairs=10, spread=1.0, start=100, **options):
    """Pairs whose differences are `mean`, `spread` to either side."""
    afters = [start + mean + spread * (-1) ** pair for pair in range(pairs)]
    return Comparison(cards(*[start] * pairs), cards(*afters), 1, True, QUIET, is_final=True, **options)


def test_a_score_is_no_worse_if_it_is_better_and_a_loss_of_a_hundredth_is_ruled_out():
    assert whole(0.5).is_no_worse and whole(0.5, start=-100).is_no_worse
    assert not (whole(0).is_no_worse or whole(-0.1).is_no_worse or exact(1, None).is_no_worse)
    # Over 10 pairs, the 95% interval reaches 0.754 of the spread below the mean, and the 97.5% one 0.895.
    assert whole(0.5, spread=1.95).is_no_worse and not whole(0.5, spread=2.05).is_no_worse
    assert whole(0.5, spread=1.65, repeats=1).is_no_worse
    assert not whole(0.5, spread=1.7, repeats=1).is_no_worse


def test_a_whole_score_is_looked_at_after_each_batch_until_a_loss_is_ruled_out_or_shown():
    def looked(mean, pairs, first=5, spread=1.0, **options):
        found = whole(mean, pairs, spread, **options).settled(first)
        return found and len(found.afters)

    assert (looked(3, 5), looked(3, 4), looked(0.4, 9, spread=1.5), looked(0.4, 30, spread=1.5)) == (
        5,
        None,
        None,
        10,
    )
    assert looked(-0.5, 60, spread=0.1) == 5 and looked(0.3, 60, spread=2.5) == 20
    assert (looked(0, 59), looked(0, 70)) == (None, 60)
    assert (looked(0, 70, allowed=50), looked(0, 70, 10, allowed=12)) == (25, 10)
    assert replace(whole(0, 70), befores=cards(*[100] * 59)).settled(5) is None


def test_a_holdout_that_chose_among_trees_has_to_show_more():
    assert whole(0.8).generalises() and not whole(0.8).generalises(trees=2)
