import json
import shlex
import sys
from pathlib import Path

import pytest
import yaml

import hillgraph
from evals.reflection import ours, tasks
from hillgraph.cases.results import Results
from hillgraph.jobs.prompt.stored import Aim
from hillgraph.runtime.errors import InputError
from tests.jobs.prompt.conftest import AGENT, CHAT, TEAMS, obedient, tickets
from tests.kit import git, journal, statuses

FREE = {"operators": []}
ALL_RULES = "\n".join(f"{topic} -> {team}" for topic, team in TEAMS.items())
AGENT_COMMAND = """
import sys
sys.path.insert(0, sys.argv[1])
from evals.reflection.tasks import REPORTED
from pathlib import Path
file = Path("prompt0.txt")
file.write_text(REPORTED["rules"](1).proposer()(sys.stdin.read())[0])
"""


def text(new, **more):
    return {"text": new, "summary": "a new text", **more}


def delivered(world, summary, path):
    return git(world.repo, "show", f"{summary['branch']}:{path}")


def simulated(task, noise, model_server):
    worker = task.worker(noise)
    return model_server(lambda request: worker(*(one["content"] for one in request["messages"])))


def test_the_benchmark_makes_the_calls_that_the_engine_makes(repo, model_server):
    task = tasks.REPORTED["pipeline"](1)
    propose, worker = task.proposer(), simulated(task, 0.05, model_server)
    mutator = model_server(
        lambda request: json.dumps(ours.answer(propose, request["messages"][-1]["content"]))
    )
    files, config = ours.project(task, 200, 300)
    config |= {"models": {"worker": worker.model, "mutator": mutator.model}, "workers": {"concurrency": 1}}
    summary = hillgraph.run(folder := repo({**files, "hillgraph.yaml": config}))

    prompts = [git(folder, "show", f"{summary['branch']}:prompt{n}.txt") for n in (0, 1)]
    found = {"score": task.true_score("\n".join(prompts)), "outcome": summary["outcome"]}
    found |= {
        "calls": len(worker.requests) + len(mutator.requests),
        "kept": statuses(summary).count("accepted"),
    }
    assert found.items() <= ours.search(task, 200, 0.05, 300).items() and found["kept"] > 1


def test_where_changes_break_other_cases_few_failures_are_shown_and_both_prompts_run_the_sample():
    run = ours.Search(tasks.TUNING["interference"](100), 200, 0, 600, is_idle=False)
    run.run()
    contests = [attempt for attempt in run.history.attempts if Aim.of(attempt).is_contested]
    assert not Aim.of(run.history.attempts[0]).is_contested and all(
        len(Aim.of(a).cases) <= 3 for a in contests
    )
    winners = [(Results.of(a.before), Results.of(a.after)) for a in contests if a.status == "accepted"]
    assert winners and all(
        len(after.ran) > 8 and len(after.ran - before.ran) <= 3 for before, after in winners
    )


def test_an_agent_command_gains_from_its_brief_alone(repo, model_server, no_sandbox):
    task = tasks.REPORTED["rules"](1)
    files, config = ours.project(task, 200, 400)
    config["agent"] = shlex.join([sys.executable, "-c", AGENT_COMMAND, str(Path(ours.__file__).parents[2])])
    config |= {"models": {"worker": simulated(task, 0, model_server).model}, "max_iterations": 4}
    summary = hillgraph.run(folder := repo({**files, "hillgraph.yaml": config}), steps=3)
    score = task.true_score(git(folder, "show", f"{summary['branch']}:prompt0.txt"))
    assert score > task.true_score(task.start()[0]) + 0.2


def test_a_rewrite_sees_many_failures_with_whole_replies_and_may_add_examples(world):
    def rambling(request):
        return obedient(request).replace("no idea", "Hm. " * 500 + "THE MIDDLE " + "Hm. " * 200)

    files = {"c.yaml": CHAT, "cases.jsonl": tickets(24)}
    patches = [text('Answer like {"a": 1}.\ninvoice -> TEAM_B'), text("", add_examples=True)]
    summary = world.attempts(files, patches, rambling, FREE | {"candidate": "c.yaml"}, max_iterations=2)
    assert statuses(summary) == ["accepted"] * 2
    assert world.mutator.requests[0]["messages"][-1]["content"].count("THE MIDDLE") == 20
    system, *examples, last = yaml.safe_load(
        git(world.repo, "show", f"{summary['left_out'][0]['commit']}:c.yaml")
    )
    assert system["content"] == 'Answer like {{"a": 1}}.\ninvoice -> TEAM_B'
    system, *examples, last = yaml.safe_load(delivered(world, summary, "c.yaml"))
    assert examples and last["content"] == "{input}"
    assert "invoice" not in system["content"], "the examples have made the rule useless"


def test_a_rewrite_is_held_to_the_checks(world):
    patches = [text("No variable."), text("{input}" + "x" * 5000), text(["a list"])]
    summary = world.run({"p.txt": "Route {input}\n"}, patches, prompt=FREE, max_iterations=3)
    assert statuses(summary) == ["rejected", "rejected", "crashed"] and len(world.worker.requests) == 6


def test_with_no_cap_a_rewrite_that_mends_nothing_is_dropped_and_a_winner_runs_every_case(world):
    patches, prompt = [text("Be nice."), text(ALL_RULES)], FREE | {"holdout": 0}
    summary = world.attempts({"cases.jsonl": tickets(30)}, patches, prompt=prompt, max_iterations=2)
    draws = [record["draw"] for record in journal(summary, "sample")]
    assert (draws.count("1.after.0"), draws.count("2.after.0")) == (20, 30)


def test_the_tree_merges_losers_that_are_best_on_some_cases(world):
    def worker(request):
        prompt = request["messages"][0]["content"]
        return (
            "no idea"
            if "Risky" in prompt and "password" in str(request["messages"][1])
            else obedient(request)
        )

    start = "first\n\n\n\npassword -> TEAM_A\n\n\n\nlast"
    one, other = (
        start.replace("first", "invoice -> TEAM_B Risky"),
        start.replace("last", "parcel -> TEAM_D Risky"),
    )
    patches = [text(one), text(one + " "), text(other), text(ALL_RULES)]
    config = {"max_iterations": 4, "search": {"strategy": "tree"}}
    summary = world.attempts({"p.txt": start + "\n"}, patches, worker, FREE, **config)
    assert [sorted(attempt["parents"]) for attempt in summary["attempts"]] == [[0], [1], [0], [1, 3]]
    brief = world.mutator.requests[-1]["messages"][-1]["content"]
    assert "invoice -> TEAM_B" in brief and "parcel -> TEAM_D" in brief and "about password" in brief
    assert summary["final"] == 1


@pytest.mark.parametrize(
    ("held", "budget", "outcome"),
    [(72, None, "confirmed"), (9, None, "inconclusive"), (72, 1100, "confirmed")],
)
def test_a_shorter_prompt_is_a_gain_once_a_loss_is_ruled_out(world, held, budget, outcome):
    files = {"p.txt": f"{'Think hard. ' * 20}\n{ALL_RULES}\n", "held.jsonl": tickets(held, "unseen")}
    files["cases.jsonl"] = tickets(30 if budget else 6)
    prompt = FREE | {"minimize": "tokens", "holdout": "held.jsonl"}
    patches = [text("invoice -> TEAM_B"), text(ALL_RULES)]
    summary = world.run(files, patches, prompt=prompt, max_iterations=2, budget={"calls": budget})
    assert (statuses(summary), summary["outcome"]) == (["discarded", "accepted"], outcome)
    assert "fewer tokens" in summary["conclusion"] and delivered(world, summary, "p.txt") == ALL_RULES


def test_a_cheaper_model_is_a_gain(world, model_server):
    def model(dollars):
        return model_server(obedient).model | {"price": {"input": dollars, "output": dollars}}

    files, prompt = (
        {"r.agent.md": AGENT + ALL_RULES},
        FREE | {"candidate": "r.agent.md", "minimize": "dollars"},
    )
    models = {"worker_models": {"small": model(2), "dear": model(9), "tiny": model(1)}}
    patches = [text("", model="dear"), text("", model="tiny")]
    summary = world.run(files, patches, prompt=prompt | models, models={"worker": model(2)}, max_iterations=2)
    assert (statuses(summary), summary["outcome"]) == (["discarded", "accepted"], "dev_only")
    assert "50.0% fewer dollars" in summary["conclusion"]


def test_dollars_cannot_be_minimized_without_a_price(world):
    with pytest.raises(InputError, match="No price is known"):
        world.run(prompt={"minimize": "dollars"})
