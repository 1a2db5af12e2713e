"""Real benchmark tools. `make suites` runs this. Each has two benchmarks, and `slow` does far more work."""

# ruff: noqa: E501

import os
import re
import subprocess
from pathlib import Path

import pytest

from hillgraph.formats.benchmarks import suites
from hillgraph.jobs.config.metric import MetricSettings
from hillgraph.jobs.metric import job
from hillgraph.jobs.metric.suite import found_in
from hillgraph.jobs.protocol import Output
from tests.kit import write

INSTALLED = Path(__file__).resolve().parents[3] / "build/suites"
FILES = {
    "work.py": "def churn(n):\n    t = 0\n    for i in range(n):\n        t += i\n    return t\n",
    "test_work.py": "from work import churn\ndef test_fast(benchmark): benchmark(churn, 10)\n"
    "def test_slow(benchmark): benchmark(churn, 100000)\n",
    "timed.py": "import pyperf, work\nrunner = pyperf.Runner()\nrunner.bench_func('fast', work.churn, 10)\n"
    "runner.bench_func('slow', work.churn, 100000)\n",
    "go.mod": "module example.com/work\ngo 1.16\n",
    "work.go": "package work\n//go:noinline\nfunc churn(n int) (t int) { for i := 0; i < n; i++ { t ^= t*3 + i }; return }\n",
    "work_test.go": 'package work\nimport "testing"\n'
    'func Benchmark_fast(b *testing.B) { println("hi"); for i := 0; i < b.N; i++ { churn(10) } }\n'
    "func Benchmark_slow(b *testing.B) { for i := 0; i < b.N; i++ { churn(100000) } }\n",
    "cpp/work.cc": "#include <benchmark/benchmark.h>\n"
    "void churn(benchmark::State& s, int n) { for (auto _ : s) for (int i = 0; i < n; i++) benchmark::ClobberMemory(); }\n"
    "void fast(benchmark::State& s) { churn(s, 10); }\nvoid slow(benchmark::State& s) { churn(s, 100000); }\n"
    "BENCHMARK(fast);\nBENCHMARK(slow)->Unit(benchmark::kMicrosecond);\nBENCHMARK_MAIN();\n",
    "work.mjs": "export function churn(n) { let t = 0; for (let i = 0; i < n; i++) t ^= t * 3 + i; return t }\n",
    "work.bench.mjs": "import {bench} from 'vitest'\nimport {churn} from './work.mjs'\n"
    "bench('fast', () => { globalThis.t = churn(10) }, {time: 20})\n"
    "bench('slow', () => { globalThis.t = churn(1e6) }, {time: 200})\n",
    "Cargo.toml": '[package]\nname = "work"\nversion = "0.1.0"\nedition = "2021"\n',
    "src/lib.rs": "#![feature(test)]\nextern crate test;\n"
    "fn churn(n: u32) { for i in 0..n { test::black_box(i); } }\n"
    "#[bench] fn fast(b: &mut test::Bencher) { b.iter(|| churn(10)) }\n"
    "#[bench] fn slow(b: &mut test::Bencher) { b.iter(|| churn(100000)) }\n",
}
PYTEST, PYPERF = "python3 -m pytest --benchmark-max-time=0.05", "python3 timed.py -p1 -n2 --min-time 0.01"
GO, HYPERFINE = "go test -bench . -benchtime 100ms", "hyperfine -N -r3 -n fast true -n slow 'sleep 0.4'"
GOOGLE = "(test -e g || c++ cpp/work.cc -lbenchmark -o g) && ./g --benchmark_min_time=0.01s"
THEN = "out.json >/dev/null && cat out.json"
COMMANDS = [
    *(GO, f"{GO} -count 2 -benchmem -json"),
    *(PYTEST, f"{PYTEST} --benchmark-json {THEN}"),
    *(PYPERF, f"{PYPERF} -o {THEN}"),
    *(HYPERFINE, f"{HYPERFINE} --export-json {THEN}"),
    *(f"{GOOGLE} --benchmark_repetitions=2", f"{GOOGLE} --benchmark_format=json"),
    *("vitest bench --run", f"vitest bench --run --outputJson {THEN}"),
    *(
        "cargo +nightly bench --offline",
        "cargo +nightly bench --offline -- -Z unstable-options --format json",
    ),
]


@pytest.fixture
def printed(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{INSTALLED}/venv/bin:{INSTALLED}/node_modules/.bin:{os.environ['PATH']}")
    write(tmp_path, FILES)
    (tmp_path / "node_modules").symlink_to(INSTALLED / "node_modules")
    return lambda command: subprocess.check_output(command, shell=True, cwd=tmp_path, text=True)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_real_tool_is_read_and_can_repeat_one_benchmark(command, printed):
    suite = found_in(Output(text=(text := printed(command))), MetricSettings(command=command), None)
    fast, slow = names = sorted(suite.benchmarks)
    assert [name[-4:] for name in names] == ["fast", "slow"]
    amounts = {
        n: v * suites.factor(suite.benchmarks[n].unit, suite.unit) for n, v in suite.values(text).items()
    }
    assert (amounts[fast] / amounts[slow]) ** suite.sign > 10
    if command.startswith((GO, PYTEST, GOOGLE)):
        assert [*suites.read(printed(suites.selecting(suite.tool, command, [slow])))] == [slow]


@pytest.mark.parametrize(
    ("command", "tool"),
    [
        (GO, "go test"),
        (PYTEST, "pytest-benchmark"),
        (PYPERF, "pyperf"),
        ("vitest bench --run", "vitest"),
        ("""node -e 'import("./work.mjs").then(work => work.churn(2e8))'""", ""),
    ],
)
def test_the_profile_names_the_hot_function(command, tool, printed):
    assert re.search(r"\d%.*churn", printed(job.profiled(command, tool)))
