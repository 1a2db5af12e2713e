"""The real `langgraph dev`, driven through `langgraph-sdk`."""

import os
import threading
from pathlib import Path

import httpx
import psutil
import pytest

from hillgraph.runtime.execution.processes import MARK
from hillgraph.runtime.journal import runs
from tests.graph.kit import APPROVE, Server, answer_parity, countdown, parity
from tests.kit import git, journal, statuses, until, write

pytestmark = pytest.mark.xdist_group("server")


def test_metric_job_streams_its_progress_and_shows_its_state(studio):
    root = studio.watched / "project"
    thread, modes = studio.thread(), ["custom", "values"]
    config = {"recursion_limit": 25}  # Studio sends a limit of its own
    parts = list(
        studio.client.runs.stream(
            thread, "hillgraph", input={"repo": str(root)}, stream_mode=modes, config=config
        )
    )
    events = [part.data for part in parts if part.event == "custom"]
    assert [event["status"] for event in events if event["event"] == "attempt"] == ["accepted"] * 2
    assert {"mutator", "gate", "worker", "decide", "confirm"} <= {event.get("step") for event in events}
    state = studio.client.threads.get_state(thread)["values"]
    summary = state["summary"]
    assert (summary["outcome"], summary["baseline"], summary["final"]) == ("confirmed", 9, 7)
    assert git(root, "rev-parse", summary["branch"]) == summary["best_commit"]
    assert git(root, "status", "--porcelain") == ""
    assert state["target"]["title"] and isinstance(state["evidence"], list)
    assert (state["change"]["files"], state["verdict"]["status"]) == (["lines.py"], "accepted")


def test_prompt_job_fans_out_wider_than_the_servers_thread_pool(studio, repo, model_server):
    width = min(32, os.cpu_count() + 4) + 4
    together = threading.Barrier(width, timeout=60)

    def reply(request):
        if len(model.requests) <= width:
            together.wait()
        return answer_parity(request)

    model = model_server(reply)
    root = repo(parity(40, model.model, workers={"concurrency": width}))
    summary = studio.wait(studio.thread(), {"repo": str(root)})["summary"]
    assert not together.broken
    assert statuses(summary) == ["accepted"] and summary["final"] == 2 * summary["baseline"]


def test_skills_job_from_the_bundled_example(studio):
    agent = "sed -i 's/^description:.*/& Use when the user asks for it./' skills/*/SKILL.md"
    summary = studio.wait(studio.thread(), {"example": "skills", "agent": agent, "max_iterations": 1})[
        "summary"
    ]
    assert (summary["job"], summary["iterations"]) == ("skills", 1) and summary["outcome"]
    assert Path(summary["repo"]).is_relative_to(studio.home)


def test_contract_job_survives_a_bad_answer_and_takes_an_amendment(studio, repo):
    root = repo(
        {
            "plan.md": "# Plan\n\n### Task 1: Greet\n**Files:**\n- Create: `hello.txt`\n",
            "contract.md": "# Contract\n\n## Task 1: Greet\n\n### Acceptance Criteria\n"
            "- [ ] AC-1.1: It greets.\n  - Check: `grep -q goodbye hello.txt`\n",
            "hillgraph.yaml": {"contract": {"test": "true"}, "agent": "echo hello >> hello.txt"},
        }
    )
    thread = studio.thread()
    (asked,) = studio.wait(thread, {"repo": str(root)})["__interrupt__"]
    assert asked["value"]["action_requests"][0]["args"]["subject"] == "AC-1.1"
    assert asked["value"]["review_configs"][0]["allowed_decisions"] == ["approve", "edit", "reject"]

    for bad in ("yes please", {"decisions": [{"type": "edit"}]}):
        assert "validation error" in studio.wait(thread, command={"resume": bad})["__error__"]["message"]

    text = "It says hello.\n- Check: `grep -q hello hello.txt`"
    assert list(asked["value"]["action_requests"][0]["arguments"]) == ["text"]  # Agent Inbox's form
    edit = {"type": "edit", "args": {"action": "amend_criterion", "args": {"text": text}}}
    summary = studio.wait(thread, command={"resume": [edit]})["summary"]
    assert summary["outcome"] == "complete" and len(journal(summary, "answered")) == 1
    assert "It says hello." in git(root, "show", f"{summary['branch']}:contract.md")


def processes_of(folder):
    found = psutil.process_iter(["environ", "name"])
    return [p.info["name"] for p in found if (p.info["environ"] or {}).get(MARK, "").startswith(str(folder))]


def test_a_cancelled_run_leaves_no_process_and_resumes(studio, repo, tmp_path):
    (notes := tmp_path / "notes").mkdir()
    agent = f"test -e {notes}/go || {{ setsid sleep 600 & sleep 600; }}; sed -i 1d lines.py"
    root = repo(countdown(agent=agent, max_iterations=1, workspace={"sandbox": "off"}))
    thread = studio.thread()
    started = studio.client.runs.create(thread, "hillgraph", input={"repo": str(root)})
    until(lambda: processes_of(studio.home).count("sleep") == 2)
    studio.client.runs.cancel(thread, started["run_id"], wait=True)

    name = studio.client.threads.get_state(thread)["values"]["run"]
    (folder,) = studio.home.glob(f"runs/*/{name}")
    until(lambda: not processes_of(folder) and not runs.is_live(folder), 10)
    assert runs.read_summary(folder)["termination_reason"] == "interrupted"

    (notes / "go").touch()
    summary = studio.wait(thread)["summary"]
    assert (summary["run"], statuses(summary)) == (name, ["accepted"])


def test_lanes_run_under_the_server_and_end_when_it_cancels(studio, repo, tmp_path):
    agent = f"test -e {tmp_path}/go || sleep 600; echo > $$.txt"
    metric = {"command": "ls | wc -l", "direction": "higher", "probe": False}
    config = {"scope": ["*"], "metric": metric, "search": {"parallel": 3}, "workspace": {"sandbox": "off"}}
    thread, root = studio.thread(), repo(countdown(agent=agent, max_iterations=3, **config))
    started = studio.client.runs.create(thread, "hillgraph", input={"repo": str(root)})
    until(lambda: processes_of(studio.home).count("sleep") == 3)
    studio.client.runs.cancel(thread, started["run_id"], wait=True)
    until(lambda: not processes_of(studio.home), 10)

    (tmp_path / "go").touch()
    events = [part.data for part in studio.client.runs.stream(thread, "hillgraph", stream_mode="custom")]
    assert [event["status"] for event in events if event.get("event") == "attempt"] == ["accepted"] * 3
    assert {event["lane"] for event in events if event.get("step") == "land"} <= {0, 1, 2}
    nodes = {node["id"] for node in studio.client.assistants.get_graph("hillgraph", xray=True)["nodes"]}
    assert {"mutator", "accept", "lane:mutator", "lane:land", "lane:accept"} <= nodes


def test_a_reused_thread_goes_on_or_starts_anew_and_keeps_no_old_setting(studio, repo):
    thread, given = studio.thread(), {"repo": str(repo(countdown()))}
    assert (
        "Did you mean `noise`" in studio.wait(thread, given | {"config": {"nois": 1}})["__error__"]["message"]
    )
    first = studio.wait(thread, given | {"steps": 1})["summary"]
    assert (first["iterations"], first["outcome"]) == (1, None)
    second = studio.wait(thread, given)["summary"]
    assert (second["run"], second["iterations"], second["outcome"]) == (first["run"], 2, "confirmed")
    third = studio.wait(thread, given | {"config": {"approval": {"every_accept": True}}})
    assert "summary" not in third
    assert third["__interrupt__"][0]["value"]["action_requests"][0]["args"]["run"] != first["run"]
    assert studio.wait(thread, given | {"mode": "dry_run"})["summary"]["termination_reason"] == "dry_run"


def test_replay_over_the_api_changes_nothing(studio, repo):
    thread, root = studio.thread(), repo(countdown(max_iterations=1, approval={"every_accept": True}))
    studio.wait(thread, {"repo": str(root)})
    summary = studio.wait(thread, command={"resume": APPROVE})["summary"]
    records = journal(summary)
    for past in studio.client.threads.get_history(thread, limit=100):
        if past["next"] in (["mutator"], ["accept"]):
            again = studio.wait(thread, checkpoint=past["checkpoint"])["summary"]
            assert again["attempts"] == summary["attempts"]
    assert again["run"] == summary["run"] and journal(summary) == records


def test_the_form_and_the_drawing(studio):
    (assistant,) = studio.client.assistants.search(graph_id="hillgraph")
    schemas = studio.client.assistants.get_schemas(assistant["assistant_id"])
    fields = schemas["input_schema"]["properties"]
    assert all(field["description"] and "default" in field for field in fields.values())
    assert fields["example"]["anyOf"][0]["enum"] == ["metric", "prompt", "skills", "contract"]
    assert list(schemas["output_schema"]["properties"]) == ["summary"]
    assert {"target", "evidence", "change", "verdict"} <= set(schemas["state_schema"]["properties"])
    assert list(studio.client.assistants.get_subgraphs(assistant["assistant_id"])) == ["worker", "lane"]

    drawing = studio.client.assistants.get_graph(assistant["assistant_id"], xray=True)
    assert "worker:perform" in {node["id"] for node in drawing["nodes"]}
    edges = {
        (edge["source"], name)
        for edge in drawing["edges"]
        if edge.get("conditional")
        for name in edge.get("data", edge["target"]).split(" or ")
    }
    assert {("decide", name) for name in ("accept", "rollback", "retry", "resample", "amend")} <= edges
    assert {("controller", "block"), ("evaluator", "rerun"), ("confirm", "reopen")} <= edges


def test_no_web_page_but_studio_and_localhost_is_served(studio):
    def post(origin):
        headers = {"origin": origin, "content-type": "text/plain"}  # which a browser sends without asking
        return httpx.post(f"{studio.url}/threads", headers=headers, content="{}", verify=False)

    for origin in ("https://smith.langchain.com", "http://localhost:3000"):
        assert post(origin).is_success and "access-control-allow-origin" in post(origin).headers
    for origin in ("https://example.com", "http://localhost.example.com", "null"):
        assert post(origin).status_code == 403


def test_an_operator_limits_repositories_files_and_the_workers_model(tmp_path, repo, model_server):
    model = model_server(lambda request: "hello")
    root, other = repo(countdown(max_iterations=1)), repo(countdown())
    write(root, {"mine.yaml": countdown()["hillgraph.yaml"]})
    limits = {"HILLGRAPH_WORKER_MODEL": "openai:scripted", "HILLGRAPH_WORKER_BASE_URL": model.url}
    with Server(tmp_path, "--no-reload", HILLGRAPH_REPOS=str(root), **limits) as server:
        thread = server.thread()
        for refused in (
            {"repo": str(other)},
            {"repo": str(tmp_path / "absent"), "file": "hillgraph.yaml"},
            {"repo": str(root), "file": str(other / "hillgraph.yaml")},
            {"repo": str(root), "file": "mine.yaml"},
            {"config": {"metric": {"command": "echo 1"}}},
            {"agent": "true"},
            {"model": "openai:scripted"},
            {"example": "metric"},
        ):
            assert "works only on" in server.wait(thread, refused)["__error__"]["message"], refused
        for context in ({"repo": str(other)}, {"agent": "true"}):
            assistant = server.client.assistants.create("hillgraph", context=context)["assistant_id"]
            with pytest.raises(Exception, match="works only on"):
                server.client.runs.wait(server.thread(), assistant, input={})
        assert not server.home.exists()
        summary = server.wait(thread, {"file": "hillgraph.yaml", "max_iterations": 50})["summary"]
        assert statuses(summary) == ["accepted"]

        def ask(**actor):
            case = {"messages": [{"role": "user", "content": "hi"}], "actor": actor}
            return server.client.runs.wait(None, "worker", input=case)["answer"]

        elsewhere = model_server(lambda request: "wrong")
        assert ask(**elsewhere.model)["text"] == "hello" and not elsewhere.requests
        assert "serves openai:scripted" in ask(name="openai:another")["refused"]
        assert "no command" in ask(command="true")["refused"]


def test_a_second_thread_steers_a_live_run(studio, repo, tmp_path):
    agent = f"cat >> {tmp_path}/seen; until test -e {tmp_path}/go; do sleep 0.05; done; sed -i 1d lines.py"
    root, thread = repo(countdown()), studio.thread()
    given = {"repo": str(root), "agent": agent, "config": {"workspace": {"writable": [str(tmp_path)]}}}
    run = studio.client.runs.create(thread, "hillgraph", input=given)
    until((tmp_path / "seen").exists)
    steered = studio.wait(studio.thread(), {"repo": str(root), "steer": "mind the gap"})["summary"]
    (tmp_path / "go").touch()
    summary = studio.client.runs.join(thread, run["run_id"])["summary"]
    assert (steered["run"], steered["outcome"]) == (summary["run"], None)
    assert (tmp_path / "seen").read_text().count("mind the gap") == summary["iterations"] - 1 > 0
