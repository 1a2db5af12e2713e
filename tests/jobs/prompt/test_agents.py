"""A LangChain agent as it stands: its context, its tools, and the cases and evaluators written for it."""

import json
import venv
from dataclasses import dataclass

import pytest
from langgraph.graph import START, MessagesState, StateGraph

from hillgraph.cases.case import Case
from hillgraph.cases.corpus import Corpus
from hillgraph.cases.marking import Unscored
from hillgraph.cases.rubric import Rubric
from hillgraph.cases.scorers.settings import Dimension, with_model_noted
from hillgraph.formats.prompts.candidate import Candidate
from hillgraph.jobs.prompt.worker import _app_answer
from hillgraph.jobs.protocol import Output
from hillgraph.runtime.apps import serve
from hillgraph.runtime.errors import InputError
from tests.formats.cases.test_other_tools import corpus, lines
from tests.kit import git, journal, statuses

AGENT = '''
from dataclasses import dataclass
from langchain.agents import create_agent
from langchain.tools import ToolRuntime
from langchain_openai import ChatOpenAI

@dataclass
class Context:
    shop: str
    user: str

def track(order: str, runtime: ToolRuntime):
    """Look it up."""
    runtime.store.put(("seen",), order, {})
    return f"{runtime.context.user} at {runtime.context.shop}"

def make():
    return create_agent(ChatOpenAI(model="m"), [track], system_prompt="Help.", context_schema=Context)
'''
EVALUATOR = """
import os, httpx

def polite(inputs, outputs):
    body = {"model": "j", "messages": [{"role": "user", "content": outputs["messages"][-1].text}]}
    reply = httpx.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body, verify=False).json()
    return {"key": "polite", "score": reply["choices"][0]["message"]["content"] == "ann at north"}
"""
CALL = {"name": "track", "args": {"order": "1"}, "id": "c1"}
EARLIER = [
    {"role": "user", "content": "Where is 1?"},
    {"role": "assistant", "content": "", "tool_calls": [CALL]},
    {"role": "tool", "content": "lost", "tool_call_id": "c1"},
]


def reads_descriptions(request):
    last = request["messages"][-1]
    if request["model"] == "j" or last["role"] == "tool":
        return last["content"]
    return [("track", {"order": "2"})] if "parcel" in json.dumps(request["tools"]) else "No idea."


@pytest.mark.slow  # it imports LangChain in four processes
def test_a_tools_description_is_improved_on_expected_calls(world, model_server, monkeypatch):
    server = model_server(reads_descriptions)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "a stand-in")
    row = {"input": [*EARLIER, {"role": "user", "content": "And 2?"}], "context": {"user": "ann"}}
    row["tool_calls"] = [{"name": "track", "args": {"order": "2"}}]
    section = {"candidate": "a.py:track", "app": "a.py:make", "context": {"shop": "north"}, "operators": []}
    section["dimensions"] = ["tool_calls", {"name": "polite", "function": "e.py:polite", "calls_model": True}]
    files = {"a.py": AGENT, "e.py": EVALUATOR, "cases.jsonl": lines(row)}
    patch = {"text": "Look it up.\n\nFor a parcel.", "summary": "says when"}
    summary = world.attempts(files, [patch], prompt=section)

    assert (summary["baseline"], summary["final"], statuses(summary)) == (0, 1, ["accepted"])
    wanted = AGENT.replace('up."""', 'up.\n\n    For a parcel.\n    """')
    assert git(world.repo, "show", f"{summary['branch']}:a.py") == wanted.strip()
    assert [message["role"] for message in server.requests[0]["messages"]][2:4] == ["assistant", "tool"]
    assert 'Expected: calls track({"order": "2"})' in world.mutator.requests[0]["messages"][-1]["content"]
    assert summary["usage"]["roles"]["scorer"]["calls"] == sum(r["model"] == "j" for r in server.requests)
    assert journal(summary, "baseline")[0]["card"]["data"]["sent"] == ["a.py:track"]


def test_a_graph_gets_its_context_and_a_store_of_its_own():
    @dataclass
    class Context:
        user: str
        shop: str = "north"

    def reply(state, runtime):
        seen = len(runtime.store.search(("seen",)))
        runtime.store.put(("seen",), "x", {})
        return {"messages": [("ai", f"{runtime.context.user} {runtime.context.shop} {seen}")]}

    graph = StateGraph(MessagesState, Context).add_node(reply).add_edge(START, "reply").compile()
    for app in (graph, graph, lambda config: graph):
        assert serve.call_app(app, "Hi", False, {"user": "ann"})["messages"][-1].text == "ann north 0"


def answered(case, reply, steps=()):
    return _app_answer(json.dumps({"reply": reply, "steps": steps}), case)


def calling(*names):
    calls = [{"name": name, "args": {"city": "Oslo", "days": 2}, "id": name} for name in names]
    return {"messages": [{"type": "ai", "content": "", "tool_calls": calls}]}


OPENAIS = {"function": {"name": "a", "arguments": '{"days": 2}'}}


@pytest.mark.parametrize(
    ("expects", "made", "score"),
    [
        ({"tool_calls": "a, b"}, "ab", 1),
        ({"tool_calls": ["a", "b"]}, "ba", 0.5),
        ({"tool_calls": ["a", "b", "c"]}, "bc", 2 / 3),
        ({"Expected Tool Calls": '["a"]'}, "abcd", 0.25),
        ({"tool_calls": {"name": "a", "args": {"city": "oslo"}}}, "a", 1),
        ({"tool_calls": {"name": "a", "args": {"days": 3}}}, "a", 0),
        ({"tool_calls": []}, "", 1),
        ({"tool_calls": ""}, "a", 0),
        ({"outputs": {"trajectory": ["a"]}}, "a", 1),
        (
            {"outputs": {"messages": [{"role": "assistant", "content": None, "tool_calls": [OPENAIS]}]}},
            "a",
            1,
        ),
        ({"expected": [{"role": "assistant", "tool_calls": [OPENAIS]}]}, "b", 0),
    ],
)
def test_expected_calls_count_in_order_and_needless_ones_cost(tmp_path, expects, made, score):
    cases = corpus(tmp_path, {"t.jsonl": lines({"input": "q"} | expects)})
    [case], rubric = cases.tuning, Rubric(cases, [Dimension(name="tool_calls")])
    assert "tool_calls" not in case.columns
    for reply, steps in (
        (calling(*made), []),
        ("text", [{"calls": calling(*made)["messages"][0]["tool_calls"]}]),
    ):
        marks = rubric.marks([(case, answered(case, reply, steps).reply)], {})
        assert marks[case.id].score == pytest.approx(score)


def test_tool_turns_need_an_app(tmp_path):
    [case] = corpus(tmp_path, {"t.jsonl": lines({"input": EARLIER, "expected": "Sorry."})}).tuning
    assert 'assistant: calls track({"order": "1"})' in case.whole and case.input.endswith("result) lost")
    with pytest.raises(InputError, match=r"t\.jsonl:1: only your app"):
        Candidate("p.txt", "Help.").messages(case)


SAID = {"type": "ai", "content": "Oslo"}


@pytest.mark.parametrize(
    ("returned", "reply"),
    [
        (SAID, "Oslo"),
        ({"messages": [SAID], "todos": []}, "Oslo"),
        ({"messages": [SAID], "structured_response": {"city": "Rome"}}, "Rome"),
        (calling("a") | {"__interrupt__": ["May I?"]}, 'calls a({"city": "Oslo", "days": 2})'),
        ({"messages": [SAID], "__interrupt__": ["Which?"]}, None),
        (None, None),
    ],
)
def test_an_agents_answer_is_found_in_its_state_or_there_is_no_score(returned, reply):
    case = Case("c7", "", "Where?", "Oslo")
    if reply:
        assert answered(case, returned).reply == reply
    else:
        with pytest.raises(Unscored, match="the app, on c7,"):
            answered(case, returned)


def test_a_persons_correction_is_the_label_and_other_runs_are_left_out(tmp_path):
    def run(question, *feedback):
        return {"inputs": {"q": question}, "outputs": {"answer": "WRONG"}, "feedback": feedback}

    rows = lines(
        run("a", {"key": "thumbs", "score": 0, "correction": "Right A"}),
        run("b", {"correction": {"answer": "Old"}}, {"correction": {"outputs": {"answer": "Right B"}}}),
        run("c", {"key": "judge", "correction": {"score": 1}}),
        run("d", {"correction": "A model's", "feedback_source": {"type": "model"}}),
        run("e", {"key": "thumbs", "score": 1}),
    )
    cases = corpus(tmp_path, {"runs.jsonl": rows}).tuning
    assert [(case.input, case.expected, case.answer_key) for case in cases] == [
        ("a", "Right A", "answer"),
        ("b", "Right B", "answer"),
    ]
    assert "WRONG" not in repr(cases) and "Right" not in repr([case.variables for case in cases])


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("1 / 0", "failed.*s.py:4: ZeroDivisionError"),
        ("os._exit(0)", "ended without"),
    ],
)
def test_a_scorer_that_breaks_on_one_case_names_it(world, code, message):
    scorer = f"import os\ndef f(input):\n    if ' 3 ' in input:\n        {code}\n    return 1\n"
    prompt = {"dimensions": [{"name": "mine", "function": "s.py:f"}]}
    with pytest.raises(InputError, match=f"the scorer `mine`, on case-4, {message}"):
        world.run({"s.py": scorer}, prompt=prompt)


def test_a_scorer_that_hangs_names_the_case_that_it_had_reached():
    replies = [(Case(id, "", id, None), "x") for id in ("c1", "c2", "c3")]
    rubric = Rubric(Corpus([case for case, _ in replies]), [Dimension(name="m", function="s.py:f")])
    [unit] = rubric.units(replies)
    with pytest.raises(Unscored, match="on c2, timed out"):
        rubric.marks(replies, {unit.id: Output(text='{"id": 1, "reply": 1}\n', exit_code=None)})


@pytest.mark.parametrize(
    "value", [None, "good", 7, float("nan"), [], [1, 1], {"value": "x"}, [{"score": None}]]
)
def test_what_is_no_score_is_never_read_as_one(value):
    case, scorer = Case("c7", "", "q", None), Dimension(name="m", function="s.py:f", calls_model=True)
    with pytest.raises(Unscored, match="`m`, on c7, must give a number"):
        Rubric(Corpus([case]), [scorer]).marks(
            [(case, "x")], {"m:of:c7": Output(text=json.dumps({"reply": value}))}
        )


def test_a_scorer_runs_without_keys_in_an_environment_that_lacks_hillgraph(
    world, tmp_path, monkeypatch, sandboxed
):
    venv.create(tmp_path / "own", symlinks=True)
    monkeypatch.setenv("PATH", f"{tmp_path}/own/bin:/usr/bin:/bin")
    monkeypatch.setenv("VIRTUAL_ENV", f"{tmp_path}/own")
    monkeypatch.setenv("OPENAI_API_KEY", "a stand-in")
    scorer = "import os\ndef f(output):\n    return 'OPENAI_API_KEY' not in os.environ\n"
    prompt = {"dimensions": [{"name": "mine", "function": "s.py:f"}]}
    assert world.run({"s.py": scorer}, prompt=prompt, max_iterations=0)["baseline"] == 1


def test_a_constant_that_a_scorer_shares_with_the_prompt_may_not_change(world):
    files = {"p.py": 'RULE = "Name the right team"\nSYSTEM = "You route tickets. " + RULE\n'}
    files |= {
        "s.py": "from p import RULE\ndef f(output):\n    return output in RULE\n",
        "a.py": "f = lambda x: '?'",
    }
    prompt = {
        "candidate": "p.py:SYSTEM",
        "app": "a.py:f",
        "dimensions": [{"name": "m", "function": "s.py:f"}],
    }
    summary = world.attempts(files, prompt=prompt | {"operators": []}, agent="sed -i 's/team/team?/' p.py")
    assert statuses(summary) == ["rejected"] and "p.py:SYSTEM[1] may change" in summary["attempts"][0]["note"]


def test_a_judge_that_gives_no_score_names_the_case():
    rubric = Rubric(Corpus([case := Case("c7", "", "q", None)]), [Dimension(name="m", judge="Is it kind?")])
    with pytest.raises(Unscored, match="`m`, on c7, must give a number"):
        rubric.marks([(case, "x")], {"m:of:c7": Output(text="I would say so")})


def test_only_a_scorer_that_names_a_provider_gets_its_keys():
    files = {
        "a.py": "from langchain_openai import ChatOpenAI",
        "b.py": "from agentevals import x  # no model",
    }
    noted = (with_model_noted(Dimension(name="m", function=f"{name}:f"), files.get) for name in ("a", "b.py"))
    assert [scorer.calls_model for scorer in noted] == [True, False]
