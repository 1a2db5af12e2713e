"""A run keeps to the number, and the unit, that its baseline printed."""

import json

import pytest

import hillgraph
from tests.kit import statuses
from tests.metric import in_turn, put, quick_files

LOWER = {"command": "cat src/n.txt", "direction": "lower"}


def test_a_slowdown_in_a_larger_unit_is_a_loss(repo, tmp_path, no_sandbox):
    agent = in_turn(tmp_path / "notes", put("3.9 s"), put("3 MB"), put("0.5 s"))
    summary = hillgraph.run(
        repo(quick_files({"src/n.txt": "640 ms"}, metric=LOWER)), agent=agent, max_iterations=3
    )
    assert statuses(summary) == ["discarded", "crashed", "accepted"]
    assert "`MB`" in summary["attempts"][1]["note"] and "`ms`" in summary["attempts"][1]["note"]
    assert (summary["outcome"], summary["baseline"], summary["final"]) == ("confirmed", 640, 500)


def test_the_guard_and_the_hold_out_each_keep_their_own_unit(repo, tmp_path, no_sandbox):
    guard = {"command": "cat src/size", "mode": "metric", "direction": "lower"}
    extra = {"src/size": "870 MiB", "src/held": "900 us"}
    root = repo(quick_files(extra, metric=LOWER | {"holdout": "cat src/held"}, guard=guard))
    moves = [f"{put(9)}; echo 2.1 GiB > src/size", f"{put(8)}; echo 1.5 ms > src/held"]
    summary = hillgraph.run(root, agent=in_turn(tmp_path / "notes", *moves), max_iterations=2)
    assert statuses(summary) == ["guard_failed", "accepted"]
    assert "it harms the hold-out (900 without it, 1500 with it)" in summary["left_out"][0]["why"]


def test_of_several_named_numbers_the_one_that_is_read_is_said_and_kept_to(repo, tmp_path, cli, no_sandbox):
    root = repo(quick_files({"src/n.txt": "error: 0.3\nepochs: 12\n"}, metric=LOWER))
    moves = [put("epochs: 12\nerror: 0.3"), put("error: 0.3\nsteps: 1"), put("error: 0.3\nepochs: 9")]
    agent = in_turn(tmp_path / "notes", *moves)
    checked, ran = (
        cli(root, "check", "--agent", agent),
        cli(root, "run", "--agent", agent, "--max-iterations", 3),
    )
    for said in (checked.stdout, ran.stderr):
        assert "`epochs`, is the one that is read" in said and "metric.name" in said
    assert statuses(json.loads(cli(root, "status", "--json").stdout)) == ["discarded", "crashed", "accepted"]
    assert "Metric epochs, on fresh runs: 12 -> 9" in ran.stdout
    assert "epochs fell from 12 to 9" in cli(root, "report", "--markdown").stdout


def test_a_name_finds_its_number_in_long_output(repo):
    command = 'printf \'{"pad": "%030000d", "r": [{"n": %s}], "more": "%030000d"}\' 0 $(cat src/n.txt) 0'
    summary = hillgraph.run(
        repo(quick_files(metric={"command": command, "name": "r.0.n"})), agent=put(11), max_iterations=1
    )
    assert (summary["outcome"], summary["final"], summary["unit"]) == ("confirmed", 11, "metric r.0.n")


def test_a_misspelt_name_is_refused_with_the_names_that_there_are(repo):
    root = repo(quick_files({"src/n.txt": "METRIC a=1\nMETRIC b=2\n"}, metric=LOWER | {"name": "c"}))
    with pytest.raises(hillgraph.InputError, match="It names a, b"):
        hillgraph.run(root, agent="true")
