import json
import os
import signal
import threading

import pytest

import hillgraph
from evals.kills import Subject, metric_files, prompt_files, worker_server
from tests.kit import started, statuses, until
from tests.metric import BUMP, checkout_state, in_turn, quick_files, survivors


def test_a_run_killed_again_and_again_ends_as_an_unbroken_one(tmp_path):
    """`python -m evals.kills` is the full sweep."""
    expected = Subject(tmp_path / "whole", metric_files(3), "off").finish()
    assert expected[:3] == (["accepted", "accepted", "refuted"], "confirmed", 12)
    victim = Subject(tmp_path / "killed", metric_files(3), "off")
    points = [
        ("git", 9),
        ("step", 4),
        ("record", 9),
        ("record", 4),
        ("git", 22),
        ("record", 4),
        ("step", 7),
        ("record", 7),
    ]
    for turn, (kind, nth) in enumerate(points):
        assert victim.kill(kind, nth, delete_checkpoint=turn % 2 == 0, tear=turn % 3 == 0)
    assert victim.finish() == expected


def test_a_kill_during_a_fan_out_draws_no_recorded_sample_again(tmp_path):
    server = worker_server()
    victim = Subject(tmp_path, prompt_files(server), "auto")
    assert victim.kill("record", 30, delete_checkpoint=True, tear=True)
    recorded, asked = victim.recorded.count(b'"kind":"sample"'), len(server.requests)
    attempts, *_, samples = victim.finish()
    server.close()
    assert 0 < recorded < 24 and attempts == ["accepted"]
    assert len(server.requests) - asked == len(samples) - recorded


@pytest.mark.parametrize("how", ["ctrl-c", "sigterm", "stop", "sigkill"])
def test_stopping_while_the_agent_edits(repo, tmp_path, cli, no_sandbox, how):
    root = repo(quick_files(max_iterations=2))
    before = checkout_state(root)
    stubborn = f"trap '' TERM INT; setsid sleep 900 & touch {tmp_path}/busy; "
    stubborn += "while sleep 0.1; do echo 99 > src/n.txt; done"
    with started(
        root, "run", "--json", "--agent", in_turn(tmp_path / "notes", BUMP, stubborn, BUMP)
    ) as process:
        until((tmp_path / "busy").exists)
        [folder] = (tmp_path / "home").glob("runs/*/*")
        with pytest.raises(hillgraph.InputError, match="already running"):
            hillgraph.run(root, resume=folder.name)
        if how == "stop":
            assert "is stopped" in cli(root, "stop").stdout
        else:
            os.killpg(
                process.pid,
                {"ctrl-c": signal.SIGINT, "sigterm": signal.SIGTERM, "sigkill": signal.SIGKILL}[how],
            )
    if how == "sigkill":
        assert survivors(folder) and "killed" in cli(root, "status").stdout
    else:
        assert (process.returncode, json.loads(process.stdout)["termination_reason"]) == (130, "interrupted")
        assert survivors(folder) == []
    summary = hillgraph.run(root, resume=folder.name)
    assert (statuses(summary), summary["final"]) == (["accepted", "accepted"], 12)
    assert survivors(folder) == [] and checkout_state(root) == before


def test_a_signal_does_not_wait_for_a_model_call(repo, model_server):
    over = threading.Event()
    server = model_server(lambda request: over.wait(900) and 500)
    with started(repo(quick_files(models={"default": server.model})), "run", "--json") as process:
        until(lambda: server.requests)
        os.kill(process.pid, signal.SIGTERM)
    over.set()
    assert (process.returncode, json.loads(process.stdout)["termination_reason"]) == (130, "interrupted")


def test_a_resumed_run_keeps_its_own_copy_of_the_corpus_and_says_so(repo):
    server = worker_server()
    root = repo(prompt_files(server))
    first = hillgraph.run(root, agent="true", max_iterations=2, steps=1)
    (root / "cases.jsonl").write_text("not a corpus any more")
    summary = hillgraph.run(root, resume=first["run"])
    server.close()
    assert summary["iterations"] == 2 and "cases.jsonl has changed" in summary["warnings"][-1]
