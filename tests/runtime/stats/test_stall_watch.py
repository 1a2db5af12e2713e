import math
from dataclasses import replace

import pytest

from hillgraph.runtime.journal.values import Gain
from hillgraph.runtime.stats.stall_watch import StallWatch, runs


def watch(total, own=(), baseline=5, usual=(), gain=5, repeats=0):
    """The baseline scores 100. `own` and `usual` are the sizes of the two sides' stalls."""
    befores = [100 - stall for stall in usual] + [100] * (baseline - len(usual))
    afters = [100 + gain - stall for stall in own] + [100 + gain] * (total - len(own))
    return StallWatch(befores, afters, usual, own, gain, "medium", *filter(None, [repeats]))


@pytest.mark.parametrize(("effort", "one_in"), [("low", 3), ("medium", 6), ("high", 12)])
@pytest.mark.parametrize("repeats", [0, 1, 3])
def test_a_watch_is_just_long_enough_to_see_a_stall(effort, one_in, repeats):
    missed = (1 - 1 / one_in) ** runs(effort, repeats)
    assert missed <= 0.003 / 2**repeats < missed / (1 - 1 / one_in)


def test_a_result_that_never_stalls_takes_32_runs():
    assert runs("medium") == 32
    assert [watch(total).wanted for total in (5, 31, 32)] == ["after", "after", None]
    assert watch(32).room > 1000, "without a budget, nothing cuts it short"
    assert watch(32, repeats=1).wanted == "after"


def test_a_budget_ends_the_watch_and_no_unmade_run_counts_as_clean():
    assert [replace(watch(5), room=room).wanted for room in (1, 0, -1)] == ["after", None, None]
    assert [replace(watch(5), room=room).is_short for room in (26, 27)] == [True, False]
    assert [replace(watch(total), room=-1).is_short for total in (31, 32)] == [True, False]
    needed = next(n for n in range(5, 32) if chernoff(1, n, 1 / 2) <= 0.003)
    assert [replace(watch(5, [10]), room=n - 5).is_cleared for n in (needed - 1, needed)] == [False, True]


def chernoff(stalls, total, rate):
    """An upper bound on the binomial chance of so few stalls."""
    seen = stalls / total
    return (rate / seen) ** stalls * ((1 - rate) / (1 - seen)) ** (total - stalls)


@pytest.mark.parametrize("repeats", [0, 3])
@pytest.mark.parametrize(
    ("own", "rate"),
    [([190], 1 / 6), ([20], 1 / 4), ([20, 20, 20], 1 / 4), ([50, 50], 1 / 10)],
    ids=["one may be the machine's", "one is bearable", "three are bearable", "two are its own"],
)
def test_stalls_are_cleared_once_they_are_surely_rarer_than_the_gain_can_bear(own, rate, repeats):
    needed = next(n for n in range(25, 200) if chernoff(len(own), n, rate) <= 0.003 / 2**repeats)
    cleared = [watch(total, own, repeats=repeats).is_cleared for total in (needed - 1, needed)]
    assert cleared == [needed <= runs("medium", repeats), True]


def test_stalls_that_are_smaller_than_the_gain_cannot_cancel_it():
    assert watch(32, [4] * 20).is_cleared and watch(32, [5] * 31).is_cleared
    assert not watch(32, [5] * 32).is_cleared and not watch(32, [10] * 31).is_cleared


def test_the_baseline_is_run_to_see_whether_the_machine_stalls_too():
    assert watch(20, [190]).wanted == "after"
    assert watch(20, [190] * 2, 19, [190] * 2).wanted == "before"
    assert watch(20, [190] * 2, 20, [190] * 2).wanted == "after"


def test_the_machines_stalls_are_allowed_for():
    needed = next(n for n in range(32, 99) if chernoff(4, n, 4 / n + 1 / 6) <= 0.003)
    cleared = [watch(n, [190] * 4, n, [190] * 4).is_cleared for n in (needed - 1, needed)]
    assert cleared == [False, True]


def test_stalls_count_by_their_size():
    assert watch(9, [30, 10], 9, [99, 5])._counts == pytest.approx((1 + 5 / 25, 40 / 25))


def test_a_watch_ends_early_when_stalls_are_surely_the_results_own_and_cancel_the_gain():
    assert [watch(30, [190] * stalls, 30).wanted for stalls in (4, 5)] == ["after", None]
    assert [watch(30, [size] * 5, 30).wanted for size in (30, 31)] == ["after", None]
    assert [watch(30, [190] * stalls, 30, [190] * 2).wanted for stalls in (8, 9)] == ["after", None]


def test_a_watch_gives_up_after_three_times_its_usual_length():
    assert [watch(total, [190] * 3, total).wanted for total in (95, 96)] == ["after", None]


GAIN = Gain(before=100, after=105, mean=5, low=2, high=8, pairs=5)


def test_the_figures_stand_if_the_result_has_no_stalls_of_its_own():
    assert watch(32).counted(GAIN, 1) == watch(90, [190]).counted(GAIN, 1) == GAIN


def test_its_own_stalls_count_against_the_result():
    found = watch(20, [120, 160], 10, [30, 40]).counted(GAIN, -1)
    half = math.sqrt(3**2 + 2**2 * ((50 / 10) ** 2 + (200 / 20) ** 2))
    expected = {"before": -93, "after": -91, "mean": -2, "low": -2 - half, "high": -2 + half, "pairs": 5}
    assert found.model_dump() == pytest.approx(expected)
    assert watch(32, [4] * 8).counted(GAIN, 1).mean == 4, "even if they are cleared"
    assert watch(20, [100]).counted(GAIN, 1).mean == 0
