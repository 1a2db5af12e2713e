"""LangChain's real OpenAI and Anthropic clients, against the stand-in model."""

import json

import pytest

import hillgraph
from hillgraph.runtime.errors import CallFailed, Outage
from hillgraph.runtime.journal.budget import Meter
from hillgraph.runtime.llm.provider_errors import classified
from tests.jobs.prompt.conftest import obedient, rule, world  # noqa: F401
from tests.kit import statuses
from tests.metric import BUMP, in_turn, quick_files
from tests.nodes.test_mutators import scripted, whole_file

EDIT = [("write_file", {"path": "src/n.txt", "content": "11\n"})]
CLIENTS = ["openai:scripted", "openai:gpt-5-pro", "anthropic:scripted"]  # the second uses the Responses API


def using(server, name, **more):
    url = server.origin if name.startswith("anthropic") else server.url
    return {"models": {"default": {"name": name, "base_url": url, **more}, "challenger": False}}


def completion(text, reason):
    choice = {"index": 0, "finish_reason": reason, "message": {"role": "assistant", "content": text}}
    return 200, {
        "choices": [choice],
        "usage": {"prompt_tokens": 5, "completion_tokens": 7, "total_tokens": 12},
    }


def message(blocks, reason):
    usage = {"input_tokens": 5, "output_tokens": 7}
    head = {"id": "m", "type": "message", "role": "assistant", "model": "scripted"}
    return 200, head | {"content": blocks, "stop_reason": reason, "usage": usage}


def anthropic_error(kind, text):
    return {"type": "error", "error": {"type": kind, "message": text}}


@pytest.mark.parametrize("name", CLIENTS)
def test_each_client_edits_with_tools_and_reports_usage(repo, model_server, name):
    server = scripted(model_server, [("read_file", {"path": "src/n.txt"})], EDIT, "SUMMARY: add one")
    summary = hillgraph.run(repo(quick_files()), config=using(server, name), max_iterations=1)
    assert (summary["outcome"], summary["attempts"][0]["description"]) == ("confirmed", "add one")
    assert (summary["usage"]["calls"], summary["usage"]["tokens"]) == (3, 330)
    assert '"10\\n"' in json.dumps(server.requests[1]), "the tool's answer went back"


OUTAGES = {
    CLIENTS[0]: [
        (200, {"error": {"code": 429, "message": "slow down"}}),
        (200, {"error": {"code": "502", "message": "upstream"}}),
        (200, {"error": {"type": "server_error", "message": "oops"}}),
        (200, {"error": "Rate limit exceeded"}),
        completion("", "error"),
        (429, {"error": {"code": "insufficient_quota", "message": "no more"}}),
        (403, "Key limit exceeded"),
    ],
    CLIENTS[1]: [(200, {"error": {"code": "server_error", "message": "oops"}})],
    CLIENTS[2]: [
        (200, anthropic_error("overloaded_error", "Busy")),
        (529, anthropic_error("overloaded_error", "Busy")),
        (400, anthropic_error("invalid_request_error", "Your credit balance is too low.")),
        (400, anthropic_error("invalid_request_error", "You reached your API usage limits.")),
    ],
}


@pytest.mark.parametrize("name", CLIENTS)
@pytest.mark.parametrize("tools", [True, False])
def test_an_outage_costs_no_attempt(repo, model_server, monkeypatch, name, tools):
    monkeypatch.setattr(Meter, "sleep", lambda meter, seconds: meter.check())
    replies = [*OUTAGES[name], *([EDIT, "done"] if tools else [whole_file("11")])]
    server = scripted(model_server, *replies)
    summary = hillgraph.run(repo(quick_files()), config=using(server, name, tools=tools), max_iterations=1)
    assert (statuses(summary), len(server.requests)) == (["accepted"], len(replies))


def raised(name, cause=None, **attributes):
    error = type(name, (Exception,), attributes)("no")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (raised("ClientError", response={"Error": {"Code": "ThrottlingException"}}), Outage),
        (raised("ClientError", response={"ResponseMetadata": {"HTTPStatusCode": 503}}), Outage),
        (raised("ClientError", response={"Error": {"Code": "ValidationException"}}), CallFailed),
        (raised("ClientError", response={"ResponseMetadata": {"HTTPStatusCode": 403}}), hillgraph.InputError),
        (raised("ResourceExhausted"), Outage),
        (raised("ChatGoogleGenerativeAIError", raised("ClientError", code=429)), Outage),
        (raised("Odd", is_retryable=True), Outage),
        (ValueError({"code": 400, "message": "the text 'rate limit' is too long"}), CallFailed),
        (ValueError({"code": 401, "message": "who?"}), hillgraph.InputError),
    ],
)
def test_other_providers_errors_are_sorted_by_class_and_code(error, kind):
    with pytest.raises(kind), classified("model"):
        raise error


@pytest.mark.parametrize("name", CLIENTS)
def test_a_bad_key_is_bad_input(repo, model_server, name):
    with pytest.raises(hillgraph.InputError, match="its key"):
        hillgraph.run(repo(quick_files()), config=using(model_server(lambda request: 401), name))


@pytest.mark.parametrize("tools", [True, False])
@pytest.mark.parametrize("name", ["openai:scripted", "anthropic:scripted", "anthropic:claude-sonnet-5-5"])
def test_a_model_that_refuses_a_temperature_runs_without(repo, model_server, name, tools):
    replies = [EDIT, "done"] if tools else [whole_file("11")]
    server = model_server(
        lambda request: (400, "Unsupported: 'temperature'") if "temperature" in request else replies.pop(0)
    )
    config = using(server, name, temperature=0, tools=tools, max_tokens=999)
    assert statuses(hillgraph.run(repo(quick_files()), config=config, max_iterations=1)) == ["accepted"]
    assert sum("temperature" in request for request in server.requests) == name.endswith("scripted")


def test_a_model_that_runs_out_of_calls_has_its_edit_measured(repo, model_server):
    server = scripted(model_server, EDIT, *[[("list_files", {})]] * 5)
    summary = hillgraph.run(
        repo(quick_files()), config=using(server, CLIENTS[0], max_calls=3), max_iterations=2
    )
    assert (statuses(summary), len(server.requests)) == (["accepted", "crashed"], 6)
    assert summary["attempts"][0]["description"].startswith("unfinished edit of src/n.txt")
    assert "max_calls" in summary["attempts"][1]["note"]


def test_a_tool_call_that_was_cut_off_is_not_run(repo, model_server):
    call = {"type": "tool_use", "id": "t", "name": "write_file", "input": EDIT[0][1]}
    server = scripted(model_server, message([call], "max_tokens"))
    summary = hillgraph.run(repo(quick_files()), config=using(server, CLIENTS[2]), max_iterations=1)
    assert statuses(summary) == ["crashed"] and "max_tokens" in summary["attempts"][0]["note"]


@pytest.mark.parametrize(
    "reply",
    [
        "<think>TEAM_A? Or {{}}.</think>\n\n{}",
        "\n<thinking>hm</thinking>{}",
        "The template opened this.\n</think>\n{}",
    ],
)
def test_only_the_answer_is_scored(world, reply):  # noqa: F811
    summary = world.run(patches=[rule("invoice -> TEAM_B")], worker=lambda r: reply.format(obedient(r)))
    assert summary["final"] == pytest.approx(1 / 3)


def test_reasoning_is_not_parsed_for_an_edit_or_a_farewell(repo, model_server, tmp_path, no_sandbox):
    blocks = [{"type": "thinking", "thinking": whole_file("5"), "signature": "s"}]
    server = scripted(
        model_server, message([*blocks, {"type": "text", "text": whole_file("11")}], "end_turn")
    )
    root = repo(quick_files())
    assert hillgraph.run(root, config=using(server, CLIENTS[2], tools=False), max_iterations=1)["final"] == 11
    musing = f"printf '<think>\\nSCALAR_LOOP_GIVE_UP: or not\\n</think>\\nadd one'; {BUMP}"
    assert statuses(hillgraph.run(root, agent=musing, max_iterations=2)) == ["accepted"] * 2


@pytest.mark.parametrize(("text", "limit"), [("", None), ("", 5), ("<think>so", 5), ("TEAM_", None)])
def test_a_reply_that_was_cut_off_is_a_failure_and_no_wrong_answer(world, model_server, text, limit):  # noqa: F811
    server = model_server(lambda request: completion(text, "length"))
    with pytest.raises(hillgraph.InputError, match="max_tokens"):
        world.run(models={"worker": server.model | {"max_tokens": limit}}, workers={"concurrency": 1})
    assert len(server.requests) == 1, "the other cases are not paid for"


def test_a_limit_that_keeps_answers_short_still_works(world, model_server):  # noqa: F811
    server = model_server(lambda request: completion(obedient(request), "length"))
    summary = world.run(
        patches=[rule("invoice -> TEAM_B")], models={"worker": server.model | {"max_tokens": 3}}
    )
    assert statuses(summary) == ["accepted"]


def test_a_mutator_that_always_fails_alike_stops_the_run_within_three_calls(repo, tmp_path, cli, no_sandbox):
    failure = 'echo "unknown flag --fast (request $$)" >&2; exit 2'
    root = repo(quick_files(max_iterations=9, metric={"command": "cat src/n.txt", "target": 11}))
    done = cli(root, "run", "--agent", in_turn(tmp_path / "notes", *[failure] * 3, BUMP))
    assert (done.returncode, len(list((tmp_path / "notes").iterdir()))) == (3, 3)
    assert "unknown flag --fast" in done.stdout
    assert json.loads(cli(root, "resume", "--json").stdout)["outcome"] == "confirmed"


def test_failures_that_differ_do_not_stop_the_run_and_a_refused_request_does(
    repo, model_server, tmp_path, no_sandbox
):
    root = repo(quick_files())
    moves = [f"echo {word}; exit 1" for word in ("one", "two", "two", "one")]
    summary = hillgraph.run(root, agent=in_turn(tmp_path / "notes", *moves, BUMP), max_iterations=5)
    assert summary["outcome"] == "confirmed"
    server = model_server(lambda request: (400, "unknown parameter"))
    summary = hillgraph.run(root, config=using(server, CLIENTS[0]))
    assert (summary["termination_reason"], len(server.requests)) == ("paused", 3)
