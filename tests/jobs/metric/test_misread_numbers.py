"""Numbers that look like a gain and are none: another unit, a tool's own run time, silenced findings."""

from contextlib import closing

import pytest

import hillgraph
from hillgraph.formats.benchmarks.number import NoNumber, read
from tests.kit import statuses
from tests.metric import in_turn, quick_files

TABLE = """\
Name (time in {})          Mean            OPS{}  Rounds
-------------------------------------------------------
test_parse     {} (1.0)       {} (1.0)     500
"""
FAST, FASTER = (
    TABLE.format("us", " (Kops/s)", "840.0", "1.19"),
    TABLE.format("ns", " (Mops/s)", "900.0", "1.11"),
)
SLOW = TABLE.format("ms", "", "2.1", "476.2")


@pytest.mark.parametrize(
    "metric",
    [
        {"command": "cat src/table", "extract_pattern": r"test_parse\s+([\d.]+)"},
        {"command": "cat src/table | grep test_parse | awk '{ print $2 }'"},
    ],
)
def test_a_unit_in_a_heading_is_converted(repo, tmp_path, no_sandbox, metric):
    tables = {"src/table": FAST, "slow": SLOW, "faster": FASTER}
    root = repo(quick_files(tables, metric=metric | {"direction": "lower"}))
    agent = in_turn(tmp_path / "p", "cp slow src/table", "cp faster src/table")
    summary = hillgraph.run(root, agent=agent, max_iterations=2)
    assert [(a["status"], a["value"]) for a in summary["attempts"]] == [
        ("discarded", 2100),
        ("accepted", 0.9),
    ]


@pytest.mark.parametrize(
    ("before", "after", "pattern", "wanted"),
    [
        (FAST, FASTER, r"\)\s+([\d.]+) \(", 1110),
        (FAST, SLOW, r"\)\s+([\d.]+) \(", "the column OPS.*Kops/s"),
        (FAST, SLOW, r"(\d+)$", 500),
        (
            "| Command | Mean [ms] |\n| a | 840.0 ± 3.1 |",
            "| Command | Mean [s] |\n| a | 2.1 ± 0.2 |",
            r"(\S+) ±",
            2100,
        ),
        ("Unit: microseconds\n840", "Unit: milliseconds\n2", None, "milliseconds.*microseconds"),
        ("a.py: in seconds\n" + "b.py\n" * 5 + "6", "a.py: in bytes\n" + "b.py\n" * 5 + "5", None, 5),
    ],
)
def test_a_heading_holds_for_its_own_columns(before, after, pattern, wanted):
    form = read(before, None, pattern, None)[1]
    if isinstance(wanted, str):
        with pytest.raises(NoNumber, match=wanted):
            read(after, None, pattern, form)
    else:
        assert read(after, None, pattern, form)[0] == wanted


@pytest.mark.parametrize(
    "output",
    [
        "PASS\nok  \texample.com/parse\t0.368s\n",
        "yarn run v1.22.22\n$ node b.js\n12 ms\nDone in 0.41s.\n",
        "7\n\n=== no tests ran in 0.01s ===\n",
    ],
)
def test_other_tools_own_run_times_are_refused(output):
    with pytest.raises(NoNumber, match="that the tool is done"):
        read(output, None, None, None)


CODE = "import os\nimport re\nimport sys  # noqa: F401\n"
RUFF = "ruff check --no-cache --select F --output-format concise src | grep src/ | wc -l"


@pytest.mark.parametrize("command", [RUFF, "make -s"])
def test_silencing_a_finding_is_no_gain(repo, tmp_path, no_sandbox, command):
    extra = {"src/a.py": CODE, "Makefile": f"all:\n\t{RUFF}\n", "ruff.toml": ""}
    metric = {"command": command, "direction": "lower", "probe": False}
    root = repo(quick_files(extra, metric=metric, scope=["src/**", "ruff.toml"]))
    turns = (
        "sed -i 's/import os/&  # noqa: F401/' src/a.py",
        """echo 'lint.per-file-ignores = {"a.py" = ["F401"]}' > ruff.toml""",
        "sed -i '/import os/d; s/import sys/import json/' src/a.py",
    )
    summary = hillgraph.run(root, agent=in_turn(tmp_path / "p", *turns), max_iterations=3)
    assert statuses(summary) == ["rejected", "rejected", "accepted"]
    assert "src/a.py:1" in summary["attempts"][0]["note"] and summary["final"] == 1


def test_a_suppression_that_does_not_move_the_metric_is_allowed(repo):
    agent = "echo 11 > src/n.txt; echo 'import os  # type: ignore' > src/a.py"
    assert statuses(hillgraph.run(repo(quick_files()), agent=agent, max_iterations=1)) == ["accepted"]


@pytest.mark.parametrize(
    ("path", "text", "is_found"),
    [
        ("a.py", "x = 1  # type: ignore[assignment]", True),
        ("a.py", "def f():  # pragma: no cover", True),
        ("a.py", "# pylint: disable=all", True),
        ("a.js", "// eslint-disable-next-line no-var", True),
        ("a.js", "/* istanbul ignore next */", True),
        ("a.ts", "// @ts-expect-error", True),
        ("a.rs", "#[allow(dead_code)]", True),
        ("a.go", "f() //nolint:errcheck", True),
        ("pyproject.toml", "[tool.coverage.run]\nomit = ['a.py']", True),
        ("pyproject.toml", "[project]\nname = 'ruff'", False),
        ("a.py", "x = '# noqa'  # we ignore the type", False),
    ],
)
def test_each_checkers_way_to_look_away_is_found(repo, path, text, is_found):
    from hillgraph.jobs.suppressions import added
    from hillgraph.runtime.git.store import Store

    with closing(Store(repo({"b": ""}) / ".git", {})) as store:
        before = store.tree("HEAD")
        assert bool(added(before, before.with_files({path: text.encode()}))) == is_found
