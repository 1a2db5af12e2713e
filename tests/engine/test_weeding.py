import json
from pathlib import Path

import hillgraph
from tests.kit import cli, git
from tests.metric import in_turn, quick_files

# `fast` makes `slow` useless, and the hold-out knows nothing of `cache`.
SCORE = "echo $(( $(cat src/fast || cat src/slow) + $(cat src/n.txt) ))"
METRIC = {"command": f"cat src/cache || {SCORE}", "holdout": SCORE, "probe": False}


def test_the_branch_holds_only_what_earns_its_place(repo, tmp_path, no_sandbox):
    edits = ("echo 1 > src/slow", "echo 5 > src/fast", "echo 99 > src/cache", "echo 20 > src/n.txt")
    config = {"metric": METRIC, "guard": {"command": "test -f src/n.txt"}, "max_iterations": 3}
    folder = repo(quick_files({"src/slow": "0\n"}, **config))
    summary = hillgraph.run(folder, agent=in_turn(tmp_path / "notes", *edits))

    branch = summary["branch"]
    assert (summary["outcome"], summary["final"], branch) == ("confirmed", 15, f"hillgraph/{summary['run']}")
    assert git(folder, "log", "--format=", "--name-only", f"HEAD..{branch}") == "src/fast"
    assert [one["iteration"] for one in summary["left_out"]] == [1, 3]
    assert summary["attempts"][1]["commit"] == summary["best_commit"] == git(folder, "rev-parse", branch)
    for one in summary["left_out"]:
        assert "unweeded" in git(folder, "for-each-ref", "--contains", one["commit"])
    page = Path(cli(folder, "report").stdout.strip()).read_text()
    for text in (page, cli(folder, "report", "--markdown").stdout, cli(folder, "status").stdout):
        assert "it helps the benchmark, but not the hold-out (15 without it, 15 with it)" in text

    later = json.loads(cli(folder, "resume", "--max-iterations", 4, "--json").stdout)
    assert (later["outcome"], later["final"], later["branch"]) == ("confirmed", 25, branch)
    assert git(folder, "rev-parse", f"{branch}~") == summary["best_commit"]
    assert not cli(folder, "apply").returncode and not (folder / "src/cache").exists()
    assert not cli(folder, "apply", "--only", 3, "--no-verify").returncode and (folder / "src/cache").exists()
