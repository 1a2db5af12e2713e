import json
import random
import re

import pytest

import hillgraph
from tests.jobs.prompt.conftest import TEAMS, obedient, rule, tickets
from tests.kit import git, journal, statuses

RULES = [rule(f"{topic} -> {team}") for topic, team in TEAMS.items()]


def calls(world, *others):
    return sum(len(server.requests) for server in (world.worker, world.mutator, *others))


def said(summary, name, words):
    (detail,) = (check["detail"] for check in summary["checks"] if check["name"] == name)
    return int(re.search(rf"([\d,]+) {words}", detail)[1].replace(",", ""))


def test_most_of_a_tight_budget_goes_to_attempts_and_the_gain_is_confirmed(world):
    coin = random.Random(0)

    def flipping(request):
        right, answer = TEAMS[request["messages"][-1]["content"].split()[-1]], obedient(request)
        return answer if coin.random() > 0.05 else "no idea" if answer == right else right

    patches = [*RULES[:2], *(rule(f"Be nice {n}.") for n in range(30))]
    config = {"noise": None, "budget": {"calls": 500}, "max_iterations": None, "workers": {"concurrency": 1}}
    summary = world.run({"cases.jsonl": tickets(200)}, patches, flipping, **config)
    draws = [record["draw"] for record in journal(summary, "sample")]
    assert sum(draw[0].isdigit() for draw in draws) > 300 and calls(world) <= 500
    assert not any(draw.startswith("confirm.dev") for draw in draws)
    assert (summary["outcome"], summary["termination_reason"]) == ("confirmed", "budget")
    assert statuses(summary)[:2] == ["accepted"] * 2
    assert abs(said(summary, "projection", "model calls") / calls(world) - 1) < 0.1
    assert said(summary, "budget", "attempts") == 5


@pytest.mark.parametrize(("prompt", "status"), [({}, "accepted"), ({"max_case_drop": 0.5}, "guard_failed")])
def test_a_veto_holds_on_the_cases_that_a_sample_runs(world, prompt, status):
    patch = rule("invoice -> TEAM_X parcel -> TEAM_D password -> TEAM_A")
    files, config = {"p.txt": "invoice -> TEAM_B\n", "cases.jsonl": tickets(60)}, {"budget": {"calls": 400}}
    summary = world.attempts(files, [patch], prompt=prompt, noise=None, **config)
    assert statuses(summary) == [status] and "cases run" in summary["attempts"][0]["note"]


def test_a_sampled_run_resumes_and_loses_no_call(world):
    config = {"noise": None, "budget": {"calls": 600}, "max_iterations": 5}
    summary = world.run({"cases.jsonl": tickets(36)}, RULES, prompt={"holdout": 0}, steps=1, **config)
    summary = hillgraph.run(world.repo, resume=summary["run"])
    assert (statuses(summary), summary["outcome"]) == (["accepted"] * 3, "dev_only")
    assert (summary["final"], summary["termination_reason"]) == (1, "target_reached")
    assert len(journal(summary, "sample")) == len(world.worker.requests)


def test_the_projection_counts_the_baseline_the_judge_and_the_final_check(world, model_server):
    judge = model_server(lambda request: json.dumps({"reason": "fine", "score": 9}))
    prompt = {"dimensions": ["exact", {"name": "tone", "judge": "Polite?"}], "holdout": 0.25}
    config = {"noise": None, "max_iterations": 2, "models": {"judge": judge.model}}
    summary = world.run({"cases.jsonl": tickets(8)}, RULES, prompt=prompt, **config)
    weeding = sum(record["draw"].startswith("weed") for record in journal(summary, "sample"))
    assert said(summary, "projection", "model calls") == calls(world, judge) - 2 - weeding


def test_compare_finds_a_regression_on_a_sample(world, cli):
    files = {"p.txt": "invoice -> TEAM_B\nparcel -> TEAM_D\n", "cases.jsonl": tickets(60)}
    world.make(files, noise=None, budget={"calls": 200}, max_iterations=0)
    (world.repo / "p.txt").write_text("Route it.\n")
    git(world.repo, "-c", "user.name=a", "-c", "user.email=a@localhost", "commit", "-qam", "Worse")
    assert cli(world.repo, "compare", "HEAD~", "HEAD", "--fail-on-regression").returncode == 4
