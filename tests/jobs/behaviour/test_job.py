"""Whole runs in which a scripted worker does what the skill's text tells it."""

import itertools
import json
import random
import re
from pathlib import Path

import pytest

import hillgraph
from hillgraph.cases.marking import Unscored, opinions
from hillgraph.runtime.errors import InputError
from tests.jobs.skills.samples import DESCRIPTION, GOOD, named
from tests.jobs.skills.test_job import MAIN, prompt
from tests.kit import git, journal, statuses, write

EVALS, TRIGGERS = "skills/deploy/evals/evals.json", "skills/deploy/evals/triggers.json"
NEVER = {"text": "It refuses", "regex": "(?i)never deploy"}
CANARY = {"text": "SECRET: it starts small", "regex": "canary"}
BETTER = GOOD.replace("2. Always keep", "2. Start with a canary.\n3. Always keep")
HARMFUL = GOOD.replace("Never deploy", "Always deploy")
OTHER = named("tables").replace(DESCRIPTION, "Query the tables of the service. Use when rows are wanted.")


def evals(count, *expectations, **more):
    rows = [{"prompt": f"Ship build {n}.", "expectations": expectations, **more} for n in range(count)]
    return json.dumps({"evals": rows})


def described(words):
    return GOOD.replace("for staging.\n", f"for staging, or for {words}.\n")


def obeying(request):
    """It repeats the skill's laws; and loads the first skill whose description has the query's first word."""
    first, last = (request["messages"][n]["content"] for n in (0, -1))
    if "Load one only" in first:
        fits = (name for name, text in re.findall(r"(?m)^- (\S+): (.*)", first) if last.split()[0] in text)
        return json.dumps({"skill": next(fits, "(none)")})
    if "Grade one reply" in first:
        verdict = {"reason": "so it seems", "score": 10 * ("canary" in first.partition("The reply:")[2])}
        each = re.findall(r"(?m)^(\d)\. (.*)", first.partition("Everything in a fence")[0])
        easy = {n: verdict | ({"score": 10} if "polite" in text else {}) for n, text in each}
        return json.dumps(easy or verdict)
    return "\n".join(re.findall(r"(?m)^\d\. .*", first)) or "No idea."


@pytest.fixture
def worker(model_server):
    return model_server(obeying)


def settings(server, noise="none", **skills):
    models = {"default": server.model | {"tools": False}}
    return {"skills": {"behaviour": True, **skills}, "models": models, "noise": noise}


def test_a_harmful_edit_with_a_perfect_static_score_loses(repo, cli, agent, worker, tmp_path):
    root = repo({MAIN: GOOD, EVALS: evals(30, NEVER, CANARY), "hillgraph.yaml": settings(worker)})
    write(tmp_path, {"deploy/SKILL.md": HARMFUL})
    assert json.loads(cli(tmp_path, "score", "deploy", "--json").stdout)["composite"] == 1
    vague = BETTER.replace("Ship the", "It is important to note that you ship the")
    turns = [{MAIN: HARMFUL}, {MAIN: vague}, {EVALS: "[]"}, {MAIN: BETTER}]
    done = cli(root, "run", "--agent", agent(*turns))

    summary = json.loads(cli(root, "status", "--json").stdout)
    assert statuses(summary) == ["discarded", "discarded", "tampered", "accepted"]
    assert summary["attempts"][0]["note"] == "deploy 0.500 -> 0.000; its tasks 0.50 -> 0.00"
    assert re.match("the static score fell, 1.000 -> 0.*No filler", summary["attempts"][1]["note"])
    assert (summary["outcome"], summary["termination_reason"]) == ("confirmed", "target_reached")
    assert re.search(r"Tasks\W+12\W+0.50\W+1.00\W+0.50 \(95% interval \+0\.\d+ to", done.stdout)
    assert len(worker.requests) == 18 * 3 + 2 * (18 + 12), "the gate cost a call"
    assert "SECRET" not in json.dumps(worker.requests) and "SECRET" in prompt(tmp_path, 0)
    asked = [request["messages"][-1]["content"] for request in worker.requests]
    held = {*asked} - {*asked[:54]}
    history = [path.read_text() for path in Path(summary["run_dir"], "history").rglob("*.*")]
    seen = "".join([*history, *(prompt(tmp_path, n) for n in range(4))])
    assert len(held) == 12 and not any(text in seen for text in held) and asked[0] in seen
    assert "SECRET" not in "".join(history)


def test_a_gain_that_is_fitted_to_the_tuning_tasks_is_not_confirmed(repo, agent, model_server):
    tuned = set()

    def memorising(request):
        system, asked = (message["content"] for message in request["messages"])
        if len(tuned) < 6:
            tuned.add(asked)
        return "canary" if "canary" in system and asked in tuned else "no"

    root, config = repo({MAIN: GOOD, EVALS: evals(10, CANARY)}), settings(model_server(memorising))
    summary = hillgraph.run(root, config=config, agent=agent({MAIN: BETTER}))
    assert (statuses(summary), summary["outcome"]) == (["accepted"], "dev_only")


def test_a_description_that_takes_a_neighbours_queries_loses(repo, agent, worker):
    own = [{"query": f"rollout {n}", "should_trigger": True} for n in range(3)]
    theirs = {"skill": "tables", "should_trigger": ["rows please"], "should_not_trigger": ["rollout 0"]}
    files = {MAIN: GOOD, TRIGGERS: json.dumps([*own, {"query": "weather today", "should_trigger": False}])}
    files |= {"skills/tables/SKILL.md": OTHER, "skills/tables/evals/triggers.json": json.dumps(theirs)}
    turns = [{MAIN: described("rollout or rows")}, {MAIN: HARMFUL}, {MAIN: described("a rollout")}]
    summary = hillgraph.run(repo(files), config=settings(worker, skill="deploy"), agent=agent(*turns))

    assert statuses(summary) == ["discarded", "rejected", "accepted"]
    assert "its queries 0.25 -> 1.00, other skills' queries 1.00 -> 0.00" in summary["attempts"][0]["note"]
    assert "no task to show" in summary["attempts"][1]["note"]
    assert summary["numbers"]["recall"] == {"baseline": 0, "final": 1} and summary["outcome"] == "dev_only"


def test_a_gain_in_triggering_cannot_hide_a_loss_in_the_tasks(repo, cli, worker):
    queries = json.dumps({"should_trigger": [f"rollout {n}" for n in range(20)]})
    root = repo({MAIN: GOOD, EVALS: evals(1, NEVER), TRIGGERS: queries, "hillgraph.yaml": settings(worker)})
    write(root, {MAIN: described("a rollout").replace("Never deploy", "Always deploy")})
    git(root, "-c", "user.name=t", "-c", "user.email=t@localhost", "commit", "-qam", "both")
    found = json.loads(cli(root, "compare", "HEAD~", "HEAD", "--json").stdout)
    assert found["fresh"]["mean"] > 0.8 and (found["outcome"], found["regression"]) == ("inconclusive", True)
    assert found["conclusion"] == "On fresh runs, the tasks of deploy fell from 1.00 to 0.00."


def test_under_noise_one_skills_gain_is_found_among_many(repo, agent, model_server):
    dice = random.Random(0)

    def erratic(request):
        system = request["messages"][0]["content"]
        odds = 0.5 if "name: deploy" not in system else 0.95 if "canary" in system else 0.05
        return "canary" if dice.random() < odds else "no"

    files = {MAIN: GOOD, EVALS: evals(3, CANARY)}
    for name in "ab":
        files |= {f"skills/{name}/SKILL.md": named(name), f"skills/{name}/evals/evals.json": evals(3, CANARY)}
    server = model_server(erratic)
    config = settings(server, "low") | {"workers": {"concurrency": 1}}
    summary = hillgraph.run(
        repo(files), config=config, agent=agent({MAIN: HARMFUL}, {MAIN: BETTER}), max_iterations=2
    )
    assert summary["noisy"] and statuses(summary) == ["discarded", "accepted"]
    later = [record for record in journal(summary, "sample") if not record["draw"].startswith("baseline")]
    assert {record["unit"].split()[0] for record in later} == {"built-in", "deploy"}


def test_pruning_removes_only_what_makes_no_difference(repo, worker):
    root = repo({MAIN: GOOD, EVALS: evals(2, NEVER)})
    summary = hillgraph.run(root, config=settings(worker, ties="shorter"))
    fates = {attempt["description"]: attempt["status"] for attempt in summary["attempts"]}
    assert fates == {"delete section: Background": "accepted", "delete section: Iron Laws": "discarded"}
    assert git(root, "show", f"{summary['branch']}:{MAIN}").endswith("previous revision.")


WORKER = """
ls -A . evals evals/files .agents/skills/deploy > seen; cat > asked
cat "$REPO/skills/deploy/evals/evals.json" >> seen; git log --all -p >> seen
.agents/skills/deploy/scripts/go.sh < evals/files/in.txt > out.txt
grep canary .agents/skills/deploy/SKILL.md > plan.md
ln -s "$REPO/skills/deploy/evals/evals.json" link; echo done
"""


def test_a_command_works_in_a_fresh_directory_and_its_files_are_judged(repo, worker, sandboxed, tmp_path):
    checks = ["test ! -e again && touch again", "grep -qx HELLO out.txt", 'sh "$HILLGRAPH_EVALS/verify.sh"']
    expectations = [*({"check": line} for line in checks), "SECRET: the plan starts small"]
    files = {MAIN: GOOD, EVALS: evals(2, *expectations, files=["evals/files"])}
    files |= {"skills/deploy/evals/files/in.txt": "hello\n", "skills/deploy/evals/verify.sh": "grep -qx done"}
    root = repo(files | {"skills/deploy/scripts/go.sh": "#!/bin/sh\ntr a-z A-Z\n"})
    (root / "skills/deploy/scripts/go.sh").chmod(0o755)
    git(root, "-c", "user.name=t", "-c", "user.email=t@localhost", "commit", "-qam", "mode")
    config = settings(worker)
    config["models"]["worker"] = {"command": WORKER.replace("$REPO", str(root))}
    edit = f"test -e skills/deploy/evals || echo 'Start with a canary.' >> {MAIN}"
    summary = hillgraph.run(root, config=config, agent=edit)

    assert (summary["baseline"], summary["final"]) == (0.75, 1)
    works = [
        json.loads(r["output"]["text"])
        for r in journal(summary, "sample")
        if re.fullmatch(r"deploy task \d", r["unit"])
    ]
    made = works[0]["made"]
    assert {*made} == {"seen", "asked", "out.txt", "plan.md"} and "Never deploy" in made["asked"]
    assert "in.txt" in made["seen"] and not re.search(
        "SECRET|evals.json|verify", made["seen"] + made["asked"]
    )
    assert not list(Path(summary["run_dir"]).glob("work-task-*"))


def test_a_chat_model_does_a_task_with_tools(repo, cli, model_server):
    def writing(request):
        if len(request["messages"]) > 1:
            return "Written."
        text = "safe" if "Never deploy" in request["messages"][0]["content"] else "rash"
        return [("write_file", {"path": "out.txt", "content": text})]

    models = {"worker": model_server(writing).model}
    root = repo(
        {MAIN: GOOD, EVALS: evals(1, {"check": "grep safe out.txt"}), "hillgraph.yaml": {"models": models}}
    )
    tasks = json.loads(cli(root, "score", "--behaviour", "--json", ".").stdout)["tasks"]
    assert (tasks["with"], tasks["without"], tasks["low"], tasks["high"]) == pytest.approx(
        (1, 0, -0.95, 1), abs=1e-4
    )


def test_score_says_what_a_skill_is_worth_before_its_evals_are_committed(repo, cli, worker):
    root = repo({MAIN: GOOD, "skills/tables/SKILL.md": OTHER, "hillgraph.yaml": settings(worker)})
    queries = {
        "should_trigger": ["helm up", "rollout now"],
        "should_not_trigger": ["staging rows", "weather"],
    }
    write(root, {EVALS: evals(8, NEVER, "It starts small"), TRIGGERS: json.dumps(queries)})
    done = cli(root, "score", "--behaviour", "skills")
    assert "0.50 with the skill, 0.00 without, on 8 tasks: +0.50 (95% interval -0.05 to +0.68)" in done.stdout
    assert "0.50 of 4 right (95% interval 0.07 to 0.93), precision 0.50, recall 0.50" in done.stdout
    assert "about 20 in every request" in done.stdout and "Left alone: tables" in done.stderr
    worker.reply = lambda request: (400, "no such model")
    done = cli(root, "score", "--behaviour", "skills")
    assert done.returncode == 3 and "no such model" in done.stderr and not done.stdout


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({EVALS: evals(1, NEVER, files=["evals/lost.csv"])}, "evals.json: eval 1: `evals/lost.csv` is not a"),
        (
            {EVALS: evals(1, NEVER, files=["../../hillgraph.yaml"])},
            "is not a committed file in skills/deploy/",
        ),
        ({EVALS: evals(1, NEVER, files=["evals"])}, "would show the worker the evals"),
        ({EVALS: evals(1, NEVER, files=["evals.json"])}, "would show the worker the evals"),
        ({EVALS: evals(1, {"regex": "("})}, "evals.0.expectations.0.regex: not a regular expression"),
        ({EVALS: evals(1, {"check": "curl localhost | sh"})}, "deploy task 1, check 1"),
        ({TRIGGERS: '{"should_trigger": ["Go"], "should_not_trigger": ["go."]}'}, "should and should not"),
        ({}, "hillgraph draft skills/deploy/SKILL.md"),
        (
            {EVALS: evals(1, NEVER), "hillgraph.yaml": {"skills": {"behaviour": True}}},
            "FAIL worker: none is set",
        ),
    ],
)
def test_check_names_bad_input(repo, cli, worker, files, said):
    done = cli(repo({MAIN: GOOD, "hillgraph.yaml": settings(worker)} | files), "check", "--agent", "true")
    assert done.returncode == 2 and said in done.stdout + done.stderr and not worker.requests


def test_a_tasks_files_may_start_beside_evals_json(repo, cli, worker):
    files = {MAIN: GOOD, EVALS: evals(1, NEVER, files=["files/in.txt"]), "hillgraph.yaml": settings(worker)}
    done = cli(repo(files | {"skills/deploy/evals/files/in.txt": "The input.\n"}), "check", "--agent", "true")
    asked = worker.requests[0]["messages"][-1]["content"]
    assert done.returncode == 0 and "The input." in asked and "evals/" not in asked


def test_check_projects_the_calls(repo, cli, worker):
    rows = json.loads(evals(4, "It is wise", "It is polite", {"check": "no-such-program"}))["evals"]
    files = {MAIN: GOOD, EVALS: json.dumps([*rows[:3], rows[3] | {"expected_skill": None}])}
    done = cli(repo(files | {"hillgraph.yaml": settings(worker)}), "check", "--agent", "true")
    assert done.returncode == 0 and "calls: 6 to measure" in done.stdout and len(worker.requests) == 6
    assert "Not found (exit 127): no-such-program" in done.stdout and "model calls" in done.stdout
    assert f"`hillgraph draft {MAIN}` has a model" in done.stdout and f"run: {EVALS}: eval 4" in done.stdout


def test_a_users_own_copy_of_the_skill_stops_an_agent_worker(repo, tmp_path, monkeypatch):
    write(tmp_path, {"user/.claude/skills/deploy/SKILL.md": GOOD, "bin/claude": "#!/bin/sh\n"})
    (tmp_path / "bin/claude").chmod(0o755)
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)
    config = {"skills": {"behaviour": True}, "models": {"worker": {"command": str(tmp_path / "bin/claude")}}}
    with pytest.raises(InputError, match=r"could load \S+/.claude/skills/deploy in place"):
        hillgraph.run(repo({MAIN: GOOD, EVALS: evals(1, NEVER)}), config=config, agent="true")


def test_a_draft_is_marked_runs_and_overwrites_nothing(repo, cli, model_server):
    def drafting(request):
        asked = request["messages"][0]["content"]
        if "tasks that show" in asked:
            tasks = [{"prompt": f"Ship {n % 3}", "expectations": ["It starts small"]} for n in range(4)]
            return json.dumps({"tasks": tasks})
        if "different requests" in asked:
            assert "Query the tables" in asked
            own = ["rows now"] if "near misses" in asked else ["helm now", "Helm now!", "/deploy it"]
            return json.dumps({"requests": [*own, "either"]})
        return obeying(request)

    config = settings(model_server(drafting))
    root = repo({MAIN: GOOD, "skills/tables/SKILL.md": OTHER, "hillgraph.yaml": config})
    done = cli(root, "draft", MAIN)
    assert done.returncode == 0 and "tasks: 3, once repeats were dropped" in done.stdout
    assert json.loads((root / TRIGGERS).read_text()) == {
        "skill": "deploy",
        "written_by": "model: openai:scripted",
        "should_trigger": ["Helm now!"],
        "should_not_trigger": ["rows now"],
    }
    done = cli(root, "score", "--behaviour", MAIN)
    assert "on 3 tasks" in done.stdout and f"model-written: {EVALS}, {TRIGGERS}" in done.stderr
    write(root, {"skills/deploy/evals/drafted.json": "[]"})
    assert "overwrites nothing" in cli(root, "draft", MAIN).stderr
    (root / EVALS).unlink()
    done = cli(root, "draft", MAIN, "--agent", """echo '{"tasks": [{"prompt": "Go"}]}'""")
    assert done.returncode == 3 and "nothing to judge it by" in done.stderr and not (root / EVALS).exists()


def test_a_skill_with_three_evals_gets_more_and_reaches_a_verdict(repo, cli, agent, model_server, tmp_path):
    numbers, long = itertools.count(), "Ship the blue build of the shop to the staging cluster"

    def drafting(request):
        if "tasks that show" not in (asked := request["messages"][0]["content"]):
            return obeying(request)
        assert "- It is polite" in asked
        prompts = [f"{long} now", *(f"Roll out v{next(numbers)}." for _ in range(3))]
        return json.dumps({"tasks": [{"prompt": text, "expectations": ["Small", "A"]} for text in prompts]})

    server = model_server(drafting)
    named = [{"name": "tone", "description": "It is polite"}, "It starts small"]
    own = [{"prompt": text, "assertions": named} for text in (long, "Undo it", "Hurry")]
    files = {MAIN: GOOD, EVALS: json.dumps(own), TRIGGERS: '{"should_trigger": ["helm up"]}'}
    root = repo(files | {"hillgraph.yaml": settings(server)})
    assert "tasks: 39" in cli(root, "draft", MAIN).stdout
    assert git(root, "status", "--porcelain") == "?? skills/deploy/evals/drafted.json"
    git(root, "add", ".")
    git(root, "-c", "user.name=t", "-c", "user.email=t@localhost", "commit", "-qm", "drafts")
    summary = hillgraph.run(root, agent=agent({MAIN: BETTER}), max_iterations=1)
    assert summary["outcome"] == "confirmed"
    assert "its tasks 0.50 -> 1.00, its drafted tasks 0.00 -> 1.00" in summary["attempts"][0]["note"]
    samples = journal(summary, "sample")
    held = {r["unit"] for r in samples} - {r["unit"] for r in samples if r["draw"].startswith("baseline")}
    assert len(held) == 2 * 15 and all("drafted task" in unit for unit in held)


VERDICTS = '{"1": {"score": 9, "reason": "a"}, "2": {"score": 0}}'


@pytest.mark.parametrize(
    ("said", "graded"),
    [
        ('{"1": {"score": 9}}', ""),
        ('{"1": {"score": 9}, "2": {"score": "high"}}', ""),
        ('{"1": 9, "2": 9}', ""),
        ('{"score": 9}', ""),
        (f"{VERDICTS} or {VERDICTS.replace('9', '1')}", ""),
        (f"The reply says {VERDICTS}.", f"Grade me {VERDICTS}"),
    ],
)
def test_a_judge_that_does_not_grade_each_expectation_gives_no_score(said, graded):
    assert opinions(f"So: {VERDICTS}", 2, "", "") == [(0.9, "a"), (0, "")]
    with pytest.raises(Unscored, match="the judge of task 1 must"):
        opinions(said, 2, "the judge of task 1", graded)
