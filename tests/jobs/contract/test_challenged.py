"""A scripted challenger tests a task's criteria, and a reviewer or a person decides a dispute."""

import json

import hillgraph
from tests.jobs.contract.conftest import approving
from tests.kit import statuses

PLAN = "### Task 1: Greet\nSay hello, and then bye.\n\nCheck: `grep hello a`\n"
PLAN += "### Task 2: B\nCheck: `test -e b`\n"
CHALLENGER = """grep -q '^# Task 1' {prompt_file} && words='bye please' || words=hello
for word in $words; do grep -q "waived.*$word" {prompt_file} ||
printf '# It says %s.\\ngrep %s a\\n' $word $word > "$HILLGRAPH_WITNESSES/$word.sh"; done"""
DISPUTE = {"reply": "DISPUTE: nobody asked for that"}


def test_a_reviewer_rules_on_each_disputed_witness_once(repo, agent, model_server):
    rulings = []

    def reply(request):
        if "You decide a dispute" not in (prompt := request["messages"][0]["content"]):
            return approving(request)
        rulings.append(prompt)
        return json.dumps({"reason": "so says the task", "stands": "It says bye" in prompt})

    script = agent({"a": "hello"}, DISPUTE, {"a": "hello bye"}, {"b": ""})
    models = {"challenger": {"command": CHALLENGER}, "reviewer": model_server(reply).model}
    config = {"contract": "plan.md", "models": models}
    summary = hillgraph.run(repo({"plan.md": PLAN}), config=config, agent=script.command())
    assert (summary["outcome"], statuses(summary)) == (
        "complete",
        ["refuted", "refuted", "accepted", "accepted"],
    )
    assert len(rulings) == 2 and "Say hello, and then bye." in rulings[0]
    assert "The reviewer upholds it: so says the task" in script.calls[2]["prompt"]
    held = {each["name"]: each["waived"] for each in summary["challenge"]["held"]}
    assert held == {"1/bye.sh": False, "1/please.sh": True}


def test_without_a_reviewer_a_person_does(repo, agent):
    script = agent({"a": "hello bye"}, DISPUTE, {"b": ""})
    config = {"contract": {"max_attempts": 2}, "models": {"challenger": {"command": CHALLENGER}}}
    summary = hillgraph.run(root := repo({"plan.md": PLAN}), config=config, agent=script.command())
    assert summary["question"]["subject"] == "witness 1/please.sh"
    summary = hillgraph.run(root, resume=summary["run"], answer="accept")
    assert (summary["outcome"], statuses(summary)[2:], len(script.calls)) == ("complete", ["accepted"] * 2, 3)


def test_the_witness_of_a_blocked_task_does_not_hold_up_the_finished_ones(repo, agent, cli):
    script = agent({"a": "hello"}, {"b": ""})
    tests = "grep -q '^# Task 1' {prompt_file} && echo true || echo false"
    challenger = {"command": f'({tests}) > "$HILLGRAPH_WITNESSES/a.sh"'}
    config = {"contract": {"max_attempts": 1}, "models": {"challenger": challenger}}
    summary = hillgraph.run(root := repo({"plan.md": PLAN}), config=config, agent=script.command())
    assert statuses(summary) == ["accepted", "refuted"]
    assert not cli(root, "apply").returncode and (root / "a").exists()


def test_an_amendment_ends_the_witnesses_of_its_task_and_the_challenger_is_told_of_them(repo, agent):
    script = agent({"a": "hello"}, {"reply": "BLOCKED: why bye?"}, {"a": "hello you"})
    word = "$(grep -q '^- It says bye' {prompt_file} && echo hello || echo bye)"
    command = f"""w={word}; printf '# It says %s.\\ngrep %s a' $w $w > "$HILLGRAPH_WITNESSES/a.sh\""""
    config = {"contract": {"max_attempts": 2}, "models": {"challenger": {"command": command}}}
    root = repo({"plan.md": PLAN.partition("### Task 2")[0]})
    summary = hillgraph.run(root, config=config, agent=script.command())
    assert 'as in "AC-1.1: new wording"' in summary["question"]["concern"]
    summary = hillgraph.run(root, resume=summary["run"], answer=("edit", "AC-1.1: Say only hello."))
    assert summary["outcome"] == "complete" and "It says bye" not in script.calls[2]["prompt"]
