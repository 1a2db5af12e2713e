"""A benchmark suite as the metric."""

import json

import pytest

import hillgraph
from evals.suites import SUITE, simulate
from hillgraph.formats.benchmarks.number import NoNumber
from hillgraph.jobs.config import Config
from hillgraph.jobs.config.metric import MetricSettings
from hillgraph.jobs.metric.suite import found_in
from hillgraph.jobs.metric.suite_referee import SuiteReferee
from hillgraph.jobs.protocol import Output, Repeats, Scorecard
from hillgraph.runtime.report import pages
from tests.jobs.referees.kit import Run
from tests.kit import git, journal, statuses
from tests.metric import in_turn, put, quick_files


def go(*times):
    return "".join(f"Benchmark{'ABC'[n]}-8 10 {time} ns/op\n" for n, time in enumerate(times)) + "ok  x 0.1s"


def suite(text, private=False, **settings):
    return found_in(Output(text=text, private=private), MetricSettings(command="x", **settings), None)


def test_a_suite_needs_no_setting_and_no_benchmark_may_get_much_worse(repo, tmp_path, cli, no_sandbox):
    root = repo(quick_files({"src/n.txt": go(100, 400)}))
    moves = [go(200, 400), go(10), go(25, 416), go(5, 432)]
    agent = in_turn(tmp_path / "notes", *map(put, moves))
    summary = hillgraph.run(root, agent=agent, max_iterations=4)
    assert statuses(summary) == ["guard_failed", "crashed", "accepted", "guard_failed"]
    notes = [attempt["note"] for attempt in summary["attempts"]]
    assert "`BenchmarkB` has 0 results" in notes[1] and "BenchmarkB is +8.0% against the baseline" in notes[3]
    assert (summary["outcome"], summary["direction"], summary["baseline"]) == ("confirmed", "lower", 200)
    assert summary["final"] == pytest.approx((25 * 416) ** 0.5)
    assert "| BenchmarkA | 100 ns/op | 25 ns/op | -75.0% |" in cli(root, "report", "--markdown").stdout
    assert "<td>416 ns/op</td><td>+4.0%</td>" in pages.html(tmp_path / summary["run_dir"])
    compared = cli(root, "compare", summary["branch"], git(root, "rev-parse", "HEAD"), "--fail-on-regression")
    assert compared.returncode == 4 and "BenchmarkA: 25 ns/op -> 100 ns/op  +300.0%" in compared.stdout


# Stands in for `go test -bench PATTERN`, with 20 noisy benchmarks.
NOISY = """n=$(cat "$0.n" 2>/dev/null || echo 0); echo $((n + 1)) > "$0.n"
case "$2" in .) names=$(seq 0 19);; *) test -e src/picky && exit 1; names=0;; esac
first=$(cat src/n.txt) rest=$(cat src/rest)
for b in $names; do
  echo "BenchmarkN$b 1 $(( (b ? rest : first) + n * 37 % 11 + (n * 7 + b * b) % 3 )) ns/op"
done
"""


def test_repeats_go_to_the_benchmark_that_looks_worse(repo, tmp_path, no_sandbox):
    (script := tmp_path / "go").write_text(NOISY)
    extra = {"src/n.txt": "1000", "src/rest": "1000"}
    metric = {"command": f"sh {script} -bench .", "probe": False}
    moves = [
        f"{put(1300)}; echo {800 - n} > src/rest; {more}" for n, more in enumerate(["", "touch src/picky"])
    ]
    root = repo(quick_files(extra, metric=metric, noise="low"))
    summary = hillgraph.run(root, agent=in_turn(tmp_path / "notes", *moves), max_iterations=2)
    assert statuses(summary) == ["guard_failed"] * 2 and "BenchmarkN0 is +" in summary["attempts"][0]["note"]
    ran = {
        r["draw"]: r["output"]["text"].count("\n")
        for r in journal(summary, "sample")
        if "text" in r["output"]
    }
    # Where the narrower command fails, the whole one is run.
    assert (ran["1.after.0"], ran["1.bound.after.0"], ran["2.bound.after.0"]) == (20, 1, 20)


def test_a_gain_in_one_of_fifty_is_kept_where_the_mean_alone_misses_it():
    assert simulate("one takes 20% less", False, 2, seed=0)["kept"] == 1
    assert simulate("one takes 20% less", False, 2, seed=0, referee=Repeats)["kept"] == 0
    assert simulate("nothing", True, 3, seed=0)["confirmed if compared"] == 0


@pytest.mark.parametrize(
    ("rest", "wobble", "outcome", "said"),
    [
        (100, 0.5, "confirmed", "With the noise of the rest"),
        (102, 4, "inconclusive", "a loss in the rest may outweigh it"),
        (102, 1.5, "no_gain", "no better"),
    ],
)
def test_a_gain_in_one_benchmark_needs_the_whole_score_to_hold(rest, wobble, outcome, said):
    def runs(first, rest, shared):
        for turn, drift in enumerate(shared):
            levels = [(rest if n else first) + drift * wobble + n * (n + turn) % 7 / 50 for n in range(50)]
            times = dict(zip(SUITE.benchmarks, levels, strict=True))
            yield Scorecard(value=SUITE.score(times), dimensions=times, data={"suite": SUITE})

    old, new = [*runs(100, 100, (1, -1, 0, -1, 1, 0))], [*runs(70, rest, (-1, 1, 0, 1, -1, 0))]
    run = Run(SuiteReferee, old, direction="lower")
    run.effort, run.config = "low", Config(metric="go test -bench .")
    end = run.keep(new[0]).conclude(new, old)
    assert end.outcome == outcome and said in f"{end.conclusion} {run.warnings}"


HYPERFINE = (
    "Benchmark 1: a\n  Time (mean ± σ):  13.2 ms ±  1.1 ms\n  Range (min … max): 12 ms … 14 ms  3 runs\n"
)


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        (f"{HYPERFINE}0.0132\n", {}),
        (f"{HYPERFINE}it took 13 ms\n", {}),
        ('{"results": [{"command": "a", "median": 2}]}', {"name": "results.0.median"}),
        (go(1, 2), {"extract_pattern": r"BenchmarkA.* (\d+) ns"}),
        (go(1, 2), {"extract_pattern": "nothing"}),
    ],
)
def test_a_config_that_names_one_number_keeps_to_it(text, settings):
    assert suite(text, **settings) is None


@pytest.mark.parametrize("last", ["make[1]: Leaving directory '/a'", "make: Leaving directory '/a/7'"])
def test_makes_last_line_is_not_the_score(last):
    assert len(suite(f"{go(1, 2)}\n{last}\n").benchmarks) == 2


def test_a_name_is_a_glob_and_hidden_names_stay_hidden():
    assert [*suite(go(1, 2, 3), name="*A").benchmarks] == ["BenchmarkA"]
    with pytest.raises(NoNumber, match=r"`metric.name` matches none.*BenchmarkA, BenchmarkB"):
        suite(go(1, 2), name="Parse*")
    assert [*suite(go(1, 2), private=True).benchmarks] == ["benchmark 1", "benchmark 2"]


def test_a_change_cannot_add_to_the_suite():
    found = suite(go(4, 9))
    assert found.score(found.values(go(4, 9, 0.001))) == 6
    for forged, said in ((f"{go(4, 9)}\n{go(0.001)}", "2 results"), (go(0, 9), "above 0")):
        with pytest.raises(NoNumber, match=said):
            found.values(forged)


def test_times_and_rates_mix_and_units_convert():
    def listed(time, unit, rate):
        rows = [("a", unit, time), ("b", "req/s", rate)]
        return json.dumps([dict(zip(("name", "unit", "value"), row, strict=True)) for row in rows])

    found = suite(listed(800, "ms", 2))
    scores = [
        found.score(found.values(listed(*row))) for row in ((800, "ms", 2), (3.2, "s", 2), (800, "ms", 8))
    ]
    assert (found.sign, scores) == (-1, [20, 40, 10])


@pytest.mark.parametrize(
    ("text", "settings", "said"),
    [
        (go(1, 2), {"direction": "higher"}, "Remove `metric.direction`"),
        ('[{"name": "a", "unit": "points", "value": 1}]', {}, "Set `metric.direction`"),
        ('[{"name": "a", "unit": "ops/s", "value": 1}]', {"holdout": "echo 5 ms"}, "better when lower"),
        ("1", {"max_regression": "2%"}, "remove `metric.max_regression`"),
        ("1", {"max_regression": 5}, "such as `5%`"),
        ("PASS\nok  x 0.1s", {}, "metric.name"),
    ],
)
def test_what_cannot_be_read_without_a_guess_is_refused(repo, text, settings, said):
    root = repo(quick_files({"src/n.txt": text}, metric={"command": "cat src/n.txt", **settings}))
    with pytest.raises(hillgraph.InputError, match=said):
        hillgraph.run(root, agent="true")
