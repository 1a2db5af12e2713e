"""`search.strategy: tree`, through whole runs."""

import sys
from pathlib import Path

from bs4 import BeautifulSoup

import hillgraph
from evals.tree import problems
from evals.tree.ours import Search
from hillgraph.runtime.report import pages
from tests.kit import git, statuses
from tests.metric import BUMP, files, in_turn

TREE = {"noise": "none", "search": {"strategy": "tree"}}
VALLEY = "awk '{ print ($1 < 14 ? 20 - $1 : $1 + 10) }' src/n.txt"  # down from 10, and far up at 14


def test_a_path_through_worse_trees_lands_as_one_measured_commit(repo, no_sandbox):
    root = repo(files(metric={"command": VALLEY, "target": 24}, guard="true", max_iterations=12, **TREE))
    greedy = hillgraph.run(root, config={"search": {"strategy": "greedy"}}, agent=BUMP, max_iterations=6)
    summary = hillgraph.run(root, agent=f"{BUMP}; echo SUMMARY: step to $(cat src/n.txt)")
    assert (greedy["final"], summary["final"], summary["outcome"]) == (10, 24, "confirmed")
    assert [attempt["parents"] for attempt in summary["attempts"]] == [[0], [0], [0], [1], [4], [5]]
    assert statuses(summary) == ["discarded"] * 5 + ["accepted"]
    assert git(root, "log", "--format=%B", f"work..{summary['branch']}").splitlines() == [
        *("step to 14", "", "Made by hillgraph, as attempt 6.", ""),
        *("Measured against its parent, the metric went", "10 -> 24 (gain 14).", "", "Built on:"),
        *("- attempt 1: step to 11", "- attempt 4: step to 12", "- attempt 5: step to 13"),
    ]
    drawing = BeautifulSoup(pages.html(Path(summary["run_dir"])), "html.parser").find(id="tree")
    assert [len(drawing.select(kind)) for kind in ("a[href]", ".edge", ".edge.kept")] == [6, 6, 4]
    assert 'id="tree"' not in pages.html(Path(greedy["run_dir"]))


def test_an_attempt_that_fails_the_guard_is_never_a_parent(repo, no_sandbox):
    root = repo(files(metric=VALLEY, guard="! grep -q 12 src/n.txt", **TREE))
    summary = hillgraph.run(root, agent=BUMP, max_iterations=5)
    assert statuses(summary)[3] == "guard_failed" and summary["attempts"][4]["parents"] == [1]


def test_near_misses_are_built_on_and_combined_until_they_count(repo, tmp_path, no_sandbox):
    metric = {"command": "cat src/* | awk '{ s += $1 } END { print s }'", "min_delta": 5}
    edits = ("echo 3 > src/a", "echo -9 > src/x", "echo 1 > src/b", "echo 2 > src/c")
    summary = hillgraph.run(
        repo(files(metric=metric, **TREE)), agent=in_turn(tmp_path / "n", *edits), steps=4
    )
    assert [attempt["parents"] for attempt in summary["attempts"]] == [[0], [1], [1], [3]]
    assert (statuses(summary)[-1], summary["final"]) == ("accepted", 16)
    assert "this attempt, which was not kept" in (tmp_path / "n/1").read_text()


def test_two_lanes_near_misses_are_combined(repo, tmp_path, no_sandbox):
    metric = {"command": "cat src/* | awk '{ s += $1 } END { print s }'", "min_delta": 5}
    root = repo(files(metric=metric, noise="none", search={"strategy": "tree", "parallel": 2}))
    meet = f"touch {tmp_path}/at$$; until [ $(ls {tmp_path}/at* | wc -l) -ge 2 ]; do sleep 0.05; done"
    first = hillgraph.run(root, agent=f"{meet}; [ $(ls src | wc -l) -gt 1 ] || echo 3 > src/$$", steps=2)
    summary = hillgraph.run(root, resume=first["run"], steps=1)
    assert (statuses(summary), summary["final"]) == (["discarded", "discarded", "accepted"], 16)
    assert sorted(summary["attempts"][2]["parents"]) == [1, 2]


def test_pruning_always_starts_from_the_tip(repo, no_sandbox):
    worker = {"command": "[ $(grep -c Rule) = 5 ] && echo yes || echo no"}
    config = {
        "prompt": {"candidate": "p.txt", "corpus": "c.csv", "prune": True},
        "models": {"worker": worker},
    }
    root = repo(
        {"p.txt": "Rule a.\nRule b.\nRule c.\nRule d.\nRule e.\n", "c.csv": "input,expected\nRain?,yes\n"}
    )
    summary = hillgraph.run(root, config=config | TREE, agent="sed -i 1d p.txt", max_iterations=6)
    assert [a["parents"] for a in summary["attempts"]] == [[0]] * 5 and summary[
        "termination_reason"
    ] == "pruned"


def test_the_benchmarks_arm_makes_the_attempts_that_the_whole_engine_makes(repo, tmp_path, no_sandbox):
    problem, seed, cap = problems.TUNING["valley-4"], 100, 14
    search = Search(
        problem,
        problem.start(seed),
        problems.Proposer(problem, seed),
        problems.Scorer(problem, seed, False),
        "tree",
        cap,
    )
    best = list(search.run())[-1]
    python = f"PYTHONPATH={Path(problems.__file__).parent} {sys.executable} -Sc"
    opening = 'from problems import *; p = TUNING["valley-4"]; text = open("p.py").read()'
    propose = f'move = Proposer(p, {seed}); move.calls = $n; open("p.py", "w").write(move(text))'
    agent = in_turn(
        tmp_path / "notes", *[f"{python} '{opening}; {propose.replace('$n', str(n))}'" for n in range(cap)]
    )
    config = {"goal": "g", "scope": "p.py", "metric": f"{python} '{opening}; print(p.score(text))'", **TREE}
    root = repo({"p.py": problem.start(seed)})
    summary = hillgraph.run(root, config=config, agent=agent, max_iterations=cap)
    assert [(a["status"], a["parents"]) for a in summary["attempts"]] == [
        (a.status, a.parents) for a in search.history.attempts
    ]
    assert {"new", "explore"} == {attempt.move for attempt in search.history.attempts}
    assert git(root, "show", f"{summary['branch']}:p.py") == best.strip()
