import json
import sys

import pytest

from evals import search, search_tasks


def test_the_benchmark_counts_every_arm_alike_and_resumes(tmp_path, monkeypatch, model_server, capsys):
    pytest.importorskip("gepa")
    monkeypatch.setattr(search_tasks, "PER_SET", 8)
    monkeypatch.setattr(search_tasks, "HELD_OUT", 4)
    task = search_tasks.trips(1)
    answers = {row["input"]: row["expected"] for row in task.train + task.val + task.holdout}

    def reply(request):
        messages = [message["content"] for message in request["messages"]]
        if "JSON Schema" in messages[-1]:
            return json.dumps({"evidence": "E1", "text": "Better.", "summary": "better"})
        if len(messages) == 1:
            return "```\nBetter.\n```"
        return answers[messages[-1]] if len(messages) > 2 or messages[0] == "Better." else "no idea"

    server = model_server(reply)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    options = ["--model", "openai:scripted", "--seeds", "1", "--budget", "32", "--out", str(tmp_path)]
    monkeypatch.setattr(sys, "argv", ["search", *options])
    search.main()

    cell = json.loads((tmp_path / "search-trips.json").read_text())["seeds"]["1"]
    assert {arm: one["marks"] for arm, one in cell["arms"].items()} == dict.fromkeys(search.ROWS, "1111") | {
        "start": "0000"
    }
    assert cell["searches"]["hillgraph"]["total"]["worker_calls"] == 16
    assert cell["searches"]["gepa"]["steps"][-1][0]["worker_calls"] == 8 + 3 + 3 + 8
    assert "Skipping clinc" in capsys.readouterr().out
    asked = len(server.requests)
    search.main()
    assert len(server.requests) == asked
