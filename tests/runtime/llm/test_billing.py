"""Each expected amount is worked out by hand, in dollars for a million tokens, from the maker's rates."""

import json

import pytest

import hillgraph
from hillgraph.runtime.llm import prices
from hillgraph.runtime.settings import Actor
from tests import stand_in
from tests.kit import journal, write
from tests.metric import BUMP, quick_files

SONNET = {"name": "anthropic:claude-sonnet-4-5"}
OPENAI = {"prompt_tokens": 1000, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 800}}
ANTHROPIC = {"input_tokens": 100, "output_tokens": 10, "cache_read_input_tokens": 700}
ANTHROPIC |= {"cache_creation_input_tokens": 200}
ANTHROPIC |= {"cache_creation": {"ephemeral_5m_input_tokens": 150, "ephemeral_1h_input_tokens": 50}}
PLAIN = {"input_tokens": 1000, "output_tokens": 10}


def mutators_bill(summary):
    return next(record["usage"] for record in journal(summary, "spent") if record["role"] == "mutator")


@pytest.mark.parametrize(
    ("model", "body", "millionths"),
    [
        (
            {"name": "openai:gpt-4o"},
            {"choices": [{"message": {"role": "assistant", "content": "No."}}], "usage": OPENAI},
            200 * 2.5 + 800 * 1.25 + 10 * 10,
        ),
        (
            SONNET,
            {"role": "assistant", "content": [{"type": "text", "text": "No."}], "usage": ANTHROPIC},
            100 * 3 + 700 * 0.3 + 150 * 3.75 + 50 * 6 + 10 * 15,
        ),
    ],
)
def test_a_chat_models_cached_tokens_are_billed_at_their_own_rates(
    repo, model_server, model, body, millionths
):
    server = model_server(lambda request: (200, {"id": "1", "model": "m"} | body))
    model = model | {"base_url": server.origin if model is SONNET else server.url, "tools": False}
    summary = hillgraph.run(repo(quick_files(models={"default": model}, max_iterations=1)))
    assert mutators_bill(summary)["dollars"] == pytest.approx(millionths / 1e6)


CODEX = {"input_tokens": 900_000, "cached_input_tokens": 800_000, "output_tokens": 1000}
GEMINI = {"prompt": 900_000, "cached": 800_000, "candidates": 400, "thoughts": 600}


@pytest.mark.parametrize(
    ("agent", "printed", "millionths"),
    [
        (
            {"command": "codex", "name": "gpt-5.4"},
            {"type": "turn.completed", "usage": CODEX},
            100_000 * 2.5 + 800_000 * 0.25 + 1000 * 15,
        ),
        *(
            (
                {"command": "gemini"},
                {
                    "response": "",
                    "stats": {"models": {"gemini-3.1-pro-preview": {"tokens": GEMINI, "api": api}}},
                },
                millionths,
            )
            for api, millionths in [
                ({"totalRequests": 9}, 100_000 * 2 + 800_000 * 0.2 + 1000 * 12),
                ({"totalRequests": 3}, 100_000 * 4 + 800_000 * 0.4 + 1000 * 18),
            ]
        ),
    ],
)
def test_a_long_context_rate_goes_by_the_request_and_not_by_the_turn(
    repo, tmp_path, monkeypatch, no_sandbox, agent, printed, millionths
):
    monkeypatch.setenv("HOME", str(tmp_path))
    program = tmp_path / agent["command"]
    write(tmp_path, {program: f"#!/bin/sh\n[ -d src ] && {BUMP} && echo '{json.dumps(printed)}'"})
    program.chmod(0o755)
    root = repo(quick_files(agent=agent | {"command": str(program)}, models={"challenger": False}))
    summary = hillgraph.run(root, max_iterations=1)
    assert summary["usage"]["dollars"] == pytest.approx(millionths / 1e6)


APP = """import httpx
client = httpx.Client(verify=False)
def answer(text):
    client.post({url!r}, json={body!r})
    return "a"
"""


@pytest.mark.parametrize(
    ("path", "body", "reply", "tokens", "millionths"),
    [
        (
            "/v1beta/models/gemini-3.1-pro-preview:generateContent",
            {"contents": [{"parts": [{"text": "x"}]}]},
            {
                "usageMetadata": {
                    "promptTokenCount": 1000,
                    "cachedContentTokenCount": 800,
                    "candidatesTokenCount": 10,
                    "thoughtsTokenCount": 90,
                    "totalTokenCount": 1100,
                }
            },
            1100,
            200 * 2 + 800 * 0.2 + 100 * 12,
        ),
        (
            "/api/generate",
            {"model": "llama3:8b", "prompt": "x"},
            {"prompt_eval_count": 26, "eval_count": 9},
            35,
            0,
        ),
        (
            "/v1/messages",
            {"model": "claude-sonnet-4-5", "messages": [{"content": "x"}]},
            {"usage": ANTHROPIC},
            1010,
            100 * 3 + 700 * 0.3 + 150 * 3.75 + 50 * 6 + 10 * 15,
        ),
    ],
)
def test_an_apps_own_calls_are_counted_in_each_providers_terms(
    repo, model_server, monkeypatch, no_sandbox, path, body, reply, tokens, millionths
):
    monkeypatch.setitem(stand_in._PROTOCOLS, path, dict)
    server = model_server(lambda request: (200, reply))
    section = {"candidate": "p.txt", "corpus": "cases.jsonl", "app": "app.py:answer"}
    files = {
        "hillgraph.yaml": {"goal": "say b", "prompt": section, "noise": "none", "agent": "true"},
        "app.py": APP.format(url=server.origin + path, body=body),
        "p.txt": "Answer.",
        "cases.jsonl": "".join(
            json.dumps({"input": f"q{n}", "expected": "ab"[n % 2]}) + "\n" for n in range(4)
        ),
    }
    usage, calls = hillgraph.run(repo(files), max_iterations=0)["usage"], len(server.requests)
    assert calls and (usage["tokens"], usage["unpriced_calls"]) == (tokens * calls, 0)
    assert usage["dollars"] == pytest.approx(calls * millionths / 1e6)


@pytest.mark.parametrize(
    ("actor", "usage", "millionths"),
    [
        ({"name": "ollama:llama3:8b"}, PLAIN, 0),
        ({"name": "llama3:8b", "base_url": "http://localhost:11434/v1"}, PLAIN, 0),
        ({"name": "ollama:gpt-oss:120b-cloud"}, PLAIN, None),
        ({"name": "google_genai:models/gemini-3.1-pro-preview"}, PLAIN, 1000 * 2 + 10 * 12),
        (
            {"name": "openai:gemini-3.1-pro-preview", "base_url": "http://gateway/v1"},
            PLAIN,
            1000 * 2 + 10 * 12,
        ),
        ({"name": "openai:gpt-5.4"}, PLAIN | {"input_token_details": {"priority": 1000}}, 1000 * 5 + 10 * 30),
        (SONNET, ANTHROPIC | {"cache_read_input_tokens": 200_000}, 600 + 120_000 + 1125 + 600 + 225),
        ({"name": "m", "price": {"input": 2, "output": 0, "cached_input": 1}}, OPENAI, 200 * 2 + 800),
    ],
)
def test_a_model_is_found_under_the_names_that_people_give_it(actor, usage, millionths):
    bill = prices.priced(Actor(**actor), *prices.counted(usage))
    assert (bill.dollars, bill.unpriced_calls) == (pytest.approx((millionths or 0) / 1e6), millionths is None)
