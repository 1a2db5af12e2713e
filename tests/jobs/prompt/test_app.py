"""The user's own function or runnable as the worker, in a real process."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import hillgraph
from hillgraph.runtime.apps import binding, serve
from hillgraph.runtime.errors import InputError
from tests.jobs.prompt.conftest import obedient, rule, tickets
from tests.kit import git, journal, statuses, write

PROMPTS = 'FIRST = "Name the topic of the ticket."\nSECOND = "Route the topic to its team."\n'
PIPELINE = """
import os, httpx
from .prompts import FIRST, SECOND
client = httpx.Client(verify=False)

def ask(system, text):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": text}]
    body = {"model": "gpt-4.1-mini", "messages": messages, "pid": os.getpid()}
    assert os.environ["OPENAI_API_KEY"]
    request = client.build_request("POST", os.environ["URL"] + "/chat/completions", json=body)
    reply = client.send(request, stream=True).raise_for_status()  # as Anthropic's SDK does
    reply.read()
    return reply.json()["choices"][0]["message"]["content"]

def answer(ticket):
    print("noise")
    assert not os.path.exists("cases.jsonl")
    return ask(SECOND, ask(FIRST, ticket))
"""
FILES = {"desk/__init__.py": "", "desk/app.py": PIPELINE, "desk/prompts.py": PROMPTS}
SECTION = {"candidate": ["desk/prompts.py:FIRST", "desk/prompts.py:SECOND"], "app": "desk/app.py:answer"}
TRACE = (
    "1. model call, with desk/prompts.py:FIRST\n   sent: system: [prompt] | user: ticket 0 about invoice\n"
    "   got: invoice\n2. model call, with desk/prompts.py:SECOND"
)


def two_steps(request):
    system, text = (message["content"] for message in request["messages"])
    return text.split()[-1] if "Name the topic" in system else obedient(request)


@pytest.fixture
def provider(model_server, monkeypatch):
    def start(reply):
        server = model_server(reply)
        monkeypatch.setenv("URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "a stand-in")
        return server

    return start


def test_a_pipeline_is_traced_metered_and_improved(world, provider, no_sandbox):
    refusals = iter([429])
    server = provider(lambda request: next(refusals, None) or two_steps(request))
    summary = world.run(FILES, [rule("invoice -> TEAM_B", line=2)], prompt=SECTION)

    assert (summary["baseline"], summary["final"], summary["outcome"]) == (0, 1 / 3, "dev_only")
    wanted = PROMPTS.replace('"Route', '"""Route').replace('team."', 'team.\ninvoice -> TEAM_B"""')
    assert git(world.repo, "show", f"{summary['branch']}:desk/prompts.py") == wanted.strip()
    told = world.mutator.requests[0]["messages"][-1]["content"]
    assert TRACE in told and "== desk/prompts.py:SECOND\n2| Route" in told
    assert all(len(json.loads(one["output"]["text"])["steps"]) == 2 for one in journal(summary, "sample"))
    assert len({request["pid"] for request in server.requests}) == 4  # one for each measurement
    spent = [record["usage"] for record in journal(summary, "spent") if record["role"] == "worker"]
    assert sum(usage["calls"] for usage in spent) == len(server.requests) - 1 == 48
    assert all(usage["input_tokens"] == 200 and usage["dollars"] for usage in spent)
    assert not world.worker.requests


def test_an_agent_reads_the_trace_too_in_a_subfolder(repo, provider, tmp_path, no_sandbox):
    provider(two_steps)
    config = {"prompt": SECTION | {"corpus": "cases.jsonl"}, "noise": "none", "max_iterations": 1}
    config["agent"] = f"cat > {tmp_path}/brief; cp -r $HILLGRAPH_HISTORY {tmp_path}/history"
    files = FILES | {"cases.jsonl": tickets(2), "hillgraph.yaml": config}
    files["desk/app.py"] += "assert os.path.exists('desk')\n"
    hillgraph.run(repo({f"api/{name}": text for name, text in files.items()}) / "api")
    assert TRACE.replace("desk/", "api/desk/") in (tmp_path / "brief").read_text()
    history = "".join(path.read_text() for path in (tmp_path / "history").rglob("*") if path.is_file())
    assert "got: invoice" in history and "TEAM_B" not in history


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("import no_such_thing", "cannot be loaded: a.py:1: ModuleNotFoundError"),
        ("f = 1", "`f` is a int"),
        ("def f(text):\n    return text['q']", "case-.: a.py:f failed: a.py:2: TypeError"),
        ("import os\ndef f(text):\n    os._exit(3)", r"case-\d: a.py:f ended before it answered"),
        ("def f(text):\n    return {'asked': text, 'team': 'x'}", r"returns an object \(asked, team\)"),
        ("class E(Exception):\n    status_code = 401\ndef f(text):\n    raise E('bad key')", "bad key"),
        (
            "class E(Exception):\n    status_code = 400\ndef f(text):\n    raise E('too long')",
            "baseline.*too long",
        ),
    ],
)
def test_a_broken_app_stops_the_run_with_its_reason(world, code, message):
    with pytest.raises(InputError, match=message):
        world.run({"a.py": code, "cases.jsonl": tickets(2)}, prompt={"app": "a.py:f"})


def test_an_app_that_hangs_is_ended(world):
    with pytest.raises(InputError, match=r"case-\d: a.py:f gave no answer within `timeout_seconds`"):
        world.run({"a.py": "import time\ntime.sleep(600)"}, prompt={"app": "a.py:f"}, timeout_seconds=0.5)


def test_an_error_that_passes_is_retried_and_one_that_stays_is_no_score(world):
    code = """
seen = set()
async def f(inputs):
    first = inputs["q"] not in seen
    seen.add(inputs["q"])
    if first or (inputs["q"] == "two" and "JSON" in open("p.txt").read()):
        raise ValueError("no JSON in the reply")
    return {"team": inputs["q"], "why": "so"}
"""
    rows = "".join(
        json.dumps({"inputs": {"q": q}, "outputs": {"team": "one"}}) + "\n" for q in ("one", "two")
    )
    summary = world.attempts({"a.py": code, "cases.jsonl": rows}, [rule("JSON!")], prompt={"app": "a:f"})
    assert (summary["baseline"], statuses(summary)) == (0.5, ["crashed"])
    assert "case-2: a:f failed: a.py:7: ValueError: no JSON" in summary["attempts"][0]["note"]


@pytest.mark.parametrize(
    ("function", "given", "is_lone", "got"),
    [
        (lambda tier, ask: ask + tier, {"ask": "a", "tier": "b"}, False, "ab"),
        (lambda text: text, {"ask": "a"}, True, "a"),
        (lambda text: text, {"ask": "a"}, False, {"ask": "a"}),
        (lambda inputs: inputs, {"ask": "a"}, True, {"ask": "a"}),
        (lambda **named: named, {"ask": "a"}, True, {"ask": "a"}),
    ],
)
def test_a_function_gets_the_input_as_it_asks_for_it(function, given, is_lone, got):
    assert binding.call_function(function, given, is_lone) == got


GRAPH = """
import os, sqlite3
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
model = ChatOpenAI(model="m", base_url=os.environ["URL"])

@tool
def look_up(order: str):
    "Where it is."
    return "in transit"

def reply(state):
    return {"messages": [model.invoke([*state["messages"], look_up.invoke("7")])]}

saver = SqliteSaver(sqlite3.connect(":memory:", check_same_thread=False))
graph = StateGraph(MessagesState).add_node(reply).add_edge(START, "reply").compile(saver)
"""


def test_a_graphs_model_and_tool_calls_are_traced_once_and_each_case_has_its_own_thread(tmp_path, provider):
    provider(lambda request: "|".join(message["content"] for message in request["messages"]))
    write(tmp_path, {"a.py": GRAPH})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, serve.__file__, "worker", "a.py:graph", "."], cwd=tmp_path, **pipes
    ) as child:
        for text in ("one", "two"):
            print(json.dumps({"id": 1, "input": [text, False, {}]}), file=child.stdin, flush=True)
            reply = json.loads(child.stdout.readline())
            assert reply["reply"]["messages"][1:] == [{"type": "ai", "content": f"{text}|in transit"}]
            steps = [(step["kind"], step["name"], step["got"]) for step in reply["steps"]]
            assert steps == [("tool", "look_up", "in transit"), ("model", "reply", f"{text}|in transit")]
            assert [(model, usage["input_tokens"]) for model, usage in reply["models"]] == [("m", 100)]


@pytest.mark.slow
def test_the_example_gains_on_its_holdout_with_a_real_model(repo):
    example = Path(__file__).parents[3] / "examples" / "app"
    summary = hillgraph.run(repo({path.name: path.read_text() for path in example.glob("*.*")}))
    assert summary["holdout"]["after"] > summary["holdout"]["before"]
