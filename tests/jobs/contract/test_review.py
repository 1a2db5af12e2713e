"""The reviewer as a model with tools, a model without, and an agent command. Its replies are scripted."""

import json
import re
import shlex
import socket
import threading

import pytest

import hillgraph
from tests.jobs.contract.conftest import approving, verdicts
from tests.jobs.contract.test_browser import require_chromium
from tests.kit import git, statuses

PAPERS = {
    "plan.md": "### Task 1: Greet\nFiles: `greet.txt`\n",
    "contract.md": """\
## Task 1: Greet
### Acceptance Criteria
- [ ] AC-1.1: It says hello.
  - Check: `grep hello greet.txt`
- [ ] AC-1.2: It is friendly.
### Architectural Constraints
- One line.
""",
    "sdd-spec.md": "## Task 1\n### Scenario 1.1: A visit\n- **Given** a visitor\n",
}
HELLO = {"greet.txt": "hello\n"}


def review(changes=None, quality=9):
    opinions = {id: {"met": True, "evidence": "greet.txt:1"} for id in ("AC-1.1", "AC-1.2", "C-1.1", "S-1.1")}
    criteria = [{"id": id, **each} for id, each in (opinions | (changes or {})).items()]
    scores = {"functionality": 9, "regression": 10, "code_quality": quality}
    return json.dumps({"criteria": criteria, "scores": scores, "feedback": "Add warmth."})


def run(root, script, reviewer, answer=None, **settings):
    config = {"contract": settings, "models": {"reviewer": reviewer}}
    return hillgraph.run(root, config=config, agent=script.command(), answer=answer)


def tool_results(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


def test_a_reviewer_reads_and_runs_checks_but_can_neither_write_nor_overrule(repo, agent, model_server):
    replies = iter([review(), review(quality=5), review(), review()])
    looks = [("read_file", {"path": "greet.txt"}), ("run_check", {"name": "AC-1.1"})]
    server = model_server(lambda request: next(replies) if tool_results(request) else looks)
    script = agent({"greet.txt": "bye\n"}, HELLO, {})
    summary = run(root := repo(PAPERS), script, server.model)
    assert (summary["outcome"], statuses(summary)) == ("complete", ["retry", "retry", "accepted"])
    assert [issue for each in verdicts(root) for issue in each["blocking_issues"]] == [
        "AC-1.1 is not met: `grep hello greet.txt` exited 1",
        "Task 1 scores 5 for code_quality, and needs 6",
    ]
    tools = {tool["function"]["name"] for tool in server.requests[0]["tools"]}
    assert tools == {"read_file", "list_files", "search", "run_check"}
    assert tool_results(server.requests[1]) == ["bye\n", "exited 1\n"]
    assert "Add warmth." in script.calls[1]["prompt"] and "**Given** a visitor" in script.calls[0]["prompt"]
    assert re.search(r"\| S-1.1 \| met \| A visit .* \| The reviewer: greet.txt:1 \|", summary["closing"])


def test_what_was_not_judged_has_not_passed_and_no_code_is_paid_for_again(repo, agent, model_server):
    replies = iter(["Looks great, PASS!", review({"C-1.1": {"met": True}}), review(), review()])
    server, script = model_server(lambda _: next(replies)), agent(HELLO)
    summary = run(repo(PAPERS), script, server.model | {"tools": False})
    assert (statuses(summary), len(script.calls)) == (["retry", "retry", "accepted"], 1)
    assert "the reviewer failed" in summary["attempts"][0]["note"]
    assert "C-1.1 was not judged" in summary["attempts"][1]["note"]
    assert "greet.txt, as it is now:\n```\nhello" in server.requests[0]["messages"][0]["content"]


def test_a_person_is_asked_only_once_the_reviewer_doubts(repo, agent, model_server):
    cold = {"met": False, "evidence": "curt", "doubt": "None."}
    doubted = cold | {"doubt": "Friendly is ambiguous.", "rewrite": "It is polite."}

    def reply(request):
        if "It is polite." in request["messages"][0]["content"]:
            return review()
        return review({"AC-1.2": doubted if len(server.requests) == 3 else cold})

    root, server, script = repo(PAPERS), model_server(reply), agent(HELLO, {}, {})
    summary = run(root, script, server.model)
    assert (summary["iterations"], summary["question"]["concern"]) == (3, "Friendly is ambiguous.")
    assert "It is friendly." in git(root, "show", f"{summary['branch']}:contract.md")
    summary = hillgraph.run(root, resume=summary["run"], answer="accept")
    assert (summary["outcome"], len(script.calls)) == ("complete", 3)
    assert "- [x] AC-1.2: It is polite." in git(root, "show", f"{summary['branch']}:contract.md")


def test_reviews_run_side_by_side_and_a_merge_needs_no_other(repo, model_server):
    plan = "".join(f"### Task {n}: T\nFiles: `{n}.txt`\n" for n in (1, 2))
    together = threading.Barrier(2, timeout=60)

    def reply(request):
        together.wait()
        return approving(request)

    server, agent = model_server(reply), "touch $(grep -o '^# Task .' {prompt_file} | tr -dc 0-9).txt"
    config = {"contract": "plan.md", "models": {"reviewer": server.model}, "search": {"parallel": 2}}
    summary = hillgraph.run(root := repo({"plan.md": plan}), config=config, agent=agent)
    assert (summary["outcome"], len(server.requests), together.broken) == ("complete", 4, False)
    assert git(root, "rev-list", "--count", f"HEAD..{summary['branch']}") == "2"


def test_an_agent_reviews_and_its_edit_is_never_kept(repo, agent):
    command = f"grep -q meddle greet.txt && echo hello > greet.txt; echo {shlex.quote(review())}"
    summary = run(repo(PAPERS), agent({"greet.txt": "hello, meddle\n"}, HELLO), {"command": command})
    assert (summary["outcome"], statuses(summary)) == ("complete", ["tampered", "accepted"])


@pytest.mark.slow
def test_the_reviewer_gets_a_browser_on_the_candidates_app(repo, agent, model_server):
    require_chromium()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    page = "<button onclick=\"document.body.innerHTML = '<h1>Welcome</h1>'\">Enter</button>"
    click = [("browser_click", {"selector": "text=Enter"})]
    server = model_server(lambda request: review() if tool_results(request) else click)
    browser = {"start": f"python -m http.server -b 127.0.0.1 {port}", "url": f"http://127.0.0.1:{port}"}
    summary = run(repo(PAPERS), agent(HELLO | {"index.html": page}), server.model, browser=browser)
    assert (summary["outcome"], summary["iterations"]) == ("complete", 1)
    assert 'button "Enter"' in server.requests[0]["messages"][0]["content"]
    assert 'heading "Welcome"' in tool_results(server.requests[1])[0]


@pytest.mark.parametrize("kind", ["model", "agent"])
def test_the_reviewer_cannot_read_hidden_paths(repo, model_server, tmp_path, no_sandbox, kind):
    looks = [("read_file", {"path": "key.txt"}), ("search", {"text": "forty"}), ("search", {"text": "hello"})]
    server = model_server(lambda request: review() if tool_results(request) else looks)
    command = f"(cat *.txt; git log -p) > {tmp_path}/seen; echo {shlex.quote(review())}"
    config = {"harness": {"hidden": ["key.txt"]}, "contract": "plan.md", "agent": "echo hello > greet.txt"}
    config["models"] = {"reviewer": server.model if kind == "model" else {"command": command}}
    assert hillgraph.run(repo(PAPERS | {"key.txt": "forty-two"}), config=config)["outcome"] == "complete"
    seen = str(tool_results(server.requests[-1])) if kind == "model" else (tmp_path / "seen").read_text()
    assert "hello" in seen and "forty-two" not in seen
