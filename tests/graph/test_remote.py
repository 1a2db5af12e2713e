"""`workers.url`: corpus cases answered by other LangGraph servers."""

import threading

import pytest

import hillgraph
from tests.graph.kit import Server, answer_parity, free_port, parity
from tests.kit import journal, statuses

pytestmark = pytest.mark.xdist_group("server")


def test_a_server_that_dies_costs_retries_and_no_score(studio, repo, model_server, tmp_path):
    dying = threading.Lock()

    def last_words(request):
        with dying:
            if len(its_own.requests) >= 8:  # in the middle of a case, whose answer is never delivered
                second.kill()
        return answer_parity(request)

    model, its_own = model_server(answer_parity), model_server(last_words)
    own = {"HILLGRAPH_WORKER_MODEL": "openai:scripted", "HILLGRAPH_WORKER_BASE_URL": its_own.url}
    with Server(tmp_path, "--no-reload", **own) as second:
        summary = hillgraph.run(repo(parity(12, model.model, workers={"url": [studio.url, second.url]})))
        assert second.process.returncode is not None
    sent = [request["messages"] for request in model.requests + its_own.requests]

    model.requests.clear()
    here = hillgraph.run(repo(parity(12, model.model)))
    assert statuses(summary) == ["accepted"]
    for key in ("baseline", "final", "outcome"):
        assert summary[key] == here[key]
    assert summary["usage"]["roles"]["worker"] == here["usage"]["roles"]["worker"]
    assert len(sent) > len(model.requests)
    assert set(map(str, sent)) == {str(request["messages"]) for request in model.requests}


def test_with_no_server_left_the_run_pauses_unscored(repo):
    settings = {"workers": {"url": f"http://127.0.0.1:{free_port()}"}, "budget": {"outage_seconds": 0}}
    summary = hillgraph.run(repo(parity(4, "openai:scripted", **settings)))
    assert summary["termination_reason"] == "paused" and "127.0.0.1" in summary["termination_detail"]
    assert not journal(summary, "scored")


@pytest.mark.parametrize(
    ("url", "message"),
    [("127.0.0.1:{port}", "http://host:port"), ("{url}/wrong", "NotFound"), ("{url}", "OPENAI_API_KEY")],
)
def test_a_server_that_can_never_answer_is_named_at_once(studio, repo, url, message):
    url = url.format(url=studio.url, port=free_port())
    with pytest.raises(hillgraph.InputError, match=f"workers.url.*{message}"):
        hillgraph.run(repo(parity(1, "openai:scripted", workers={"url": url})))
