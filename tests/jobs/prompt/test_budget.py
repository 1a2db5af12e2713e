import json
import random
import re

from hillgraph.jobs.prompt.sizing import ByCase
from hillgraph.jobs.protocol import Scorecard
from tests.jobs.prompt.conftest import TEAMS, obedient, rule, tickets
from tests.kit import journal, statuses

RULES = [rule(f"{topic} -> {team}") for topic, team in TEAMS.items()]


def calls(world, *others):
    return sum(len(server.requests) for server in (world.worker, world.mutator, *others))


def projected(summary):
    (detail,) = (check["detail"] for check in summary["checks"] if check["name"] == "projection")
    return int(re.search(r"([\d,]+) model calls", detail)[1].replace(",", ""))


def test_most_of_a_tight_budget_goes_to_attempts_and_the_gain_is_confirmed(world):
    coin = random.Random(0)

    def flipping(request):
        right, answer = TEAMS[request["messages"][-1]["content"].split()[-1]], obedient(request)
        return answer if coin.random() > 0.05 else "no idea" if answer == right else right

    patches = [rule(f"Be nice {n}.") for n in range(20)]
    patches[1:5:2] = RULES[:2]
    config = {"noise": None, "budget": {"calls": 1000}, "max_iterations": 20}
    summary = world.run({"cases.jsonl": tickets(200)}, patches, flipping, **config)
    draws = [record["draw"] for record in journal(summary, "sample")]
    assert sum(draw[0].isdigit() for draw in draws) > 500 and calls(world) <= 1000
    assert (summary["noisy"], summary["outcome"]) == (True, "confirmed")
    assert statuses(summary)[1:5:2] == ["accepted"] * 2
    assert abs(projected(summary) / calls(world) - 1) < 0.1


def test_one_noisy_pass_seldom_keeps_a_change_that_does_nothing():
    coin = random.Random(0)

    def card(solved):
        cases = {str(n): float((n < solved) != (coin.random() < 0.1)) for n in range(55)}
        return Scorecard(value=sum(cases.values()) / 55, cases=cases)

    def kept(solved):
        return sum(ByCase([card(20)], [card(solved)], noisy=True).beats() for _ in range(500)) / 500

    assert kept(20) < 0.07 and kept(35) > 0.9


def test_the_projection_counts_the_baseline_the_judge_and_the_final_check(world, model_server):
    judge = model_server(lambda request: json.dumps({"reason": "fine", "score": 9}))
    prompt = {"dimensions": ["exact", {"name": "tone", "judge": "Polite?"}], "holdout": 0.25}
    config = {"noise": None, "max_iterations": 2, "models": {"judge": judge.model}}
    summary = world.run({"cases.jsonl": tickets(8)}, RULES, prompt=prompt, **config)
    assert projected(summary) == calls(world, judge) - 2
