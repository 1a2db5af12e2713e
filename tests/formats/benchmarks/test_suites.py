"""Each sample is made up, in its tool's layout. `make suites` runs the real tools."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hillgraph.formats.benchmarks import suites

GO = """goos: linux
pkg: x/a
BenchmarkRead/size-10-8   \t  500\t   2310 ns/op\t  12 B/op
BenchmarkSame-8 \ta line that it logs
     100\t 7.5 ns/op
pkg: x/b
BenchmarkSame-8 \t 100\t 9 ns/op
BenchmarkSame-8 \t 100\t 11 ns/op
ok  \tx/b\t0.368s
"""
GO_READ = {"BenchmarkRead/size-10": "2310 ns/op", "x/a BenchmarkSame": "7.5 ns/op"}
GO_READ["x/b BenchmarkSame"] = "9 ns/op, 11 ns/op"
RUNS = [{"warmups": [[1, 9]]}, {"values": [1, 2]}, {"values": [7]}]
SAMPLES = {
    "go": (GO, GO_READ),
    "go -json": (
        "".join(
            json.dumps({"Action": "output", "Output": GO[n : n + 9]}) + "\n" for n in range(0, len(GO), 9)
        ),
        GO_READ,
    ),
    "pytest": (
        "Name (time in us)      Min          Median        OPS (Kops/s)\n-----\n"
        "test_é[a b]   1.0 (1.0)   1,200.5 (>1000.0)   3.0 (inf)\n-----\n\n"
        "Name (time in ms)     Mean  Rounds\n-----\n"
        "test_b (NOW)   2.5   9\ntest_b (0001_ab)   3.5   9\n-----\n",
        {"test_é[a b]": "1200.5 us", "test_b": "2.5 ms"},
    ),
    "pytest json, which outranks its text": (
        "Name (time in ms)     Mean\n-----\nt   2.5\n-----\n"
        + json.dumps({"benchmarks": [{"name": "t", "fullname": "a.py::t", "stats": {"median": 0.002}}]}),
        {"t": "0.002 s"},
    ),
    "pyperf": (
        "....\nsort it: Mean +- std dev: 2.30 us +- 0.15 us\n"
        "### nbody ###\nMean +- std dev: 1.1 sec +- 0.1 sec\n",
        {"sort it": "2.3 us", "nbody": "1.1 sec"},
    ),
    "pyperf json": (json.dumps({"metadata": {"name": "a"}, "benchmarks": [{"runs": RUNS}]}), {"a": "2 s"}),
    "libtest": ("test a::b   ... bench:      18,794.12 ns/iter (+/- 440.25)\n", {"a::b": "18794.1 ns/iter"}),
    "criterion": (
        "fib 20    time:   [26.0 µs 26.2 µs 26.5 µs]\n       change:\n          time:   [−1.1% +0.2% +1.0%]\n"
        "a/very/long/name\n          time:   [990.0 ms 1.0100 s 1.1 s]\n    thrpt:  [1 B/s 2 B/s 3 B/s]\n",
        {"fib 20": "26.2 µs", "a/very/long/name": "1.01 s"},
    ),
    "cargo-criterion": (
        '{"reason": "benchmark-complete", "id": "a", "typical": {"estimate": 5, "unit": "ns"}}\n'
        '{"reason": "group-complete"}\n',
        {"a": "5 ns"},
    ),
    "hyperfine": (
        "Benchmark 1: ./a -n 1\n  Time (mean ± σ):   980.2 ms ±   1.1 ms    [User: 1.2 ms, System: 0.7 ms]\n",
        {"./a -n 1": "980.2 ms"},
    ),
    "hyperfine json": ('{"results": [{"command": "a", "mean": 3, "median": 2}]}', {"a": "2 s"}),
    "google": (
        "Benchmark    Time    CPU   Iterations\nA/8   5 us   5 us   10\nA/8   9 us   9 us   10\n"
        "A/8_mean   6 us   7 us   2\nA/8_median   7 us   7 us   2\nA/8_stddev   1 us   1 us   2\n"
        "A/8_cv   2.21 %   2.00 %   2\nfind_median   1.2e+04 ns   3 ns   10 bytes_per_second=2M/s\n",
        {"A/8": "7 us", "find_median": "12000 ns"},
    ),
    "google json": (
        '{"benchmarks": [{"name": "A", "real_time": 4, "time_unit": "ms"}, {"name": "A_RMS", "rms": 1},'
        '{"name": "B", "real_time": 0, "time_unit": "ns", "error_occurred": true}]}',
        {"A": "4 ms"},
    ),
    "jmh": (
        "Benchmark   (n)   Mode  Cnt   Score   Error   Units\nB.a   10  thrpt   5  1234,500 ± 1,0   ops/s\n"
        "B.a:gc.alloc.rate   10  thrpt   5  3.000 ± 1.0  MB/sec\nB.b   N/A   avgt    2.500     ns/op\n",
        {"B.a 10": "1234.5 ops/s", "B.b": "2.5 ns/op"},
    ),
    "jmh json": (
        '[{"benchmark": "B.a", "mode": "ss", "params": {"n": "1"},'
        '"primaryMetric": {"score": 2, "scoreUnit": "s/op"}}]',
        {"B.a 1": "2 s/op"},
    ),
    "vitest": (
        " ✓ a.bench.js > sort 533ms\n     name   hz   min   max  mean  p75  p99  p995  p999  rme  samples\n"
        "   · size 10  1,185.50  0.1  6.2  0.8  0.5  0.1  0.1  0.2  ±49.23%    35561\n\n" * 2,
        {"size 10": "1185.5 ops/s"},
    ),
    "vitest json": (
        '{"files": [{"groups": [{"fullName": "a", "benchmarks": [{"name": "b", "hz": 3}]}]}]}',
        {"b": "3 ops/s"},
    ),
    "a list": ('[{"name": "load", "unit": "Percent", "value": 50}]', {"load": "50 Percent"}),
    "other output": ('Benchmarking 3 files\nloss: 0.5\n{"results": [1], "benchmarks": 2}\n[{"name": 1}]', {}),
}


def shown(output):
    found = suites.read(output).items()
    return {name: ", ".join(f"{value:g} {unit}" for value, unit in result.values) for name, result in found}


@pytest.mark.parametrize(("output", "wanted"), SAMPLES.values(), ids=SAMPLES)
def test_each_tool_is_read_however_its_lines_end(output, wanted):
    assert shown(output) == wanted
    assert shown("\ufeff\x1b[1m" + output.replace("\n", " \x1b[0m\r\n")) == wanted


@given(st.sampled_from([output for output, _ in SAMPLES.values()]), st.data())
def test_damaged_output_raises_nothing(output, data):
    start, end = sorted(data.draw(st.integers(0, len(output))) for _ in "ab")
    found = suites.read(output[:start] + data.draw(st.text(' \n,.:[]{}"-9e', max_size=3)) + output[end:])
    assert all(isinstance(value, float) for result in found.values() for value, _ in result.values)


@pytest.mark.parametrize(
    ("units", "sign"), [("ns/op s cycles/iter MB", -1), ("ops/ms MB/s req/sec hz", 1), ("Percent points", 0)]
)
def test_a_unit_says_which_is_better(units, sign):
    assert {*map(suites.sign, units.split())} == {sign}


def test_only_plain_names_go_into_a_command():
    names = ["BenchmarkA/x=1", "BenchmarkB"]
    assert suites.selecting("go test", "go test -bench=. ./...", names) == (
        "go test -bench '^(BenchmarkA|BenchmarkB)$' ./..."
    )
    assert suites.selecting("go test", "make bench", names) is None
    assert suites.selecting("pytest-benchmark", "pytest", ["test_a'; id"]) is None


def test_a_decimal_comma_is_not_dropped():
    assert not suites.read('[{"name": "a", "unit": "ms", "value": "12,5"}]')


def test_a_go_benchmark_that_prints_and_fills_its_column_of_runs_is_read():
    text = (
        "BenchmarkA-2   \thi\nhi\n19580371\t         7.5 ns/op\nBenchmarkB-2   \t    1194\t     99407 ns/op\n"
    )
    assert [*suites.read(text)] == ["BenchmarkA", "BenchmarkB"]
