import json
import re

import pytest
from langchain_core.language_models import FakeListChatModel

import hillgraph
from tests.kit import git, statuses
from tests.metric import BUMP, in_turn, quick_files


def scripted(model_server, *replies):
    queue = list(replies)
    return model_server(lambda request: queue.pop(0) if queue else (400, "The script is over."))


def whole_file(text):
    return json.dumps({"description": "set it", "edits": [{"path": "src/n.txt", "text": text}]})


def test_a_tool_calling_model_is_confined_to_the_edit_directory(repo, model_server, tmp_path):
    root = repo(
        quick_files({"src/sealed": "x", "src/crlf": b"a\r\nb\r\n"}, harness={"sealed": ["src/sealed"]})
    )
    refused = [
        ("read_file", {"path": "../journal.jsonl"}),
        ("read_file", {"path": ".git/config"}),
        ("write_file", {"path": str(tmp_path / "planted"), "content": "x"}),
        ("write_file", {"path": "src/sealed", "content": "y"}),
        ("edit_file", {"path": "src/n.txt", "old": "absent", "new": "y"}),
    ]
    looks = [
        ("search", {"text": "10"}),
        ("list_files", {"glob": "src/n*"}),
        ("read_file", {"path": "src/n.txt"}),
    ]
    edits = [
        ("edit_file", {"path": "src/n.txt", "old": "10", "new": "12"}),
        ("edit_file", {"path": "src/crlf", "old": "b", "new": "c"}),
    ]
    server = scripted(model_server, refused, looks, edits, "SUMMARY: add two")
    models = {"default": server.model, "challenger": False}
    summary = hillgraph.run(root, config={"models": models}, max_iterations=1)

    answers = [message["content"] for message in server.requests[-1]["messages"] if message["role"] == "tool"]
    assert all(answer.startswith("Error") for answer in answers[:5]) and not (tmp_path / "planted").exists()
    assert answers[5:8] == ["src/n.txt:1: 10", "src/n.txt", "10\n"]
    assert (summary["final"], summary["attempts"][0]["description"]) == (12, "add two")
    assert git(root, "cat-file", "-s", f"{summary['branch']}:src/crlf") == "6"
    assert (summary["usage"]["calls"], summary["usage"]["tokens"]) == (4, 440)


def test_a_model_that_refuses_tools_gets_structured_edits(repo, model_server):
    replies = [
        (400, "this model does not support tools"),
        f"Sure!\n```json\n{whole_file('11')}\n```",
        "no JSON here",
    ]
    server = scripted(
        model_server, *replies, json.dumps({"description": "x", "edits": [{"path": "../x", "text": ""}]})
    )
    summary = hillgraph.run(
        repo(quick_files()), config={"models": {"default": server.model}}, max_iterations=3
    )
    assert statuses(summary) == ["accepted", "crashed", "crashed"]
    assert ["tools" in request for request in server.requests] == [True, False, False, False]


def test_a_long_file_is_edited_by_line_numbers(repo):
    edits = [
        {"path": "src/n.txt", "first_line": n, "last_line": n, "text": text}
        for n, text in ((1, ""), (100, "101"))
    ]
    root = repo(quick_files({"src/n.txt": "".join(f"{n}\n" for n in range(1, 101))}))
    model = FakeListChatModel(responses=[json.dumps({"description": "trim", "edits": edits})])
    summary = hillgraph.run(root, model=model, max_iterations=1)
    assert git(root, "show", f"{summary['branch']}:src/n.txt").split() == [*map(str, range(2, 100)), "101"]


@pytest.mark.parametrize(
    "form",
    ["printf %s {prompt}", 'printf %s "Do: {prompt}"', "printf %s '{prompt}'", "cat {prompt_file}", "cat"],
)
def test_the_prompt_stays_text(repo, form):
    goal = """say "$(touch src/a)" `touch src/b` '; touch src/c; ' {prompt} \\n"""
    root = repo(quick_files(goal=goal))
    summary = hillgraph.run(root, agent=f"{form} > src/prompt; {BUMP}", max_iterations=1)
    assert git(root, "ls-tree", "--name-only", f"{summary['branch']}:src").split() == ["n.txt", "prompt"]
    assert goal in git(root, "show", f"{summary['branch']}:src/prompt")


def test_a_rework_takes_the_next_rung_of_the_ladder(repo, tmp_path, no_sandbox):
    ladder = [{"command": f"{BUMP}; touch src/bad"}, {"command": in_turn(tmp_path / "notes", "rm src/bad")}]
    root = repo(quick_files(guard={"command": "! ls src/bad", "rework": 1}, models={"ladder": ladder}))
    assert statuses(hillgraph.run(root, max_iterations=2)) == ["guard_failed", "accepted"]
    assert "Rework it" in (tmp_path / "notes/0").read_text()


def test_a_secret_in_an_edited_file_is_neither_sent_nor_lost(repo, model_server, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "postgres")
    server = model_server(
        lambda request: whole_file(re.search(r"driver .*\n", request["messages"][0]["content"])[0] + "11")
    )
    root = repo(quick_files({"src/n.txt": "driver postgresql\n10\n"}, metric="tail -1 src/n.txt"))
    summary = hillgraph.run(
        root, config={"models": {"default": server.model | {"tools": False}}}, max_iterations=1
    )
    assert "postgres" not in json.dumps(server.requests)
    assert git(root, "show", f"{summary['branch']}:src/n.txt") == "driver postgresql\n11"
