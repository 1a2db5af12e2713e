"""`hillgraph.optimize`, with functions that exist only in this process."""

import asyncio
import json
import threading

import httpx
import pytest

import hillgraph
from hillgraph.runtime.journal import runs
from tests.jobs.prompt.conftest import TEAMS, first_choices, obedient, tickets

CASES = [json.loads(line) for line in tickets(24).splitlines()]
RULES = " ".join(f"{topic} -> {team}" for topic, team in TEAMS.items())
QUICK = {"noise": "none", "max_iterations": 1}


@pytest.fixture
def mutator(model_server):
    def start(**texts):
        return model_server(lambda request: json.dumps(first_choices(request) | texts | {"summary": "rules"}))

    return start


def test_a_text_pairs_and_a_lambda_are_enough(model_server, mutator, capsys):
    worker, writer = model_server(obedient), mutator(text=f"Route it.\n{RULES}")
    pairs, models = [tuple(row.values()) for row in CASES], {"worker": worker.model, "mutator": writer.model}
    result = hillgraph.optimize(
        "Route it.", pairs, lambda expected, output: output == expected, model=models, holdout=0.5, **QUICK
    )
    assert (result.prompt, result.summary["outcome"]) == (f"Route it.\n{RULES}", "confirmed")
    assert result.summary["usage"]["calls"] == len(worker.requests) + 1
    told = writer.requests[0]["messages"][-1]["content"]
    assert 0 < sum(row["input"] in told for row in CASES) <= 12
    assert "1 accepted" in (said := capsys.readouterr().err) and "Hold-out: 0 -> 1" in said


def test_async_closures_run_inside_a_running_loop_and_their_calls_are_metered(model_server, mutator, capsys):
    worker, client, seen = model_server(obedient), httpx.AsyncClient(verify=False), []

    async def task(rules, ticket, prompt):
        assert prompt.keys() == {"tone", "rules"}
        messages = [{"role": "system", "content": rules}, {"role": "user", "content": ticket}]
        reply = await client.post(f"{worker.url}/chat/completions", json={"model": "m", "messages": messages})
        return len(reply.json()["choices"][0]["message"]["content"])

    async def metric(output, expected, weight):
        seen.append((output, expected))
        return weight * (output == expected), "Six letters."

    async def cell():
        cases = [{"input": {"ticket": row["input"]}, "expected": 6, "weight": 0.5} for row in CASES[:3]]
        writer, prompts = mutator(text_1="", text_2=RULES), {"tone": "Be kind.\n", "rules": "Route it."}
        options = {"task": task, "model": {"mutator": writer.model}, "progress": False}
        return hillgraph.optimize(prompts, cases, metric, **options, **QUICK), writer

    result, writer = asyncio.run(cell())
    assert result.prompt == {"tone": "Be kind.\n", "rules": RULES} and {*seen} == {(7, 6), (6, 6)}
    assert (result.summary["outcome"], result.summary["final"]) == ("dev_only", 0.5)
    assert result.summary["usage"]["roles"]["worker"]["input_tokens"] == 100 * len(worker.requests)
    assert "Six letters." in writer.requests[0]["messages"][-1]["content"] and not capsys.readouterr().err


def hangs(prompt, input):
    return threading.Event().wait(5 * (input == "b")) or "x"


@pytest.mark.parametrize(
    ("task", "metric", "message"),
    [
        (lambda prompt, input: {"a": "x"}[input], None, "case-2: .*task failed: .*KeyError"),
        (lambda prompt, input: object(), None, "case-.: .* failed: TypeError: it returned `object`"),
        (lambda prompt, input, expected: expected, None, "nothing fills its parameter `expected`"),
        (lambda instructions, input: "x", None, "`instructions` is also a column"),
        (lambda p, x: x, lambda response, expected: 1, "`response` is also a column"),
        (hangs, None, "case-2: .* gave no answer within"),
        (lambda p, x: x, lambda output: {"a": 1}[output], "metric:of:case-2: .* failed"),
        (lambda p, x: x, lambda output: None, "`metric`, on case-1, must give a number"),
    ],
)
def test_a_function_that_breaks_names_the_case_and_leaves_nothing(task, metric, message):
    options = {"agent": "true", "timeout_seconds": 0.5 if task is hangs else 60}
    cases = [{"input": text, "expected": "x", "response": "x", "instructions": "x"} for text in "ab"]
    with pytest.raises(hillgraph.InputError, match=message):
        hillgraph.optimize("Say.", cases, metric, task=task, **options)
    assert not list(runs.home().glob("prompts/*"))


@pytest.mark.parametrize(
    ("prompt", "cases", "options", "message"),
    [
        (None, CASES, {}, "`prompt` takes a text"),
        ({"a:b": "x"}, CASES, {}, "not 'a:b'"),
        ("Say.", CASES[0], {}, "`cases` takes a list"),
        ("Say.", ["a"], {}, "cases.jsonl:1: expected an object"),
        ("Say.", CASES, {"max_iteration": 1}, "max_iteration"),
        ("Say.", CASES, {"task": "app.py:f"}, "`task` takes a function"),
    ],
)
def test_bad_arguments_are_refused_by_name(prompt, cases, options, message):
    with pytest.raises(hillgraph.InputError, match=message):
        hillgraph.optimize(prompt, cases, agent="true", **options)


def test_a_run_that_waits_keeps_the_first_prompt_and_resumes_with_its_functions(capsys):
    options = {"task": lambda prompt, input: prompt, "agent": "sed -i s/no/yes/ prompts.yaml", **QUICK}
    first = hillgraph.optimize("no", [("a", "yes")], approval={"every_accept": True}, **options)
    assert (first.prompt, first.summary["termination_reason"]) == ("no", "waiting")
    assert "+  yes" in (said := capsys.readouterr().err) and "`answer='accept'`" in said
    options |= {"resume": first.summary["run"], "answer": "accept"}
    with pytest.raises(hillgraph.InputError, match="another prompt or other cases"):
        hillgraph.optimize("no", [("b", "yes")], **options)
    assert hillgraph.optimize("no", [("a", "yes")], **options).prompt == "yes"
