import math
import random

import pytest

from hillgraph.runtime.stats import noise_rule
from hillgraph.runtime.stats.noise_rule import (
    MAX_PAIRS,
    baseline_scatter,
    detectable,
    interval,
    noise,
    sequential,
)
from tests.runtime.stats.kit import T_025, either_side

CALM = [baseline_scatter([9, 11, 10, 8.5, 11.5, 10, 9.3, 10.7])]


def verdict(differences, scatter=CALM, margin=0.0, effort="medium", recent=()):
    """The answer, and how many pairs it took."""
    for count in range(1, len(differences) + 1):
        answer = sequential([0] * count, differences[:count], recent, scatter, margin, effort)
        if answer is not None:
            return answer, count
    return None, len(differences)


@pytest.mark.parametrize("gain", [5, 1e3, 1e12])
def test_a_large_gain_takes_two_pairs(gain):
    assert verdict([gain, gain + 1, gain]) == (True, 2)


def test_a_clear_loss_takes_two_pairs():
    assert verdict([-4, -4]) == (False, 2)


@pytest.mark.parametrize("stall", [-10, -1e6])
def test_one_stall_is_not_a_loss(stall):
    assert verdict([stall, 8, 9]) == verdict([8, stall, 9]) == (True, 3)


def test_recent_samples_hasten_a_rejection():
    answers = [sequential([0], [0, 0], recent, CALM, 0, "medium") for recent in ([0] * 8, [])]
    assert answers == [False, None]


def test_half_a_pair_never_accepts():
    assert sequential([0, 0], [9, 9, 9], [0] * 8, CALM, 0, "medium") is None


def test_a_stall_as_large_as_the_gain_does_not_hide_it():
    assert verdict([-0.5, 8, 8], recent=[0] * 8) == (True, 3)


@pytest.mark.parametrize("level", [-1, -2, -3, -50])
def test_recent_samples_never_make_a_gain(level):
    assert verdict([0.5] * MAX_PAIRS["medium"], recent=[level] * 8)[0] is False


@pytest.mark.parametrize("level", [2, 3, 50])
def test_a_machine_that_has_slowed_loses_no_gain(level):
    assert verdict([3] * MAX_PAIRS["medium"], recent=[level] * 8)[0] is True


def test_a_vast_gain_may_be_far_noisier_than_the_incumbent():
    assert verdict([900, 1000, 1100], scatter=CALM * 12) == (True, 2)


def test_one_spike_is_not_a_gain():
    assert verdict([50, 0.5, -0.5, 0, 0])[0] is False


def test_a_gain_must_clear_the_margin():
    assert verdict([10, 11, 10], margin=5)[0] is True
    assert verdict([10, 11, 10], margin=12)[0] is False


@pytest.mark.parametrize("scatter", [CALM, [[0.0] * 8], []])
def test_a_tie_is_no_gain_but_holds(scatter):
    ties = [0.0] * MAX_PAIRS["medium"]
    assert verdict(ties, scatter)[0] is False
    assert verdict(ties, scatter, -detectable(scatter, "medium"))[0] is True


def test_a_metric_that_moves_in_steps():
    scatter = [baseline_scatter([0.9] * 7 + [0.85]), [0, 0], [0.05, 0, 0]]
    assert 0.01 < noise(scatter) < 0.05
    assert verdict([0.05, 0, 0, 0, 0], scatter)[0] is False
    assert verdict([0.1, 0.1, 0.1], scatter)[0] is True


def test_noise_ignores_real_gains_and_spikes():
    draw = random.Random(1)
    scatter = [[100 * group + draw.gauss(0, 2 * math.sqrt(2)) for _ in range(5)] for group in range(15)]
    scatter[-1][0] += 500
    assert noise(scatter) == pytest.approx(2, rel=0.2)


def test_noise_follows_the_code_as_it_gets_faster():
    assert noise([[-100, 100]] * 60 + [[-1, 1]] * 60) == pytest.approx(1, rel=0.02)


@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_units_do_not_matter(factor):
    differences = [2, 1, 3, 2.5, 2, 3, 2, 2]
    scaled = verdict([d * factor for d in differences], [[d * factor for d in CALM[0]]])
    assert scaled == verdict(differences)
    scatter, afters = [[d * factor for d in CALM[0]]], [0.5 * factor] * 2
    aided = [sequential([0], afters, [level * factor] * 8, scatter, 0, "medium") for level in (2, -2)]
    assert aided == [False, None]


def test_pairs_that_fall_into_two_camps_are_no_stalls():
    scatter = [[-1, 1, 0, 0.5, -0.5] * 4]
    assert noise_rule.stalls([-9, -9.1, 9, 9.1], scatter, 1) == []
    assert noise_rule.stalls([-9, 0, 0.1, 0.2], scatter, 1) == [0]


@pytest.mark.parametrize(
    ("freedom", "risk", "published"),
    [(1, 0.025, 12.706), (2, 0.005, 9.925), (5, 0.025, 2.571), (8, 0.001, 4.501), (1000, 0.025, 1.962)],
)
def test_students_quantiles(freedom, risk, published):
    assert noise_rule._student(freedom, risk) == pytest.approx(published, abs=0.001)


# What is left of a normal variance when it is cut off at 3 deviations, and at 2.2.
LEFT_AT_3, LEFT_AT_2_2 = 0.973337, 0.839447


def test_rounding_is_no_difference():
    assert noise_rule.difference(0.1 + 0.2, 0.3) == 0
    assert either_side(1, lambda gap: noise_rule.difference(1, 1 + gap * 1e-12) > 0) == (False, True)
    assert noise_rule.difference(5, 3) == -2


def test_the_noise_of_a_baseline_is_its_standard_deviation():
    assert baseline_scatter([9, 10, 12]) == pytest.approx([-math.sqrt(2), 0, 2 * math.sqrt(2)])
    assert noise([baseline_scatter([9, 10, 11])]) == pytest.approx(1 / math.sqrt(LEFT_AT_3))
    assert baseline_scatter([]) == [] and noise([[5, 5, 5]]) == noise([]) == 0


def test_groups_are_pooled_by_their_degrees_of_freedom():
    scale = noise_rule._scale([[], [0, 2], [7], [10, 11, 12], [3, 3]])
    assert scale == pytest.approx((math.sqrt((2 + 2 + 0) / 4 / LEFT_AT_3), 4))


def test_a_long_group_counts_for_no_more_than_its_degrees_of_freedom():
    assert noise_rule._scale([[0, 2], [0, 0, 0]]).deviation == pytest.approx(math.sqrt(2 / 3 / LEFT_AT_3))


def test_a_drift_hides_no_spike():
    assert noise_rule.spikiness([[*range(20), 39]]) == pytest.approx(20 / math.sqrt(2) / math.sqrt(20))


def test_noise_remembers_sixty_degrees_of_freedom():
    assert [noise([[-1, 1], *[[0, 0]] * later]) > 0 for later in (59, 60)] == [True, False]


def test_a_gap_of_over_three_deviations_is_left_out_of_the_noise():
    usual = [[-1, 1]] * 10 + [[-2, 2]] * 11
    limit = 3 * 2 / 0.67449  # the deviation is first estimated from the median gap
    assert either_side(limit, lambda x: noise([*usual, [-x, x]]) > 1.01 * noise(usual)) == (True, False)


def test_the_smallest_detectable_gain_is_as_the_manual_says():
    found = {effort: detectable(CALM, effort) / noise(CALM) for effort in MAX_PAIRS}
    assert found == pytest.approx({"low": 3, "medium": 2, "high": 1.25})
    assert 0 < detectable([], "low") < 1e-50


def test_the_numbers_of_samples_are_as_the_manual_says():
    assert (noise_rule.BASELINE_ROUNDS, noise_rule.RECENT_SAMPLES) == (6, 8)
    assert MAX_PAIRS == {"low": 6, "medium": 16, "high": 32}
    assert noise_rule.EARLY_PAIRS == {"low": 4, "medium": 5, "high": 12}
    assert noise_rule.HOLDOUT_PAIRS == 6
    assert noise_rule.CONFIRM_PAIRS == {"low": 6, "medium": 10, "high": 24}
    assert (noise_rule.EARLY_RISK, noise_rule.BATCH_RISK) == (0.001, 0.002)


@pytest.fixture
def unit_noise(monkeypatch):
    """One sample has a deviation of 1, known from 10 degrees of freedom, so thresholds can be worked by hand.

    The bounds on the evidence are those with which evals/results/noise.json was made. Those for accepting are
    raised by a fifth, for 10 degrees.
    """
    monkeypatch.setattr(noise_rule, "_scale", lambda *_, **__: noise_rule._Scale(math.sqrt(2), 10))


def decided(gain, befores=2, afters=2, recent=(), margin=0, care=1):
    earlier = [50 + each for each in recent]
    return sequential([50] * befores, [50 + gain] * afters, earlier, [], margin, "medium", care)


def gain_at(evidence, befores=2, afters=2, sought=2):
    """The mean gain that gives this log likelihood ratio under normal noise, with so many samples a side."""
    squares = 2 * evidence * (1 / befores + 1 / afters)
    if abs(squares) <= sought**2:
        return sought / 2 + squares / (2 * sought)
    return math.sqrt(squares) if evidence > 0 else sought - math.sqrt(-squares)


EIGHT = sum(0.8**age for age in range(8))  # what the recent samples are worth at most


@pytest.mark.parametrize(
    ("threshold", "samples", "answers"),
    [
        (gain_at(1.2 * 2.3), {}, (None, True)),
        (gain_at(-2.1), {}, (False, None)),
        (5 + gain_at(1.2 * 2.3), {"margin": 5}, (None, True)),
        (5 + gain_at(-2.1), {"margin": 5}, (False, None)),
        (gain_at(1.2 * 2.3, 15, 15), {"befores": 15, "afters": 15}, (None, True)),
        (gain_at(1.2 * 1.1, 16, 16), {"befores": 16, "afters": 16}, (False, True)),
        (gain_at(-2.1, 1), {"befores": 1}, (False, None)),
        # Recent samples fade with age, and only the last eight count.
        (gain_at(-2.1, 2.8), {"befores": 1, "recent": [0, 0]}, (False, None)),
        (gain_at(-2.1, 1 + EIGHT), {"befores": 1, "recent": [2] + [0] * 8}, (False, None)),
        (0.8 / 2.8 + gain_at(-2.1, 2.8), {"befores": 1, "recent": [1, 0]}, (False, None)),
        # However far they lean, the fresh samples have to lean the same way.
        (gain_at(-0.2, 1), {"befores": 1, "recent": [2] * 8}, (False, None)),
        (gain_at(1.2 * 1.7), {"recent": [-1] * 8}, (None, True)),
        # They can hold back a win on fresh pairs.
        (EIGHT / (2 + EIGHT) + gain_at(1.2 * 2.3, 2 + EIGHT), {"recent": [1] * 8}, (None, True)),
        # Less care lowers the bounds, and ends the test sooner.
        (gain_at(0.5 * 1.2 * 2.3), {"care": 0.5}, (None, True)),
        (gain_at(0.5 * -2.1), {"care": 0.5}, (False, None)),
        (gain_at(0.5 * -0.2, 1), {"care": 0.5, "befores": 1, "recent": [2] * 8}, (False, None)),
        (gain_at(0.5 * 1.2 * 1.1, 9, 9), {"care": 0.5, "befores": 9, "afters": 9}, (False, True)),
        # In haste a smaller gain is sought, and one sample decides.
        (gain_at(0.25 * -2.1, 1, 1, 1.05), {"care": 0.25, "befores": 1, "afters": 1}, (False, None)),
        (gain_at(0.25 * 1.2 * 2.3, 1, 2, 1.05), {"care": 0.25, "befores": 1}, (None, True)),
        (0.05, {"care": 0, "befores": 1, "afters": 1}, (False, True)),
        # The earlier samples then decide, unless the fresh ones are far off.
        (gain_at(4, 1, 1, 0.1), {"care": 0, "befores": 1, "afters": 1, "recent": [5] * 8}, (False, None)),
        (gain_at(-4, 1, 1, 0.1), {"care": 0, "befores": 1, "afters": 1, "recent": [-5] * 8}, (None, True)),
    ],
)
def test_walds_thresholds(unit_noise, threshold, samples, answers):
    assert either_side(threshold, lambda gain: decided(gain, **samples)) == answers


def test_one_sample_decides_only_in_haste(unit_noise):
    assert decided(-99, 0, 2, care=0) is decided(-99, 1, 0, care=0) is None
    assert either_side(0.5, lambda care: decided(-99, 1, 1, care=care)) == (False, None)
    assert either_side(0.5, lambda care: decided(99, 1, 2, care=care)) == (True, None)
    assert either_side(0.15, lambda care: decided(99, 1, 1, care=care)) == (True, None)
    assert [noise_rule.haste(care) for care in (0, 0.25, 0.5, 1)] == [1, 0.5, 0, 0]
    assert [noise_rule.most_pairs("medium", care) for care in (0, 0.5, 1)] == [2, 9, 16]


def test_a_scale_from_one_degree_of_freedom_triples_the_evidence_needed(monkeypatch):
    for freedom in (0, 1):
        monkeypatch.setattr(
            noise_rule, "_scale", lambda *_, n=freedom, **__: noise_rule._Scale(math.sqrt(2), n)
        )
        assert either_side(gain_at(3 * 2.3), decided) == (None, True)


def test_the_searchs_scale_is_of_steps_and_leaves_mild_spikes_out():
    assert noise_rule._scale([[-1, 1]] * 50 + [[-3, 3]] * 2, by_steps=True) == pytest.approx(
        (math.sqrt(2 / LEFT_AT_2_2), 52), rel=1e-4
    )
    drifting = [[*range(0, 42, 2)]]
    assert noise_rule._scale(drifting, by_steps=True) == pytest.approx(
        (math.sqrt(2 / LEFT_AT_2_2), 20), rel=1e-4
    )
    deviation = 1 / math.sqrt(LEFT_AT_2_2 * 31 / 29)  # the comparison's own two steps are ties
    assert either_side(gain_at(-2.1), lambda gain: verdict([gain * deviation] * 2, [[-1, 1]] * 29)[0]) == (
        False,
        None,
    )


def test_a_comparison_adds_each_trees_own_samples_to_the_scatter():
    assert noise_rule.added_scatter([5], [9], [0, 1, 3]) == [baseline_scatter([3, 5])]
    assert noise_rule.added_scatter([5], [9, 7], []) == [baseline_scatter([9, 7])]


def test_spikiness_is_what_the_far_steps_add(unit_noise):
    assert noise_rule.spikiness([[0, 7.9], [0, 8.1], [0, 1], [0, 0]]) == pytest.approx(8.1 / math.sqrt(2) / 2)
    assert noise_rule.spikiness([[0, 9]]) == pytest.approx(9 / math.sqrt(2)) and noise_rule.spikiness([]) == 0


@pytest.mark.parametrize(
    ("befores", "afters", "evidence"),
    [
        ([0], [1e9], 4.5),
        ([0], [-1e9], -4.5),
        ([0, 0], [50, 50], 9),
        ([0, 0], [1, 50], 1 / 3),
        ([0, 0], [-50, 1], -1 / 3),
        ([0, 0, 50], [2, 2], 2),  # a spike that favours the incumbent hides no gain
        ([0, 0, -50], [0, 0], -2),
        ([-1.5, 1.5], [2, 2], 2),
    ],
)
def test_a_spike_in_either_direction_counts_for_little(befores, afters, evidence):
    assert noise_rule._evidence([(each, 1) for each in befores], afters, 2) == pytest.approx(evidence)


def test_a_sample_is_a_spike_beyond_three_deviations():
    assert min(noise_rule._fits([(0, 1000), (2.9, 1)])) == pytest.approx((2.9**2 / 2, 0.0029), rel=0.01)
    assert min(noise_rule._fits([(0, 1000), (3.1, 1)])) == (4.5, 0)
    assert min(noise_rule._fits([(-2.9, 1), (0, 1000), (2.9, 1)])) == pytest.approx((2.9**2, 0))


def test_a_candidate_that_is_often_far_ahead_is_not_discarded(unit_noise):
    def judged(afters, recent=()):
        return sequential([0, -1, 0, -1], afters, recent, [], 0, "medium")

    assert either_side(3, lambda best: judged([-9, -9, -9, best])) == (False, None)
    assert judged([-9, -9, -9, -9, 20]) is judged([-9, -9, -9, 20], [20, 0, 0]) is False


@pytest.mark.parametrize("sign", [1, -1])
def test_a_stall_is_four_deviations_from_the_median(unit_noise, sign):
    found = either_side(4 * math.sqrt(2), lambda x: noise_rule.stalls([7, 7 + sign * x, 7], [], 1))
    assert found == ([], [1])


def test_stalls_against_the_candidate_are_excused_only_so_far(unit_noise):
    steady = [0] * 5
    assert [noise_rule.stalls([-9, -9, *steady], [], excused) for excused in (1, 2)] == [[], [0, 1]]
    assert noise_rule.stalls([9, -9, -9, *steady], [], 1) == [0, 1, 2]
    assert noise_rule.stalls([9, 0, 0, -9], [], 1) == noise_rule.stalls([0, 99], [], 1) == []
    assert noise_rule.stalls([9, 0, 0, 0, -9], [], 0) == [0, 4]


def test_there_are_no_stalls_among_no_pairs_or_equal_samples():
    assert noise_rule.shortfalls([5, 5, 5], [1, 1, 1], []) == []
    assert noise_rule.stalls([], CALM, 1) == []


def test_five_pairs_can_show_that_the_machine_has_become_noisier():
    calm = [[-0.1, 0.1]] * 50
    assert noise_rule.stalls([0.9, 0, 0, 0], calm, 1) == [0]
    assert noise_rule.stalls([9, 0, 0, 0, 3], calm, 1) == []


def test_a_shortfall_is_measured_from_the_level_of_the_pairs(unit_noise):
    assert noise_rule.shortfalls([10, 10, 10, 6.1, 5.9, 2, 2, 2, 20], [0] * 3, []) == [4.1, 8, 8, 8]


def plus_or_minus(mean, half):
    return pytest.approx((mean - half, mean + half), rel=1e-3, abs=1e-3)


def test_with_no_scatter_an_interval_imagines_a_win_and_a_loss():
    assert interval([4, 6]) == plus_or_minus(5, T_025[3] * math.sqrt((2 + 1 + 11**2) / 3 / 2))
    assert interval([0]) == plus_or_minus(0, T_025[2])


@pytest.mark.parametrize(("groups", "imagined"), [(1, 1), (3, 3), (4, 4), (9, 4)])
def test_an_interval_borrows_four_degrees_of_freedom_at_most(groups, imagined):
    variance = (8 + imagined * 2 / LEFT_AT_3) / (1 + imagined)
    half = T_025[1 + imagined] * math.sqrt(variance / 2)
    assert interval([3, 7], [[-1, 1]] * groups) == plus_or_minus(5, half)


def test_an_interval_is_never_narrower_than_students_for_three_values_or_more():
    assert interval([1, 5, 9], [[-0.1, 0.1]] * 4) == plus_or_minus(5, T_025[2] * 4 / math.sqrt(3))
