"""Several attempts at once. The agents wait for each other, so that each race falls one known way."""

import json
import os
import signal
from pathlib import Path

import pytest

import hillgraph
from evals.kills import assert_each_commit_was_measured_against_its_parent, prompt_files, worker_server
from tests.kit import git, journal, started, statuses, until, write
from tests.lanes import build_task, fix_skill, plan, skills
from tests.metric import checkout_state, files, survivors

pytestmark = pytest.mark.usefixtures("no_sandbox")
SUM = "cat src/* | awk '{ s += $1 } END { print s }'"
FILES = {"src/a": "0\n", "src/b": "0\n", "src/both": "0\n\n\n0\n\n\n0\n"}


class Team:
    """The nth call runs the nth command. The first `together` meet, and then end in the order of the list."""

    def __init__(self, tmp_path):
        self.notes, self.home = tmp_path / "notes", tmp_path / "home"
        self.notes.mkdir()

    def agent(self, *commands, together=0):
        arms = "".join(f"{n}) {command}\n;; " for n, command in enumerate(commands))
        decided = f"$(cat {self.home}/runs/*/*/journal.jsonl | grep -c '^..kind...\\(decided\\|asked\\)')"
        return (
            f"n=0; until mkdir {self.notes}/$n 2> /dev/null; do n=$((n + 1)); done\n"
            f"cat > {self.notes}/$n/prompt\n"
            f"for _ in $(seq 1200); do [ $n -ge {together} ] && break\n"
            f"[ -d {self.notes}/{together - 1} ] && [ {decided} -ge $n ] && break; sleep 0.05; done\n"
            f"case $n in {arms} esac"
        )

    def prompt(self, n):
        return (self.notes / str(n) / "prompt").read_text()

    @property
    def calls(self):
        return len(list(self.notes.iterdir()))


@pytest.fixture
def team(tmp_path):
    return Team(tmp_path)


def lanes(repo, count, **config):
    metric = {"command": SUM, "probe": False}
    return repo(files(FILES, metric=metric, noise="none", search={"parallel": count}, **config))


def in_order(summary):
    return [record["result"]["verdict"]["status"] for record in journal(summary, "decided")]


def test_independent_gains_all_land_even_in_one_file(repo, team):
    root = lanes(repo, 4)
    before = checkout_state(root)
    edits = ("echo 1 > src/a", "sed -i 1s/0/20/ src/both", "sed -i 7s/0/300/ src/both", "echo -1 > src/b")
    summary = hillgraph.run(root, agent=team.agent(*edits, together=4), max_iterations=4)
    assert in_order(summary) == ["accepted"] * 3 + ["discarded"]
    assert (summary["final"], summary["outcome"], team.calls) == (331, "confirmed", 4)
    assert [(a["iteration"], a["parents"]) for a in summary["attempts"]] == [(n, [0]) for n in (1, 2, 3, 4)]
    assert_each_commit_was_measured_against_its_parent(root, summary)
    assert checkout_state(root) == before and "Your repository changed" not in str(summary["warnings"])
    assert {team.prompt(n).partition("take number ")[2][0] for n in range(4)} == set("1234")
    assert any("Under way now" in team.prompt(n) for n in range(4))


def test_two_changes_that_break_the_guard_only_together_do_not_both_land(repo, team):
    root = lanes(repo, 2, guard="grep -qx 0 src/a src/b")
    summary = hillgraph.run(
        root, agent=team.agent("echo 1 > src/a", "echo 1 > src/b", together=2), max_iterations=2
    )
    assert (in_order(summary), summary["final"]) == (["accepted", "guard_failed"], 11)


def test_a_winner_that_conflicts_is_repaired_with_both_sides_in_view(repo, team):
    root = lanes(repo, 2, plateau_patience=1)
    wait = f"until [ -d {team.notes}/3 ]; do sleep 0.05; done"
    agent = team.agent(
        "echo 3 > src/a", "echo 7 > src/a", wait, "echo $(( $(cat src/a) + 3 )) > src/a", together=2
    )
    summary = hillgraph.run(root, agent=agent, max_iterations=4)
    assert (in_order(summary)[:2], summary["final"]) == (["accepted", "conflicted"], 20)
    winner, loser = (record["iteration"] for record in journal(summary, "decided")[:2])
    assert summary["attempts"][3]["parents"] == [loser, winner]
    assert "-0\n+7" in team.prompt(3) and "-0\n+3" in team.prompt(3)
    assert_each_commit_was_measured_against_its_parent(root, summary)


@pytest.mark.parametrize(("second", "fate", "final"), [(7, "accepted", 37), (2, "discarded", 33)])
def test_with_no_attempt_left_the_better_side_of_a_conflict_wins(repo, team, second, fate, final):
    edits = ("sed -i '1s/0/3/; 7s/0/20/' src/both", f"sed -i 1s/0/{second}/ src/both")
    summary = hillgraph.run(lanes(repo, 2), agent=team.agent(*edits, together=2), max_iterations=2)
    assert (in_order(summary), summary["final"]) == (["accepted", fate], final)


def test_the_better_side_is_not_lost_to_a_budget_either(repo, team):
    agent = team.agent("echo 3 > src/a", "echo 70 > src/a", together=2)
    assert hillgraph.run(lanes(repo, 2, budget={"calls": 2}), agent=agent)["final"] == 80


def test_timed_commands_never_overlap(repo, team, tmp_path):
    metric = f"mkdir {tmp_path}/timing && sleep 0.1 && rmdir {tmp_path}/timing && {SUM}"
    agent = team.agent(*(f"echo 1 > src/{n}" for n in range(4)))
    summary = hillgraph.run(lanes(repo, 4), config={"metric": metric}, agent=agent, max_iterations=4)
    assert statuses(summary) == ["accepted"] * 4
    assert not [r for r in journal(summary, "scored") if r["card"]["failure"] and r["purpose"] != "probe"]


def test_the_caps_and_steps_count_over_all_lanes(repo, team):
    root, agent = lanes(repo, 4, budget={"calls": 5}), team.agent(*(f"echo 1 > src/{n}" for n in range(9)))
    first = hillgraph.run(root, agent=agent, steps=2)
    assert (first["termination_reason"], team.calls) == ("steps", 2)
    summary = hillgraph.run(root, resume=first["run"])
    assert (summary["termination_reason"], team.calls, summary["final"]) == ("budget", 5, 15)


def test_lanes_spend_a_dollar_cap_to_its_end_and_never_past_it(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    result = json.dumps({"type": "result", "result": "Done", "total_cost_usd": 1})
    write(
        tmp_path, {"claude": f"#!/bin/sh\n[ $1 = -p ] && echo 1 > src/$$ && sleep 0.5 && echo '{result}'\n"}
    )
    (tmp_path / "claude").chmod(0o755)
    root = lanes(repo, 4, budget={"dollars": 3.5}, models={"challenger": False})
    summary = hillgraph.run(root, agent=f"{tmp_path}/claude")
    assert (summary["termination_reason"], summary["usage"]["dollars"], summary["final"]) == ("budget", 3, 13)


def test_a_deadline_abandons_what_is_under_way_and_still_confirms(repo, team):
    agent = team.agent("echo 1 > src/a", "sleep 600", "sleep 600")
    summary = hillgraph.run(lanes(repo, 2, budget={"seconds": 12}), agent=agent)
    assert sorted(statuses(summary)) == ["abandoned", "abandoned", "accepted"]
    assert summary["termination_reason"] == "budget" and not survivors(summary)


def test_one_agent_giving_up_does_not_waste_the_others_work(repo, team):
    agent = team.agent("echo HILLGRAPH_GIVE_UP: no idea", "echo 1 > src/a", together=2)
    summary = hillgraph.run(lanes(repo, 2), agent=agent)
    assert (summary["termination_detail"], summary["final"], team.calls) == ("no idea", 11, 2)


def test_questions_are_put_one_at_a_time_and_nothing_is_proposed_twice(repo, team):
    root = lanes(repo, 2, approval={"every_accept": True})
    summary = hillgraph.run(
        root, agent=team.agent("echo 1 > src/a", "echo 2 > src/b", together=2), max_iterations=2
    )
    for _ in range(2):
        assert summary["termination_reason"] == "waiting"
        summary = hillgraph.run(root, resume=summary["run"], answer="accept")
    assert (summary["final"], summary["outcome"], team.calls) == (13, "confirmed", 2)
    assert_each_commit_was_measured_against_its_parent(root, summary)


def test_a_declined_change_stays_declined_when_a_merge_makes_its_gain_look_smaller(repo, team):
    root, agent = (
        lanes(repo, 2, approval={"gain_over": 0.5}),
        team.agent("echo 6 > src/a", "echo 4 > src/b", together=2),
    )
    first = hillgraph.run(root, agent=agent, max_iterations=2)
    summary = hillgraph.run(root, resume=first["run"], answer="keep")
    assert (in_order(summary), summary["final"]) == (["accepted", "rejected"], 14)


def test_an_outage_in_one_lane_lets_the_other_finish_and_pauses(repo, team):
    limit = "echo 'Error: rate limit exceeded' >&2; exit 1"
    waits = f"until [ -d {team.notes}/2 ]; do sleep 0.05; done; sleep 1; echo 1 > src/a"
    root = lanes(repo, 2, budget={"outage_seconds": 0})
    summary = hillgraph.run(root, agent=team.agent(waits, limit, limit, "echo 2 > src/b"), max_iterations=2)
    assert (summary["termination_reason"], statuses(summary)) == ("paused", ["accepted"])
    assert hillgraph.run(root, resume=summary["run"])["final"] == 13


def test_an_error_in_one_lane_ends_the_others_and_is_the_one_shown(repo, team, tmp_path):
    signed_out = "case $PWD in */edit-1) echo Not logged in >&2; exit 1;; esac; sleep 60"
    write(tmp_path, {"codex": f'#!/bin/sh\ncase "$*" in *--help) exit 1;; esac\n{signed_out}\n'})
    (tmp_path / "codex").chmod(0o755)
    with pytest.raises(hillgraph.InputError, match="cannot sign in"):
        hillgraph.run(lanes(repo, 3), agent=str(tmp_path / "codex"), max_iterations=3)
    until(lambda: not survivors(team.home))


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_run_that_is_ended_with_attempts_in_flight_resumes_them(repo, team, cli, how):
    agent = team.agent(*["sleep 600"] * 3, *(f"echo 1 > src/{n}" for n in range(3)))
    root = lanes(repo, 1, agent=agent, max_iterations=3)
    with started(root, "run", "--parallel", 3) as child:
        until(lambda: team.calls == 3)
        os.kill(child.pid, how)
    assert child.returncode == (130 if how == signal.SIGINT else -how)
    summary = json.loads(cli(root, "resume", "--json").stdout)
    assert (statuses(summary), summary["final"], survivors(summary)) == (["accepted"] * 3, 13, [])


def test_skills_are_worked_on_side_by_side_and_never_two_at_one(repo, team):
    root = repo(skills() | {"hillgraph.yaml": {"job": "skills", "search": {"parallel": 4}}})
    fix = fix_skill(f"{team.notes}/$n/prompt")
    summary = hillgraph.run(root, agent=team.agent(fix, fix, fix, together=3))
    assert (statuses(summary), summary["termination_reason"]) == (["accepted"] * 3, "target_reached")
    assert len(journal(summary, "merged")) == 2
    assert_each_commit_was_measured_against_its_parent(root, summary)


def test_a_prompts_candidates_are_scored_against_the_prompt_that_they_change(repo, team):
    server = worker_server()
    agent = team.agent("echo 'Say yes.' >> prompt.txt", "sed -i '1i Be kind.' prompt.txt", together=2)
    config = {"search": {"parallel": 2}, "noise": "none"}
    summary = hillgraph.run(repo(prompt_files(server)), config=config, agent=agent, max_iterations=2)
    server.close()
    assert (in_order(summary), summary["final"]) == (["accepted", "discarded"], 1)


def test_a_plans_ready_tasks_are_built_at_once_and_the_others_wait(repo, team):
    root, build = repo(plan()), build_task(f"{team.notes}/$n/prompt", f"cat ?.txt > {team.notes}/saw$t")
    summary = hillgraph.run(
        root, config={"search": {"parallel": 4}}, agent=team.agent(*[build] * 4, together=2)
    )
    assert (statuses(summary), summary["outcome"]) == (["accepted"] * 4, "complete")
    saw = {n: Path(team.notes, f"saw{n}").read_text().split() for n in (1, 2, 3, 4)}
    assert saw[1] == saw[2] == [] and "1" in saw[3] and "2" in saw[4]
    assert git(root, "show", f"{summary['branch']}:plan.md").count("DONE") == 4


def test_two_tasks_that_add_the_same_test_file_do_not_block_the_plan(repo, team):
    build = build_task(f"{team.notes}/$n/prompt", "mkdir -p tests; [ -e tests/data ] || echo $t > tests/data")
    agent = team.agent(*[build] * 5, together=2)
    summary = hillgraph.run(repo(plan()), config={"search": {"parallel": 2}}, agent=agent)
    assert (sorted(statuses(summary)), summary["outcome"]) == (["accepted"] * 4 + ["conflicted"], "complete")


def test_the_x_ray_shows_a_lanes_nodes():
    nodes = hillgraph.build_graph().get_graph(xray=True).nodes
    assert {"mutator", "decide", "lane:claim", "lane:mutator", "lane:land", "lane:accept"} <= set(nodes)
