import json
from pathlib import Path

import pytest

import hillgraph
from tests.kit import git, journal, make_repo, statuses, write
from tests.metric import BUMP, checkout_state, files, in_turn, put, quick_files, survivors

pytestmark = pytest.mark.usefixtures("no_sandbox")


def test_only_gains_reach_the_branch_and_the_checkout_is_untouched(repo, tmp_path):
    root = repo(files(guard="test $(cat src/n.txt) -lt 50"), "main")
    write(root, {"notes.txt": "untracked"})
    before = checkout_state(root)
    moves = [put(12), put(11), put(99), "true", put("nan"), "echo x > README", put(11), "exit 3", put(13)]
    summary = hillgraph.run(root, agent=in_turn(tmp_path / "notes", *moves), max_iterations=9)

    assert statuses(summary) == [
        *("accepted", "discarded", "guard_failed", "no_change", "crashed", "rejected", "discarded"),
        *("crashed", "accepted"),
    ]
    assert "same tree as attempt 2" in summary["attempts"][6]["note"]
    assert (summary["baseline"], summary["final"], summary["delta"]) == (10, 13, 3)
    assert (summary["outcome"], summary["termination_reason"]) == ("confirmed", "max_iterations")
    delivered = git(root, "rev-list", "--reverse", f"HEAD..{summary['branch']}").split()
    measured = [r["change"]["tree"] for r in journal(summary, "proposed") if r["iteration"] in (1, 9)]
    assert [git(root, "rev-parse", f"{commit}^{{tree}}") for commit in delivered] == measured
    assert summary["best_commit"] == delivered[-1]
    assert git(root, "show", f"{summary['branch']}:src/n.txt") == "13"
    assert git(Path(summary["run_dir"], "clone.git"), "show", "refs/attempts/3:src/n.txt") == "99"
    assert checkout_state(root) == before
    assert summary == json.loads(Path(summary["run_dir"], "summary.json").read_text())


def test_a_deterministic_metric_costs_one_measurement_a_candidate(repo):
    summary = hillgraph.run(repo(files()), agent=BUMP, max_iterations=3)
    assert [r["draw"] for r in journal(summary, "sample") if r["draw"][0].isdigit()] == [
        "1.after.0",
        "2.after.0",
        "3.after.0",
    ]


def test_direction_minimum_delta_and_target(repo, tmp_path):
    metric = {"command": "cat src/n.txt", "direction": "Lower", "min_delta": 2, "target": 5}
    agent = in_turn(tmp_path / "notes", put(9), put(8), put("8.0"), put(5), put(1))
    summary = hillgraph.run(repo(quick_files(metric=metric)), agent=agent)
    assert statuses(summary) == ["discarded", "accepted", "discarded", "accepted"]
    assert (summary["termination_reason"], summary["delta"]) == ("target", -5)


def test_a_second_metric_must_not_fall_past_its_baseline(repo, tmp_path):
    guard = {"command": "cat src/cov", "mode": "metric", "extract_pattern": r"covered (\d+)%"}
    root = repo(quick_files({"src/cov": "7 files, covered 80%"}, guard=guard))
    moves = [f"{BUMP}; echo 7 files, covered {share}% > src/cov" for share in (79, 90, 80)]
    summary = hillgraph.run(root, agent=in_turn(tmp_path / "notes", *moves), max_iterations=3)
    assert statuses(summary) == ["guard_failed", "accepted", "accepted"]


def test_the_prompt_holds_the_context_then_shifts_strategy_until_the_plateau(repo, tmp_path):
    root = repo(quick_files(guard="test -s src/n.txt", harness={"sealed": ["tests/**"]}, plateau_patience=6))
    agent = in_turn(tmp_path / "notes", f"{put(11)}; echo SUMMARY: add one", *(put(n) for n in range(6)))
    summary = hillgraph.run(root, agent=agent)
    assert (summary["termination_reason"], summary["iterations"]) == ("plateau", 7)
    fifth, last = ((tmp_path / "notes" / name).read_text() for name in "56")
    wanted = ["raise the number", "10 at the start", "so far is 11", "src/**", "tests/**", "cat src/n.txt"]
    wanted += ["test -s src/n.txt", " add one\n", "no gain: 11 -> 4", "from attempt 6", "+4"]
    assert [words for words in wanted if words not in last] == []
    assert "Shift strategy" in last and "Shift strategy" not in fifth


def test_giving_up_counts_only_at_the_start_of_the_agents_own_line(repo, tmp_path):
    root = repo(quick_files(metric="echo 'SCALAR_LOOP_GIVE_UP: from a log'; cat src/n.txt"))
    echo = f"cat '{tmp_path}/notes/0'; echo I will not say SCALAR_LOOP_GIVE_UP: yet"
    summary = hillgraph.run(
        root, agent=in_turn(tmp_path / "notes", echo, "echo SCALAR_LOOP_GIVE_UP: no ideas; exit 1")
    )
    assert statuses(summary) == ["no_change"]
    assert (summary["termination_reason"], summary["termination_detail"], summary["outcome"]) == (
        "give_up",
        "no ideas",
        "no_gain",
    )


def test_hs_loop_reworks_twice_seals_the_guard_and_writes_its_log(repo, tmp_path):
    text = "/hs:loop\nGoal: raise it\nScope: src/*.txt, src/*.sh\nVerify: cat src/n.txt\n"
    text += "Guard: sh src/guard.sh\nIterations: 6\nNoise: none\n"
    root = repo({"src/n.txt": "10\n", "src/guard.sh": "! test -e src/bad.txt", "loop.txt": text})
    write(root, {"loop-results.tsv": "last night's log"})
    spoil = f"{BUMP}; echo $n > src/bad.txt"
    moves = [
        spoil,
        BUMP,
        BUMP,
        spoil,
        "rm src/bad.txt; echo '=SUM(1) tidy'",
        f"{BUMP}; echo : > src/guard.sh",
    ]
    summary = hillgraph.run(root, agent=in_turn(tmp_path / "notes", *moves))

    assert statuses(summary) == [*["guard_failed"] * 4, "accepted", "tampered"]
    assert [attempt["value"] for attempt in summary["attempts"][:5]] == [11, 12, 13, 11, 11]
    assert git(root, "log", "--format=%s", f"HEAD..{summary['branch']}") == "loop(iter-5): =SUM(1) tidy"
    rows = [line.split("\t") for line in (root / "loop-results.tsv").read_text().splitlines()]
    assert rows[0] == ["iter", "timestamp", "metric", "delta", "kept", "description"]
    assert [rows[1][0], rows[1][2]] == ["0", "10"] and rows[6][2:] == ["11", "+1", "yes", "'=SUM(1) tidy"]
    assert rows[7][2] == "", "a failure is never logged as a score"
    assert git(root, "status", "--porcelain") == ""
    assert Path(summary["run_dir"], "earlier-logs/loop-results.tsv").read_text() == "last night's log"
    assert any(check["name"] == "seals" and "src/guard.sh" in check["detail"] for check in summary["checks"])


def test_a_loop_stop_file_ends_the_run(repo):
    root = repo(quick_files())
    summary = hillgraph.run(root, agent=f"{BUMP}; touch '{root}/loop-stop'")
    assert (summary["termination_reason"], summary["iterations"]) == ("stop_file", 1)


def test_scalar_loop_refuses_main_and_writes_its_logs(repo):
    extra = {"tests/t": "abc", ".scalar-loop/results.tsv": "tracked"}
    root = repo(
        quick_files(extra, "scalar-loop.yaml", harness={"sealed": ["tests/**"]}, agent={"command": BUMP}),
        "main",
    )
    with pytest.raises(hillgraph.InputError, match="does not start on main"):
        hillgraph.run(root)
    git(root, "switch", "-qc", "feature")
    summary = hillgraph.run(root, max_iterations=1)
    assert (
        json.loads((root / ".scalar-loop/summary.json").read_text())["best_commit"] == summary["best_commit"]
    )
    assert json.loads((root / ".scalar-loop/harness.lock").read_text())["tests/t"].startswith("ba7816bf8f01")
    assert (root / ".scalar-loop/results.tsv").read_text() == "tracked"
    assert "accepted" in Path(summary["run_dir"], "logs/.scalar-loop/results.tsv").read_text()
    assert git(root, "status", "--porcelain") == ""


def test_a_failed_metric_is_never_a_score(repo, tmp_path):
    root = repo(quick_files({"src/m.sh": "echo 10"}, metric={"command": "sh src/m.sh", "direction": "lower"}))
    moves = [f"echo '{body}' > src/m.sh" for body in ("echo inf", ":", "echo 0; exit 1", "echo 1,5")]
    summary = hillgraph.run(root, agent=in_turn(tmp_path / "notes", *moves), max_iterations=4)
    assert [(each["status"], each["value"]) for each in summary["attempts"]] == [("crashed", None)] * 4
    assert summary["final"] == 10


def test_a_timeout_ends_the_whole_group_and_a_held_pipe_is_not_waited_for(repo, tmp_path):
    root = repo(quick_files({"src/m.sh": "echo 10"}, metric="sh src/m.sh", timeout_seconds=3))
    stubborn = """echo 'trap "" TERM; sleep 900 & sleep 900' > src/m.sh"""
    holding = "echo 'sleep 900 & echo 11' > src/m.sh"
    agent = {"command": in_turn(tmp_path / "notes", stubborn, holding, "sleep 900"), "timeout_seconds": 3}
    summary = hillgraph.run(root, config={"agent": agent}, max_iterations=3)
    assert statuses(summary) == ["timeout", "accepted", "timeout"]
    assert survivors(summary) == []


def test_a_metric_that_ignores_the_workspace_is_refused_before_any_call(repo, tmp_path):
    root = repo(quick_files())
    for command in ("echo 5", f"cat '{root}/src/n.txt'"):
        with pytest.raises(hillgraph.InputError, match="reads the workspace"):
            hillgraph.run(root, config={"metric": command}, agent=f"touch '{tmp_path}/called'")
    assert not (tmp_path / "called").exists() and not list((tmp_path / "home").glob("runs/*/*"))
    assert (
        hillgraph.run(root, config={"metric": {"command": "echo 5", "probe": False}}, max_iterations=0)[
            "baseline"
        ]
        == 5
    )
    assert hillgraph.run(root, config={"metric": "ls src | wc -l"}, max_iterations=0)["baseline"] == 1


def test_an_agent_that_wrecks_its_own_git_harms_nothing(repo, tmp_path):
    root = repo(quick_files())
    before = checkout_state(root)
    moves = [
        f"test $(git rev-list --count HEAD) = 1 && git diff --quiet && {BUMP} && "
        "git commit -qam mine && git switch -qc other",
        f"{BUMP}; git reset -q --hard",
        f"{BUMP}; rm -r .git",
        'rm -r "$PWD"',
        f'here=$PWD; cd ..; rm -r "$here"; ln -s \'{root}\' "$here"',
        "git init -q src/inner && cd src/inner && "
        "git -c user.name=a -c user.email=a@b commit -q --allow-empty -m x",
        f"git status --short && {BUMP}",
    ]
    summary = hillgraph.run(root, agent=in_turn(tmp_path / "notes", *moves), max_iterations=7)
    assert statuses(summary) == [
        "accepted",
        "no_change",
        "accepted",
        "rejected",
        "rejected",
        "rejected",
        "accepted",
    ]
    assert checkout_state(root) == before


def test_odd_paths_hooks_signing_and_inherited_git_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("HILLGRAPH_HOME", str(tmp_path / "état des runs"))
    monkeypatch.delenv("HILLGRAPH_SANDBOX")
    root = make_repo(tmp_path / "my répo", quick_files({"src/ça va.txt": "1\n"}, metric="cat src/ça*"))
    for hook in ("reference-transaction", "post-checkout", "pre-commit"):
        write(root, {f".git/hooks/{hook}": f"#!/bin/sh\ntouch '{tmp_path}/hooked'\n"})
        (root / ".git/hooks" / hook).chmod(0o755)
    git(root, "config", "commit.gpgSign", "true")
    with monkeypatch.context() as inherited:
        inherited.setenv("GIT_DIR", str(tmp_path / "nowhere"))
        inherited.setenv("GIT_INDEX_FILE", str(tmp_path / "index"))
        summary = hillgraph.run(root, agent="echo 2 > 'src/ça va.txt'", max_iterations=1)
    assert git(root, "show", f"{summary['branch']}:src/ça va.txt") == "2"
    assert not (tmp_path / "hooked").exists() and not (tmp_path / "index").exists()


def test_the_user_may_work_on_and_even_take_over_the_result_branch(repo):
    root = repo(quick_files())
    first = hillgraph.run(root, agent=BUMP, max_iterations=3, steps=1)
    git(root, "switch", "-q", first["branch"])
    write(root, {"src/n.txt": "mine\n"})
    summary = hillgraph.run(root, resume=first["run"])
    assert statuses(summary) == ["accepted"] * 3
    assert (
        git(root, "rev-parse", "HEAD") == first["best_commit"]
        and (root / "src/n.txt").read_text() == "mine\n"
    )
    assert git(root, "rev-parse", summary["branch"]) == summary["best_commit"]


def test_in_place_measures_in_the_checkout_and_puts_it_back(repo, monkeypatch):
    monkeypatch.delenv("HILLGRAPH_SANDBOX")
    root = repo(quick_files(workspace={"in_place": True}), "main")
    write(root, {"notes.txt": "untracked"})
    settings = {
        "config": {"metric": f"cat '{root}/src/n.txt'"},
        "agent": f"{BUMP}; touch src/new",
        "max_iterations": 2,
    }
    with pytest.raises(hillgraph.InputError, match="does not start on main"):
        hillgraph.run(root, **settings)
    git(root, "switch", "-qc", "feature")
    before = checkout_state(root)
    first = hillgraph.run(root, **settings, steps=1)
    write(root, {"src/n.txt": "mine\n"})
    assert hillgraph.run(root, resume=first["run"])["termination_reason"] == "paused"
    assert (root / "src/n.txt").read_text() == "mine\n"
    write(root, {"src/n.txt": "10\n"})
    assert hillgraph.run(root, resume=first["run"])["final"] == 12
    assert checkout_state(root) == before


def test_secrets_are_masked_in_all_that_is_logged_or_sent(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "hunter2-hunter2")
    token = "ghp_" + "a1B2" * 9
    log = {"src/log": f"{token} postgres://bob:s3cret@db/x\n"}
    root = repo(quick_files(log, metric="cat src/log src/n.txt", workspace={"env": ["SERVICE_TOKEN"]}))
    agent = in_turn(tmp_path / "notes", f"{BUMP}; echo used $SERVICE_TOKEN", BUMP)
    summary = hillgraph.run(root, agent=agent, max_iterations=2)
    folder = Path(summary["run_dir"])
    kept = [
        *folder.glob("*.json*"),
        *folder.glob("checkpoints*"),
        *folder.glob("logs/*"),
        *(tmp_path / "notes").iterdir(),
    ]
    everything = b"".join(path.read_bytes() for path in kept).decode(errors="replace") + git(
        root, "log", summary["branch"]
    )
    assert [secret for secret in (token, "s3cret", "hunter2") if secret in everything] == []
    assert summary["attempts"][0]["description"] == "used <REDACTED>"
    assert token in git(root, "show", f"{summary['branch']}:src/log"), "a file is never masked"


def test_the_number_is_read_before_the_output_is_clipped_or_masked(repo):
    command = "echo per_token: 0; seq 9000; echo per_token: $(cat src/n.txt).123456; seq 9000"
    root = repo(quick_files(metric={"command": command, "extract_pattern": "per_token: .*"}))
    assert hillgraph.run(root, max_iterations=0)["baseline"] == 10.123456


def test_a_scope_that_is_all_frozen_takes_new_files(repo):
    root = repo(quick_files(metric="ls src | wc -l", harness={"frozen": "src"}))
    assert statuses(hillgraph.run(root, agent="touch src/more", max_iterations=1)) == ["accepted"]


def test_no_calls_are_wasted_on_an_absent_script_or_an_empty_dry_run(repo):
    root = repo(quick_files())
    write(root, {"agent.sh": BUMP})
    with pytest.raises(hillgraph.InputError, match="not committed"):
        hillgraph.run(root, agent="sh agent.sh")
    summary = hillgraph.run(root, agent="true", dry_run=True)
    assert (summary["termination_reason"], summary["usage"]["calls"]) == ("dry_run", 1)


def test_in_place_keeps_line_ends_and_rescues_what_it_puts_back(repo, tmp_path):
    extra = {".gitattributes": "*.bat eol=crlf", "run.bat": b"a\r\n", "notes.md": "old\n"}
    root = repo(
        quick_files(extra, workspace={"in_place": True}, metric="echo new >> notes.md; cat src/n.txt")
    )
    before = checkout_state(root)
    summary = hillgraph.run(root, agent=BUMP, max_iterations=1)
    assert summary["final"] == 11 and checkout_state(root) == before
    assert {path.read_text() for path in (tmp_path / "home/rescued").rglob("notes.md")} == {"old\nnew\n"}
    assert any("rescued" in warning for warning in summary["warnings"])


def test_a_seal_that_matches_nothing_is_named_and_brackets_can_be_a_name(repo):
    root = repo(quick_files({"src/[id]/t": ""}, harness={"sealed": ["src/[id]/t", "tset/**"]}))
    summary = hillgraph.run(root, agent=f"{BUMP}; echo x > 'src/[id]/t'", max_iterations=1)
    [warning] = [check["detail"] for check in summary["checks"] if check["name"] == "harness"]
    assert statuses(summary) == ["tampered"] and warning.startswith("no tracked file matches tset/**.")
