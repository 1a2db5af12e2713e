"""Which metric a goal asks for, and the benchmark suite that a repository has."""

import re
import shlex
from collections.abc import Mapping
from typing import Literal

from hillgraph.jobs.contract.toolchain import MAKEFILES
from hillgraph.jobs.metric.referee import ABOUT_SPEED
from hillgraph.jobs.scaffold.detect import Proposal
from hillgraph.runtime.git.store import Tree

_WORDS = {
    "speed": ABOUT_SPEED,
    "memory": r"\b(memory (use|usage|footprint)|(less|peak|reduce( the)?|lower( the)?) (memory|ram|rss))\b",
    "loss": r"\b((?<!data )(?<!packet )loss|perplexity|r?mse|(validation|prediction) error)\b|bpb",
    "accuracy": r"\b(accura(cy|te)|f1|auc)\b",
    "size": r"\b(simplif|simpler|(less|dead|duplicated?) code|code (shorter|smaller)|shorten the code)",
    "coverage": r"\b(coverage|untested|(add|more|write) (unit )?tests)\b",
    "lint": r"\b(lint|ruff)",
}
_NOT_BENCHMARKED = r"(?i)\b(build|compil\w+|tests|test suite|ci|start.?up|imports?|install\w*)\b"
# What a benchmark that the mutator writes has to print.
WRITTEN: dict[str, tuple[Literal["higher", "lower"], str]] = {
    "speed": ("lower", "the time that the work took, such as `time: 81.2 ms`"),
    "memory": ("lower", "the most memory that the work used, such as `peak: 81.2 MB`"),
    "loss": ("lower", "the loss on data that was not trained on, such as `loss: 0.812`"),
    "accuracy": ("higher", "the accuracy on data that was not trained on, such as `accuracy: 0.812`"),
}


def metric_for(goal: str) -> str:
    """The one that is mentioned first, as in "simplify it, and make it no slower". Empty if none is."""
    found = {name: word.start() for name, words in _WORDS.items() if (word := re.search(words, goal, re.I))}
    return min(found, key=found.__getitem__, default="")


def written(name: str, tree: Tree) -> tuple[Proposal, str]:
    """A benchmark that has yet to be written, and its folder."""
    folder = (
        "benchmark" if not (tree.has_folder("benchmark") or tree.exists("benchmark")) else "benchmark-new"
    )
    return Proposal(f"Improve the {name}", f"sh {folder}/run.sh", WRITTEN[name][0], f"the {name}"), folder


def suite(tree: Tree, tools: Mapping[str, str], goal: str) -> tuple[Proposal, list[str]] | None:
    """The repository's benchmarks, if they can stand for the goal, and their files."""

    def holding(pattern: str, *globs: str) -> list[str]:
        paths = tree.match([*globs, "!**/node_modules/**", "!**/vendor/**"])
        return [p for p in paths if (tree.size(p) or 0) < 2**20 and re.search(pattern.encode(), tree.read(p))]

    package = tree.read("package.json").decode(errors="replace") if tree.exists("package.json") else ""
    pytest = tools["test"] if tools.get("test", "").endswith("pytest") else "python3 -m pytest"
    if re.search(_NOT_BENCHMARKED, goal):
        return None
    if tree.exists("go.mod") and (files := holding(r"(?m)^func Benchmark", "*_test.go")):
        command = "go test -run '^$' -bench . -benchtime 100ms ./..."
    elif files := holding(r"def \w+\([^)]*\bbenchmark\b", "test_*.py", "*_test.py", "bench*.py"):
        folders = {path.rpartition("/")[0] for path in files}
        are_tests = all(re.search(r"(^|/)test_[^/]*$|_test\.py$", path) for path in files)
        places = sorted(folders) if are_tests and all("bench" in each for each in folders) else files
        options = (
            "--benchmark-enable --benchmark-only --benchmark-max-time=0.1 --benchmark-columns=median,rounds"
        )
        command = f"{pytest} -q {shlex.join(places)} {options}"
    elif files := holding(r"pyperf\.Runner\(", "*.py"):
        command = " && ".join(f"python3 {shlex.quote(path)} --fast --quiet" for path in files)
    elif tree.exists("Cargo.toml") and (
        files := holding(r"criterion_group|#\[bench\]", "**/benches/**/*.rs")
    ):
        command = "cargo bench"
    elif "vitest" in package and (files := tree.match(["*.bench.*", "*.benchmark.*"])):
        command = "npx --no vitest bench --run"
    elif holding("jmh", "/build.gradle*") and (files := tree.match(["**/src/jmh/**"])):
        command = "./gradlew jmh --rerun" if tree.exists("gradlew") else "gradle jmh --rerun"
    elif holding(r"(?m)^bench *:(?!=)", *(f"/{name}" for name in MAKEFILES)) and (
        files := holding(r"benchmark/benchmark\.h|hyperfine", "*.{cc,cpp,cxx,sh}", *MAKEFILES)
    ):
        command = "make -s bench"
    else:
        return None
    return Proposal("Make the benchmarks faster", command, None, "the project's own benchmarks"), files
