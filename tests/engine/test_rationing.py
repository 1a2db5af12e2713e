import math
from dataclasses import replace
from types import SimpleNamespace

import pytest

import hillgraph
from hillgraph.engine.lifecycle import reuse
from hillgraph.engine.measure import forecast, rationing
from hillgraph.jobs.config import Config
from hillgraph.jobs.metric.job import MetricJob
from hillgraph.jobs.referees.measurements import scored
from hillgraph.jobs.referees.referee import Cases
from hillgraph.jobs.referees.repeats import Repeats
from hillgraph.runtime.journal import records
from hillgraph.runtime.journal.values import Usage
from hillgraph.runtime.settings import Budget
from hillgraph.runtime.stats.noise_rule import noise
from tests.jobs.referees.kit import CRASH, NOISY, Run, ceiling, using
from tests.metric import quick_files


def budgeted(baseline=NOISY, attempts=50, policy=None, **caps):
    """A run of the metric takes a second, and the whole final comparison 42."""
    run = Run(Repeats, baseline, **policy or {})
    run.budget, run.max_iterations = Budget(**caps), attempts
    return run


def test_without_a_budget_or_a_metrics_command_nothing_is_rationed():
    free, of_cases, commandless = budgeted(), budgeted(seconds=9), budgeted(seconds=9)
    of_cases.referee.cases, commandless.history = Cases(), replace(commandless.history, measured=0)
    for run in (free, of_cases, commandless):
        assert (rationing.total(run), rationing.care(run, True), rationing.final_size(run, True)) == (
            math.inf,
            1,
            42,
        )
        assert (rationing.baseline_rounds(run), rationing.guard_runs(run, 1), forecast.limit(run)) == (
            6,
            16,
            None,
        )


def test_the_tighter_cap_sets_the_baselines_rounds():
    caps = [
        {"measurements": 20},
        {"measurements": 199},
        {"measurements": 999, "seconds": 200},
        {"seconds": 999},
    ]
    assert [rationing.baseline_rounds(budgeted(**cap)) for cap in caps] == [3, 4, 5, 6]


@pytest.mark.parametrize("cap", ["measurements", "seconds"])
def test_care_runs_from_one_run_an_attempt_to_six(cap):
    def plan(left):
        run = budgeted(attempts=10, **{cap: 100})
        run.history = replace(run.history, measured=100 - left, elapsed=100 - left)
        return rationing.care(run, True), rationing.final_size(run, True)

    assert [plan(left) for left in (5, 10 + 20, 66, 60 + 42, 110)] == [
        (0, 20),
        (0, 20),
        (0.5, 31),
        (1, 42),
        (1, 42),
    ]


def test_a_slow_mutator_pays_for_repeats():
    def care(turn, attempts=999):
        run = budgeted(attempts=attempts, seconds=100).keep(99).keep(98)
        run.history = replace(run.history, elapsed=8 + 2 * turn)
        return rationing.care(run, True)

    assert [care(turn) for turn in (-1, 0, 1, 5)] == [0, 0, 0.2, 1]
    wanted = 10 * 5 + 22 + 3 * 6 + 12  # with weeding, for three commits
    assert care(1, attempts=12) == pytest.approx((90 - 10 * 2 - 20) / wanted)


@pytest.mark.parametrize(("gain", "pairs"), [(-5, 10), (2, 10), (8.1, 5), (23.9, 4), (24.1, 3), (1e6, 3)])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_larger_the_gain_the_less_is_kept_for_its_proof(gain, pairs, sign):
    run = budgeted(attempts=99, measurements=96, policy={"direction": "higher" if sign > 0 else "lower"})
    run.keep(100 + sign * gain * noise(run.history.scatter))
    assert rationing.final_size(run, True) == 2 * pairs


def test_the_proof_takes_a_quarter_of_a_small_budget_at_most_and_more_of_a_large_one():
    sizes = [rationing.final_size(budgeted(attempts=999, measurements=n), True) for n in (12, 40, 150, 500)]
    assert sizes == [6, 10, 30, 42]


def test_a_holdout_a_flaky_metric_and_a_noisy_bound_each_need_more():
    held, flaky = (
        budgeted(measurements=24, policy={"holdout": True}),
        budgeted([CRASH, *NOISY], measurements=24),
    )
    bounded = budgeted([using(value, value) for value in NOISY], measurements=24)
    bounded.referee.bounds = ceiling(lambda start: 200)
    assert [rationing.final_size(run, True) for run in (held, flaky, bounded)] == [18, 12, 10]


def test_an_exact_metric_keeps_back_only_its_three_pairs():
    assert rationing.final_size(budgeted([100] * 3, measurements=24), False) == 6
    assert rationing.care(budgeted([100] * 3, measurements=60), False) == 1


def test_once_the_search_has_stopped_the_final_comparison_comes_before_weeding():
    def kept_back(measurements):
        run = budgeted(measurements=measurements).keep(200).keep(300)
        run.stop()
        return rationing.final_size(run, True)

    assert [kept_back(n) for n in (38, 50, 90)] == pytest.approx([30, 42, 42])


def test_the_guards_repeats_take_a_twentieth_of_the_budget():
    assert [rationing.guard_runs(budgeted(measurements=100), each) for each in (0, 0.5, 1, 30, 600)] == [
        16,
        10,
        5,
        5,
        3,
    ]
    assert [rationing.guard_runs(budgeted(seconds=600), each) for each in (0, 1, 10, 99)] == [16, 16, 3, 1]
    assert rationing.guard_runs(budgeted(policy={"noise": "none"}), 1) == 1


def test_fewer_runs_of_the_guard_are_owned_up_to_in_the_final_check():
    run = budgeted(measurements=100)
    rationing.guard_runs(run, 1)
    rationing.guard_runs(run, 0.1, warns=True)
    assert not run.warnings
    rationing.guard_runs(run, 1, warns=True)
    assert "the guard ran on the result 5 times, not 16" in run.warnings[0]


@pytest.fixture
def checked(tmp_path, monkeypatch):
    """A `check` has measured six times. Returns a maker of runs whose own first measurement is given."""

    def made(baseline, mode="run", **config):
        monkeypatch.setenv("PYTEST_CURRENT_TEST", "the same throughout")
        run = budgeted(baseline, measurements=99, policy={"start": {"mode": mode}})
        run.dir, run.config, run.tell = tmp_path / mode, Config(**config), run.warn
        run.meter = SimpleNamespace(charge_measurement=lambda: run.record(records.Charged()))
        return run

    reuse.keep(made(NOISY, "check"))
    return made


def test_a_run_takes_the_checks_repeats_and_counts_them(checked):
    run = checked([101], goal="another goal", max_iterations=3)
    assert [reuse.took_one(run) for _ in range(6)] == [True] * 5 + [False]
    assert ([card.value for card in scored(run.history, "baseline")], run.history.measured) == (
        [101, *NOISY[1:]],
        6,
    )


def test_the_checks_repeats_are_not_taken_if_anything_differs(checked, monkeypatch, tmp_path):
    moved = checked([100])
    moved.base = "another commit"
    assert not any(map(reuse.took_one, [checked([110]), checked([100], timeout_seconds=7), moved]))
    with monkeypatch.context() as patched:
        patched.setenv("OMP_NUM_THREADS", "7")
        assert not reuse.took_one(checked([100]))
    with monkeypatch.context() as patched:
        patched.setattr(reuse, "FRESH_SECONDS", 0)
        assert not reuse.took_one(checked([100]))
    assert reuse.took_one(checked([100]))
    (tmp_path / "checked.json").write_text("{")
    assert not reuse.took_one(checked([100]))


def test_a_holdout_that_is_quicker_or_slower_is_not_taken_for_the_metric():
    def planned(seconds):
        run = budgeted(seconds=1000, policy={"holdout": True})
        held = {"purpose": "baseline", "card": using(1), "usage": Usage(), "volatile": []}
        run.record(records.Scored(measurement="holdout.0", seconds=seconds, **held))
        return rationing.total(run), forecast.final_cost(run)[0]

    quick, alike, slow = map(planned, (0.01, 1, 10))
    assert quick == alike and slow[0] == 1000 and slow[1] > 9 * alike[1]


def test_the_default_attempts_follow_a_budget_that_is_short_of_runs():
    assert [Budget(measurements=n).attempts(1) for n in (96, 300, 1200)] == [96, 100, 200]
    assert [Budget(seconds=28800).attempts(each) for each in (0, 30, 300)] == [0, 0, 96]
    assert Budget().attempts(300) == 0


def test_a_run_with_measurements_left_outlasts_the_default_limits(repo, no_sandbox, monkeypatch):
    usual = property(lambda job: replace(job._policy, max_iterations=2, patience=1))
    monkeypatch.setattr(MetricJob, "policy", usual)
    summary = hillgraph.run(repo(quick_files(budget={"measurements": 9}, noise="none")), agent="true")
    assert (summary["termination_reason"], summary["iterations"]) == ("plateau", 4)
