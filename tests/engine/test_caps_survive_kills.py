"""A cap holds over resumes, lanes and kills. The agent logs each turn, as a provider's bill would."""

import json
import os
import time
from functools import partial

import pytest

import hillgraph
from tests.jobs.prompt.conftest import tickets
from tests.kit import forked_cli, write
from tests.metric import quick_files

pytestmark = pytest.mark.usefixtures("no_sandbox")
RESULT = json.dumps({"type": "result", "result": "Done", "total_cost_usd": 1})
CLAUDE = """#!/bin/sh
[ $1 = -p ] || {{ printf '%s\\n' -p --verbose; exit 2; }}
n=1; until mkdir {here}/turns/$n 2>/dev/null; do n=$((n + 1)); done
kill_run() {{ kill -9 $(cat {here}/pid); exit; }}
case $n in {arms} esac
echo 1 > src/$n; echo '{result}'
"""


def note_pid(file):
    file.write_text(str(os.getpid()))


class Claude:
    """Each turn costs $1."""

    def __init__(self, here, repo):
        self.here, self.repo = here, repo
        (here / "turns").mkdir()

    def lay(self, arms="", timeout=60, **config):
        write(self.here, {"claude": CLAUDE.format(here=self.here, arms=arms, result=RESULT)})
        (self.here / "claude").chmod(0o755)
        agent = {"command": str(self.here / "claude"), "timeout_seconds": timeout}
        config = {"metric": "cat src/* | wc -l", "max_iterations": 40, "agent": agent} | config
        return self.repo(quick_files(**{"models": {"challenger": False}} | config))

    def run_to_its_end(self, root):
        for command in ["run", *["resume"] * 12]:
            done = forked_cli(root, [command, "--json"], os.environ, partial(note_pid, self.here / "pid"))
            if done.returncode != -9:
                return json.loads(done.stdout)
        pytest.fail(f"it is still going after {self.turns} turns")

    @property
    def turns(self):
        return len(os.listdir(self.here / "turns"))


@pytest.fixture
def claude(tmp_path, repo, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return Claude(tmp_path, repo)


def test_a_resume_remembers_what_a_turn_costs(claude):
    root = claude.lay(budget={"dollars": 2.5})
    summary = hillgraph.run(root, resume=hillgraph.run(root, steps=2)["run"])
    assert (claude.turns, summary["usage"]["dollars"], summary["outcome"]) == (2, 2, "confirmed")


def test_no_change_is_paid_for_unless_its_challenge_can_be_too(claude):
    witness = 'test -z "$HILLGRAPH_WITNESSES" || echo true > "$HILLGRAPH_WITNESSES/a.sh"'
    summary = hillgraph.run(claude.lay(f"*) {witness};;", budget={"dollars": 3.5}, models={}))
    assert (claude.turns, summary["usage"]["dollars"], summary["outcome"]) == (2, 2, "confirmed")


def test_turns_that_lanes_lose_to_kills_are_counted(claude):
    arms = "1|6) ;; 5|9) kill_run;; [2-8]) sleep 60;;"
    summary = claude.run_to_its_end(claude.lay(arms, budget={"dollars": 10}, search={"parallel": 4}))
    assert claude.turns <= summary["usage"]["dollars"] == summary["usage"]["calls"] == 10


def test_a_first_turn_that_is_lost_is_charged_once_a_turns_cost_is_known(claude):
    summary = claude.run_to_its_end(claude.lay("1) kill_run;;", budget={"dollars": 3.5}))
    assert (claude.turns, summary["usage"]["dollars"], summary["usage"]["unpriced_calls"]) == (3, 3, 0)


def test_a_turn_that_times_out_is_not_free(claude):
    summary = hillgraph.run(claude.lay("2) sleep 60;;", timeout=2, budget={"dollars": 2.5}))
    assert (claude.turns, summary["usage"]["dollars"]) == (2, 2)


@pytest.mark.parametrize(("arms", "cap"), [("*) kill_run;;", "dollars"), ("*) echo Done; exit;;", "tokens")])
def test_turns_that_never_say_what_they_cost_end_a_capped_search(claude, arms, cap):
    summary = claude.run_to_its_end(claude.lay(arms, budget={cap: 10}))
    assert claude.turns == 2 and "2 calls of the mutator is unknown" in summary["termination_detail"]


def test_a_kill_does_not_give_back_the_time_of_its_turn(claude):
    summary = claude.run_to_its_end(claude.lay("1) sleep 4.5; kill_run;;", max_iterations=1))
    lines = open(f"{summary['run_dir']}/journal.jsonl").read().splitlines()  # noqa: SIM115
    at = {record["kind"]: record["elapsed"] for record in map(json.loads, lines)}
    assert at["proposed"] - at["explored"] >= 3


def test_workers_that_start_together_do_not_pass_the_cap_together(claude):
    agent = claude.lay("*) sleep 0.3;;") and str(claude.here / "claude")
    config = {"prompt": {"candidate": "p.txt", "corpus": "cases.jsonl"}, "budget": {"dollars": 2.5}}
    config |= {"goal": "route", "agent": agent, "models": {"worker": {"command": agent}}}
    with pytest.raises(hillgraph.InputError, match=r"dollars .* is spent"):
        hillgraph.run(claude.repo({"hillgraph.yaml": config, "p.txt": "Route.", "cases.jsonl": tickets(12)}))
    assert claude.turns <= 2


def test_a_request_that_a_provider_took_and_never_answered_is_counted(repo, model_server):
    server = model_server(lambda request: time.sleep(3) or "late")
    model = server.model | {"timeout_seconds": 1, "price": {"input": 1, "output": 1}}
    summary = hillgraph.run(repo(quick_files(models={"default": model}, budget={"outage_seconds": 0})))
    assert summary["usage"]["calls"] == len(server.requests) == 2 and summary["usage"]["dollars"]


def test_runs_of_the_metric_that_lanes_lose_to_kills_are_counted(claude):
    runs = claude.here / "runs"
    kill = f"case $(($(wc -c < {runs}))) in 4|6) kill -9 $(cat {claude.here}/pid);; esac"
    metric = f"printf x >> {runs}; {kill}; ls src | wc -l"
    config = {"metric": {"command": metric, "probe": False}, "search": {"parallel": 3}}
    summary = claude.run_to_its_end(claude.lay(budget={"measurements": 10}, **config))
    assert (runs.stat().st_size, summary["outcome"]) == (10, "confirmed")
