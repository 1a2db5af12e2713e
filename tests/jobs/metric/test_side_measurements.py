import sys

import pytest

import hillgraph
from hillgraph.runtime.stats.slowdown import surely_slower
from tests.kit import statuses
from tests.metric import in_turn, put, quick_files

HOG = f"{sys.executable} -ISc 'b\"x\" * 80_000_000'"


def test_every_sample_has_its_costs_and_they_can_be_bounded(repo, tmp_path, no_sandbox):
    metric = {"command": "sh src/work; echo cpu_s=77; cat src/n.txt", "constraints": "peak_mb <= 50MB"}
    agent = in_turn(tmp_path / "briefs", f"{put(20)}; cp hog src/work", put(11))
    root = repo(quick_files({"src/work": "", "hog": HOG}, metric=metric))
    summary = hillgraph.run(root, agent=agent, max_iterations=2)
    assert (
        statuses(summary) == ["guard_failed", "accepted"] and "peak_mb is" in summary["attempts"][0]["note"]
    )
    assert summary["numbers"]["cpu_s"]["final"] == 77  # the command's own outranks ours
    assert summary["numbers"]["wall_s"]["final"] > 0


def test_memory_is_the_commands_own_in_the_sandbox(repo, sandboxed):
    root = repo(quick_files({"src/work": "", "hog": HOG}, metric="sh src/work; cat src/n.txt"))
    peak = hillgraph.run(root, agent=f"{put(20)}; cp hog src/work", max_iterations=1)["numbers"]["peak_mb"]
    assert peak["baseline"] < 30 and 80 < peak["final"] < 120


@pytest.mark.parametrize(
    ("tool", "status"), [("", "discarded"), ("# as hyperfine does", "accepted"), ("# go run .", "accepted")]
)
def test_work_that_is_moved_out_of_a_timer_is_no_gain(repo, no_sandbox, tool, status):
    metric = {"command": f"sh src/work; echo $(cat src/n.txt) ms {tool}", "direction": "lower"}
    root = repo(quick_files({"src/work": ""}, metric=metric))
    summary = hillgraph.run(root, agent=f"{put(1)}; echo sleep 0.5 > src/work", max_iterations=1)
    assert statuses(summary) == [status]
    assert tool or "its whole command went from" in summary["attempts"][0]["note"]


@pytest.mark.parametrize(
    ("after", "answer"),
    [
        ([2.0], None),
        ([1.2, 1.2], False),
        ([1.5, 1.52, 1.49, 1.5], None),
        ([1.5, 1.52, 1.49, 1.5, 1.51], True),
        ([1.0, 3.0, 1.0, 1.01, 1.0, 1.0, 1.02, 1.0, 1.0, 1.0], False),
    ],
)
def test_a_slowdown_has_to_be_sure_and_over_a_quarter(after, answer):
    before = [1.0, 1.01, 0.99, 1.02, 1.0] * 2
    assert surely_slower(before[: len(after)], after) is answer
