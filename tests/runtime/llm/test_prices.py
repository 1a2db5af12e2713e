import pytest

import hillgraph
from hillgraph.runtime.llm.prices import priced
from hillgraph.runtime.settings import Actor
from tests.metric import files
from tests.stand_in import INPUT_TOKENS, OUTPUT_TOKENS


@pytest.mark.parametrize(
    ("actor", "dollars"),
    [
        ({"name": "openai:gpt-4o"}, 0.0035),
        ({"name": "gpt-4o"}, 0.0035),
        ({"name": "anthropic:claude-sonnet-4-5"}, 0.0045),
        ({"command": "codex", "name": "gpt-4o"}, 0.0035),
        ({"name": "openai:gpt-4o", "price": {"input": 1, "output": 0}}, 0.001),
        ({"name": "local:small"}, 0),
        ({"name": "llama3:8b"}, None),
        ({"command": "codex"}, None),
    ],
)
def test_a_known_model_needs_no_price_and_an_unknown_one_is_not_free(actor, dollars):
    usage = priced(Actor(**actor), 1000, 100)
    assert (usage.dollars, usage.unpriced_calls) == (pytest.approx(dollars or 0), dollars is None)


def test_a_dollar_cap_holds_by_the_list_price(repo, model_server):
    server = model_server(lambda request: [("read_file", {"path": "src/n.txt"})])
    each = (INPUT_TOKENS * 2.5 + OUTPUT_TOKENS * 10) / 1e6
    config = {"models": {"default": server.model | {"name": "openai:gpt-4o"}}, "budget": {"dollars": 0.01}}
    summary = hillgraph.run(repo(files()), config=config)
    assert summary["termination_reason"] == "budget"
    assert 0.005 < len(server.requests) * each == pytest.approx(summary["usage"]["dollars"])
    assert summary["usage"]["dollars"] <= 0.01
