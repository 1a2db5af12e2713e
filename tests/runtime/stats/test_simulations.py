"""Error rates over simulated noise, and properties of any input. They are too slow for `make mutants`."""

import json
import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evals import dear, holdout
from evals import noise as simulation
from hillgraph.runtime.stats.noise_rule import MAX_PAIRS, baseline_scatter, detectable, interval, sequential
from tests.runtime.stats.test_over_cases import gain

numbers = st.floats(-1e12, 1e12)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.lists(numbers, min_size=32, max_size=32),
    st.lists(st.lists(numbers, max_size=4), max_size=3),
    numbers,
    st.sampled_from(list(MAX_PAIRS)),
)
def test_there_is_always_an_answer_at_the_cap(differences, scatter, margin, effort):
    pairs = MAX_PAIRS[effort]
    assert sequential(differences[:pairs], differences[-pairs:], [], scatter, margin, effort) is not None
    low, high = interval(differences[:1], scatter)
    assert -math.inf < low <= differences[0] <= high < math.inf


@pytest.mark.parametrize("pairs", [1, 3, 10])
def test_the_interval_covers_the_truth(pairs):
    draw = random.Random(2)
    covered = 0
    for _ in range(1000):
        scatter = [baseline_scatter([draw.gauss(0, 1) for _ in range(8)])]
        low, high = interval([draw.gauss(3, math.sqrt(2)) for _ in range(pairs)], scatter)
        covered += low < 3 < high
    assert 930 <= covered <= 990


@pytest.mark.parametrize("effort", list(MAX_PAIRS))
def test_each_effort_finds_the_gain_it_calls_detectable(effort):
    def rule(metric):
        return simulation.Hillgraph(metric, effort)

    least = detectable([[-1, 1]], effort)  # a noise of exactly 1
    assert simulation.simulate(rule, "normal", least, 40, seed=7)["accepted"] > 0.72
    assert simulation.simulate(rule, "spiky", 0, 40, seed=7)["accepted"] < 0.05


def test_the_evaluation_writes_its_results(tmp_path, capsys):
    simulation.main(["--runs", "3", "--out", str(tmp_path / "noise.json")])
    rows = json.loads((tmp_path / "noise.json").read_text())["rows"]
    assert {row["rule"] for row in rows} == set(simulation.RULES)
    assert "| keep-if-better | normal | 0 |" in capsys.readouterr().out


def test_the_evaluation_takes_recorded_series(tmp_path, capsys):
    draw, file, out = random.Random(3), tmp_path / "series.json", tmp_path / "out.json"
    file.write_text(json.dumps([{"better": "lower", "values": [draw.gauss(9, 2) for _ in range(200)]}]))
    simulation.main(["--runs", "2", "--series", str(file), "--out", str(out)])
    assert json.loads(out.read_text())["rows"][2]["accepted"] > 0.8
    file.write_text('[{"values": [1]}]')
    with pytest.raises(SystemExit):
        simulation.main(["--series", str(file), "--out", str(out)])
    assert "is not a list of {values, better}" in capsys.readouterr().err


@pytest.mark.parametrize("scene", [{}, {"lanes": 4, "noise": "flaky", "measurements": 48, "nights": 2}])
def test_a_dear_night_keeps_to_its_budget_and_spends_it_on_attempts(scene):
    night = dear.one("7", **scene)
    assert night["measurements"] <= 96 and night["attempts"] >= 60 and night["gain"] > night["their gain"] / 2


@pytest.mark.parametrize("size", [1, 7, 12])
def test_every_holdout_of_a_size_together_keeps_the_level(size):
    for chances in holdout.NOTHING.values():
        found = holdout.measure(chances, size)
        assert found["covered"] >= 0.95 and found["confirmed_if_extended"] <= 0.01


scores = st.integers(0, 20).map(lambda tenths: tenths / 10)  # some are beyond the scale


@settings(max_examples=60, deadline=None)
@given(st.lists(st.tuples(scores, scores), min_size=1, max_size=12), scores, st.sampled_from([1, -1]))
def test_a_worse_case_never_raises_the_lower_bound(pairs, drop, sign):
    old, new = zip(*pairs, strict=True)
    worse = (new[0] - sign * drop, *new[1:])
    assert gain(old, worse, sign=sign).low <= gain(old, new, sign=sign).low + 1e-4
