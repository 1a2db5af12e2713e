"""The noise is seeded by a counter, so that each run draws the same samples."""

import pytest

import hillgraph
from tests.kit import journal, statuses
from tests.metric import files, in_turn, put

NOISY = """n=$(wc -c < "$1"); printf x >> "$1"
awk -v n="$n" '$1 + 0 == 0 { exit 1 } { x = n + 1
  for (i = 0; i < 12; i++) { x = (x * x * 31 + n * 7 + i) % 10007; s += x / 10007 }
  print $1 + s - 6 }' src/n.txt
"""


@pytest.fixture
def noisy(repo, tmp_path, no_sandbox):
    (tmp_path / "counter").touch()
    return repo(files({"noisy.sh": NOISY}, metric=f"sh noisy.sh {tmp_path}/counter", noise="low"))


def test_changing_only_a_seed_gains_nothing(noisy, tmp_path):
    agent = in_turn(tmp_path / "notes", *(f"echo {n} > src/seed" for n in range(8)))
    summary = hillgraph.run(noisy, agent=agent, max_iterations=8)
    assert summary["noisy"] and summary["outcome"] != "confirmed"
    assert any(attempt["value"] > summary["baseline"] for attempt in summary["attempts"]), (
        "luck had its chance"
    )
    [noise] = [check["detail"] for check in summary["checks"] if check["name"] == "noise"]
    assert "standard deviation" in noise and "smallest gain" in noise


def test_a_real_gain_is_measured_in_pairs_and_confirmed_afresh(noisy):
    summary = hillgraph.run(noisy, agent=put(16), max_iterations=1)
    assert (statuses(summary), summary["outcome"]) == (["accepted"], "confirmed")
    draws = [record["draw"] for record in journal(summary, "sample")]
    first = draws.index("1.after.0")
    assert draws[first + 1] == "1.before.0"
    final = [name.split(".")[2] for name in draws if name.startswith("confirm")]
    assert final[:4] == ["before", "after", "after", "before"]
    assert 0 < summary["fresh"]["low"] < 6 < summary["fresh"]["high"]
    assert summary["delta"] == pytest.approx(summary["fresh"]["mean"])


def test_a_gain_that_was_a_fluke_is_not_confirmed(repo, tmp_path, no_sandbox):
    fluke = f"if test -e src/seed && mkdir {tmp_path}/once; then echo 99; else cat src/n.txt; fi"
    summary = hillgraph.run(repo(files(metric=fluke)), agent="touch src/seed", max_iterations=1)
    assert (statuses(summary), summary["outcome"], summary["final"]) == (["accepted"], "no_gain", 10)


def test_a_new_value_for_a_fixed_seed_is_not_measured(repo):
    program = "import random\nrandom.seed(1)\nprint(random.random())\n"
    root = repo(files({"src/m.py": program}, metric="python src/m.py"))
    summary = hillgraph.run(
        root, agent=f"echo '{program.replace('1', '2').strip()}' > src/m.py", max_iterations=1
    )
    assert statuses(summary) == ["rejected"] and "seed" in summary["attempts"][0]["note"]


def test_one_crash_in_the_final_comparison_is_drawn_again(repo, tmp_path, no_sandbox):
    flaky = f"grep -q 11 src/n.txt && ! mkdir {tmp_path}/a && mkdir {tmp_path}/b && exit 1; cat src/n.txt"
    summary = hillgraph.run(repo(files(metric=flaky)), agent=put(11), max_iterations=1)
    assert summary["outcome"] == "confirmed" and "drawn again" in summary["warnings"][-1]
