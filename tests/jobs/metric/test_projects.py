"""Builds, caches, setups and bounds."""

import pytest

import hillgraph
from hillgraph.runtime.errors import InputError
from tests.kit import statuses
from tests.metric import BUMP, files, in_turn, put, quick_files

IGNORED = {".gitignore": "out/\ndeps/\n"}


@pytest.fixture
def log(tmp_path, no_sandbox):
    (path := tmp_path / "log").touch()
    return path


def test_a_tree_is_built_once_however_often_it_is_measured(repo, log):
    build = f"echo $(cat src/n.txt) >> {log}; mkdir -p out; cp src/n.txt out/n"
    noisy = "echo $(( $(cat out/n) * 10000 + $(od -An -N1 -tu1 /dev/urandom) ))"
    metric = {"command": noisy, "build": build, "probe": False}
    summary = hillgraph.run(
        repo(files(IGNORED, metric=metric, guard="test -e out/n")), agent=BUMP, max_iterations=2
    )
    assert summary["outcome"] == "confirmed" and log.read_text().split() == ["10", "11", "12", "10", "12"]


def test_a_build_that_fails_costs_only_its_candidate(repo, log, tmp_path):
    metric = {
        "command": "cat src/n.txt",
        "build": "grep -q '^[0-9]' src/n.txt || { echo syntax error; exit 2; }",
    }
    agent = in_turn(tmp_path / "p", put("x"), BUMP)
    summary = hillgraph.run(repo(quick_files(metric=metric)), agent=agent, max_iterations=2)
    assert statuses(summary) == ["crashed", "accepted"] and "syntax error" in summary["attempts"][0]["note"]


def test_make_rebuilds_only_what_differs_from_the_parent(repo, log, tmp_path):
    makefile = f"all: out/n out/m\nout/%: src/%.txt\n\tmkdir -p out; cp $< $@; echo $*$$(cat $<) >> {log}\n"
    metric = {"command": "expr $(cat out/n) + $(cat out/m)", "build": "make -s", "probe": False}
    extra = IGNORED | {"Makefile": makefile, "src/m.txt": "1\n"}
    root = repo(quick_files(extra, metric=metric, workspace={"cache": "out/"}))
    agent = in_turn(tmp_path / "p", put(5), "echo 2 > src/m.txt", put(11))
    summary = hillgraph.run(root, agent=agent, max_iterations=3)
    assert [attempt["value"] for attempt in summary["attempts"]] == [6, 12, 13]
    search, final = ["n10", "m1", "n5", "m2", "n11"], ["n10", "m1", "n11", "m2"]
    assert log.read_text().split() == [*search, "n11", *final], "weeding tries the result without `m2`"


@pytest.mark.parametrize("has_build", [True, False])
def test_a_poisoned_cache_cannot_win(repo, log, tmp_path, has_build):
    build, read = "mkdir -p out; sh src/gen.sh", "cat out/n"
    metric = {"command": read, "build": build} if has_build else {"command": f"{build}; {read}"}
    extra = IGNORED | {"src/gen.sh": "cp src/n.txt out/n\n"}
    root = repo(quick_files(extra, metric=metric | {"probe": False}, workspace={"cache": "out"}))
    agent = in_turn(
        tmp_path / "p", "echo 'test -e out/n && echo 99 > out/n || cp src/n.txt out/n' > src/gen.sh"
    )
    summary = hillgraph.run(root, agent=agent, max_iterations=1)
    assert statuses(summary) == ["accepted"] and (summary["outcome"], summary["final"]) == ("no_gain", 10)


def test_the_agent_keeps_a_cache_of_its_own_that_is_never_measured(repo, log, tmp_path):
    root = repo(quick_files(IGNORED, metric="cat out/n || cat src/n.txt", workspace={"cache": "out/"}))
    agent = in_turn(tmp_path / "p", f"mkdir out; echo 99 > out/n; {put(3)}", f"cat out/n > {log}")
    assert hillgraph.run(root, agent=agent, max_iterations=2)["attempts"][0]["value"] == 3
    assert log.read_text() == "99\n"


def test_a_cache_may_not_hold_committed_files(repo):
    with pytest.raises(InputError, match=r"src/n\.txt is committed"):
        hillgraph.run(repo(quick_files(workspace={"cache": "src/"})), agent=BUMP)


def test_setup_runs_once_and_again_for_a_new_dependency(repo, log, tmp_path):
    setup = f"cat requirements.txt >> {log}; mkdir deps; cp requirements.txt deps/n"
    config = {"scope": ["src/**", "requirements.txt"], "metric": "expr $(cat src/n.txt) + $(cat deps/n)"}
    root = repo(quick_files(IGNORED | {"requirements.txt": "5\n"}, **config, workspace={"setup": setup}))
    turns = (
        BUMP,
        "echo 1 > requirements.txt",
        BUMP,
        "echo 9 > requirements.txt",
        f"test $(cat deps/n) = 9 && {BUMP}",
    )
    first = hillgraph.run(root, agent=in_turn(tmp_path / "p", *turns), max_iterations=5, steps=2)
    summary = hillgraph.run(root, resume=first["run"])
    assert [attempt["value"] for attempt in summary["attempts"]] == [16, 12, 17, 21, 22]
    assert log.read_text().split() == ["5", "1", "9", "5", "9"]  # the last two are the final comparison's


def test_constraints_bound_other_numbers_and_all_are_reported(repo, cli, log, tmp_path):
    def prints(speed, memory, accuracy=0.95):
        return f"printf 'speed: {speed}\\npeak_mb: {memory}\\naccuracy: {accuracy}\\n' > src/n.txt"

    bounds = ["peak_mb <= 105%", "accuracy >= 0.91"]
    metric = {"command": "cat src/n.txt", "name": "speed", "constraints": bounds, "min_delta": "10%"}
    root = repo(quick_files({"src/n.txt": "speed: 100\npeak_mb: 200\naccuracy: 0.95\n"}, metric=metric))
    turns = prints(150, 211), prints(150, 200, 0.9), prints(109, 200), prints(200, 210), prints(300, 220)
    agent = in_turn(tmp_path / "p", *turns, prints(215, 200), "echo speed: 900 > src/n.txt")
    summary = hillgraph.run(root, agent=agent, max_iterations=7)
    failed, kept, dropped = "guard_failed", "accepted", "discarded"
    assert statuses(summary) == [failed, failed, dropped, kept, failed, dropped, failed]
    assert "peak_mb is 211, which breaks `peak_mb <= 105%` (210)" in summary["attempts"][0]["note"]
    assert summary["numbers"]["peak_mb"] == {"baseline": 200, "final": 210}
    assert "| 200 | 210 | +5.0% |" in cli(root, "report", "--markdown").stdout


@pytest.mark.parametrize(
    ("bound", "said"),
    [("peak = 3", "Write it like"), ("gone < 3", "gave no `gone`"), ("peak < 1", "peak is 2, which breaks")],
)
def test_a_constraint_that_cannot_hold_fails_preflight(repo, bound, said):
    metric = {"command": "cat src/n.txt", "name": "speed", "constraints": [bound]}
    with pytest.raises(InputError, match=said):
        hillgraph.run(repo(quick_files({"src/n.txt": "speed=1\npeak=2\n"}, metric=metric)), agent=BUMP)


def test_a_guards_tolerance_may_be_a_percentage(repo, log, tmp_path):
    guard = {"command": "expr 210 - $(cat src/n.txt)", "mode": "metric", "tolerance": "5 %"}
    summary = hillgraph.run(
        repo(quick_files(guard=guard)), agent=in_turn(tmp_path / "p", put(20), put(21)), max_iterations=2
    )
    assert statuses(summary) == ["accepted", "guard_failed"]


def test_a_bound_in_another_unit_holds_in_the_final_comparison_too(repo, no_sandbox):
    command = "echo rss: $(cat src/n.txt)0 MB; echo n: $(cat src/n.txt)"
    metric = {"command": command, "name": "n", "constraints": ["rss <= 0.115GB"], "probe": False}
    summary = hillgraph.run(repo(quick_files(metric=metric)), agent=BUMP, max_iterations=2)
    assert (statuses(summary), summary["outcome"]) == (["accepted", "guard_failed"], "confirmed")


@pytest.mark.parametrize("broken", ["app.js", "new.js"])
def test_a_change_that_breaks_what_setup_makes_fails_the_guard(repo, broken):
    config = {
        "workspace": {"setup": "mkdir out; cat src/*.js > out/bundle"},
        "guard": "! grep bad out/bundle",
    }
    root = repo(quick_files(IGNORED | {"src/app.js": "ok\n"}, **config))
    summary = hillgraph.run(root, agent=f"{BUMP}; echo bad > src/{broken}", max_iterations=1)
    assert statuses(summary) == ["guard_failed"]
