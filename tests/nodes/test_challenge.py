"""Scripted challengers. The metric is `src/n.txt`, and the behaviour that no test covers is `src/says`."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
from langgraph.checkpoint.memory import InMemorySaver

import hillgraph
from hillgraph.runtime.journal.witnesses import Challenge, Witness
from hillgraph.runtime.report import pages
from hillgraph.runtime.settings import Roles
from tests import kit
from tests.kit import git, journal, statuses
from tests.metric import BUMP, checkout_state, in_turn, put, quick_files

BREAK = "echo no > src/says"
SAYS_YES = """printf '#!/bin/sh\\n# It says yes,\\n# as ever.\\nsh "$(dirname "$0")/lib/check"\\n' > says.sh
mkdir lib; echo 'grep -x yes src/says' > lib/check"""
FINDS = f'cd "$HILLGRAPH_WITNESSES"; {SAYS_YES}'


def project(repo, challenger=FINDS, extra=(), **config):
    models = {"challenger": {"command": challenger} if isinstance(challenger, str) else challenger}
    return repo(quick_files({"src/says": "yes\n", **dict(extra)}, models=models, **config))


def test_a_witness_refutes_joins_the_guard_reaches_the_mutator_and_stops_a_bad_merge(
    repo, cli, tmp_path, no_sandbox
):
    calls, briefs = tmp_path / "challenges", tmp_path / "briefs"
    spoils = 'cat "$HILLGRAPH_PARENT/src/n.txt" src/n.txt >> ' + f"{tmp_path}/seen; {put(999)}; {FINDS}"
    root = project(repo, in_turn(calls, spoils, spoils), guard="true")
    runs_it = f'sh "$HILLGRAPH_HISTORY"/witnesses/1/says.sh && {put(12)}; echo "SUMMARY: Raise it to 12"'
    turns = [f"{put(50)}; {BREAK}; echo my-reasoning", f"{put(60)}; {BREAK}", put(3), runs_it]
    summary = hillgraph.run(root, agent=in_turn(briefs, *turns), max_iterations=4)

    assert statuses(summary) == ["refuted", "refuted", "discarded", "accepted"]
    assert (summary["outcome"], summary["final"]) == ("confirmed", 12)
    assert git(root, "log", "--format=%s", f"..{summary['branch']}") == "Raise it to 12"
    # Only winners cost a turn, and the second attempt fell to the guard.
    assert summary["usage"]["roles"]["challenger"]["calls"] == 2
    assert (tmp_path / "seen").read_text().split() == ["10", "50", "10", "12"]
    first = (calls / "0").read_text()
    assert "-yes\n+no" in first and "peak_mb" in first and "my-reasoning" not in first
    assert "1/says.sh: It says yes, as ever." in (briefs / "1").read_text()
    found = summary["challenge"]
    assert (found["changes"], found["tried"], found["unchallenged"]) == (2, 2, {})
    assert [each["claim"] for each in found["held"]] == ["It says yes, as ever."]
    assert (Path(found["folder"]) / "1/lib/check").is_file()
    page = pages.markdown(Path(summary["run_dir"]))
    assert "failed to break what was kept, and refuted 2 other changes" in page.splitlines()[0]
    assert "It says yes, as ever." in page and "There is no hold-out figure" in page
    assert "It says yes, as ever." in pages.html(Path(summary["run_dir"]))

    # The user's own later work is harmless alone, and breaks the witness beside the run's.
    kit.write(root, {"src/says": "no\n"})
    git(root, "-c", "user.name=t", "-c", "user.email=t@localhost", "commit", "-qam", "mine")
    done = cli(root, "apply")
    assert done.returncode == 0 and "1/says.sh shows nothing here" in done.stdout


def test_apply_refuses_a_merge_that_a_witness_holds_against(repo, cli, no_sandbox, tmp_path):
    script = "printf '# Not both.\\n! test -f src/a -a -f src/b' > \"$HILLGRAPH_WITNESSES/both.sh\""
    root = project(repo, script)
    agent = in_turn(tmp_path / "briefs", f"{BUMP}; touch src/a src/b", f"{BUMP}; touch src/a")
    assert statuses(hillgraph.run(root, agent=agent, max_iterations=2)) == ["refuted", "accepted"]
    kit.write(root, {"src/b": ""})
    git(root, "add", "-A")
    git(root, "-c", "user.name=t", "-c", "user.email=t@localhost", "commit", "-qm", "mine")
    before, done = checkout_state(root), cli(root, "apply")
    assert done.returncode == 4 and "1/both.sh holds: Not both." in done.stderr
    assert checkout_state(root) == before


def test_a_challenger_that_fails_never_clears_a_change(repo, tmp_path, no_sandbox):
    cd, flips = 'cd "$HILLGRAPH_WITNESSES"', tmp_path / "flips"
    varies = f"grep -q 12 src/n.txt && exit; echo >> {flips}; test $(wc -l < {flips}) = 3"
    turns = {
        "failed with exit 3": [f"{cd}; echo true > a.sh; exit 3"] * 2,
        "wrote no script": ["echo It is all fine."] * 2,
        "passes on some runs": [f"{cd}; echo 'exit 1' > a.sh", f"{cd}; echo '{varies}' > a.sh"],
        "limit of 20 scripts": [f"{cd}; for n in $(seq 1000); do echo true > $n.txt; done; echo true > 0.sh"]
        * 2,
        "no answer within": [f"{cd}; echo true > a.sh; sleep 60"],
        "not found": [f"{cd}; echo 'if nosuch; then exit 1; fi' > a.sh"] * 2,
        "only during the turn": [f"{cd}; echo 'cd \"$HILLGRAPH_PARENT\"' > a.sh"] * 2,
        "": ["exit 1", f"{cd}; echo true > a.sh"],
    }
    command = in_turn(tmp_path / "calls", *(turn for each in turns.values() for turn in each))
    root = project(repo, {"command": command, "timeout_seconds": 3})
    summary = hillgraph.run(root, agent=BUMP, max_iterations=len(turns))
    assert (summary["outcome"], summary["accepted"]) == ("inconclusive", len(turns))
    assert "attempt 1, 2, 3, 4, 5, 6 and 1 more could not be challenged" in summary["conclusion"]
    reasons = summary["challenge"]["unchallenged"].values()
    assert all(words in why for words, why in zip(filter(None, turns), reasons, strict=True))
    assert "fails without the change too" in (tmp_path / "calls/5").read_text()
    assert "nosuch" in (tmp_path / "calls/10").read_text()


def test_scripts_work_as_agents_write_them_at_home_and_in_a_fork(repo, cli, tmp_path, no_sandbox):
    files = {
        "a bash's.sh": "#!/usr/bin/env bash\n# Bash.\nif [[ $(cat src/says) != yes ]]; then exit 1; fi\n",
        "crlf.sh": '\ufeff# Windows.\r\ntest -f "$(dirname "$0")/empty" && grep -q yes src/says\r\n',
        "own.sh": '# Helped.\n. "$HILLGRAPH_WITNESSES/x.sh/helper.sh"\n',
        "x.sh/helper.sh": "grep -q yes src/says\n",
        "empty": "",
        "a.out": "\0" * 300_000,
        "n" * 255: "too long a name",
    }
    kit.write(written := tmp_path / "written", files)
    root = project(repo, f'cp -r {written}/. "$HILLGRAPH_WITNESSES"')
    summary = hillgraph.run(root, agent=f"{BUMP}; {BREAK}", max_iterations=1)
    assert [each["claim"] for each in summary["challenge"]["held"]] == ["Bash.", "Windows.", "Helped."]
    for each in summary["challenge"]["held"]:
        subprocess.run(["sh", Path(summary["challenge"]["folder"], each["name"])], cwd=root, check=True)

    again = (
        "--from",
        summary["run"],
        "--agent",
        f"{put(70)}; {BREAK}; echo DISPUTE: own.sh",
        "--max-iterations",
        1,
    )
    fork = json.loads(cli(root, "run", *again, "--json").stdout)
    assert len([*Path(fork["challenge"]["folder"]).rglob("*.sh")]) == 5  # with the folder, and its helper
    assert fork["question"]["subject"] == f"witness 0/{summary['run']}-1/own.sh"
    assert statuses(fork) == ["refuted"] and "challenger" not in fork["usage"]["roles"]
    assert (fork["challenge"]["changes"], fork["attempts"][0]["note"].count(" holds: ")) == (0, 3)


def test_scripts_past_the_limit_are_not_run_and_the_first_can_still_refute(repo):
    many = 'cd "$HILLGRAPH_WITNESSES"; for n in $(seq 1000); do echo "grep yes src/says" > $n.sh; done'
    summary = hillgraph.run(project(repo, many), agent=f"{BUMP}; {BREAK}", max_iterations=1)
    assert statuses(summary) == ["refuted"] and summary["challenge"]["tried"] == 3


@pytest.mark.parametrize(
    ("findings", "problem", "is_clean"),
    [
        (["passes", "void"], "", True),
        (["passes"], "it hung", False),
        *((f, "", False) for f in (["void"], [None], [])),
    ],
)
def test_only_a_whole_turn_with_a_script_that_ran_is_a_clean_bill(findings, problem, is_clean):
    witnesses = [Witness(attempt=1, script="a.sh", claim="", finding=each) for each in findings]
    assert (not Challenge(by="x", problem=problem, witnesses=witnesses).failure) == is_clean


@pytest.mark.parametrize("choice", ["accept", "keep"])
def test_a_disputed_witness_stands_until_the_search_ends_and_a_person_rules(
    repo, tmp_path, no_sandbox, choice
):
    calls, harmless = tmp_path / "calls", 'echo true > "$HILLGRAPH_WITNESSES/a.sh"'
    root = project(repo, in_turn(calls, FINDS, harmless, harmless))
    turns = [f"{put(50)}; {BREAK}", "echo 'DISPUTE: nobody reads it'", put(11)]
    summary = hillgraph.run(root, agent=in_turn(tmp_path / "briefs", *turns), max_iterations=3)
    assert statuses(summary) == ["refuted", "no_change", "accepted"]
    assert (summary["termination_reason"], summary["question"]["kind"]) == ("waiting", "amendment")
    assert "nobody reads it" in summary["question"]["concern"]
    assert all(text in summary["question"]["details"] for text in ("holds: It says yes", "src/says", "+50"))

    summary = hillgraph.run(root, resume=summary["run"], answer=choice)
    is_waived = choice == "accept"
    assert (summary["outcome"], summary["final"]) == ("confirmed", 50 if is_waived else 11)
    assert summary["challenge"]["held"][0]["waived"] == is_waived
    assert summary["usage"]["roles"]["mutator"]["calls"] == 3
    assert not is_waived or "waived: This need not hold: It says yes" in (calls / "2").read_text()


def test_a_waiver_revives_the_change_though_the_mutator_gave_up(repo):
    gives_up = "printf 'DISPUTE: no\\nHILLGRAPH_GIVE_UP: no'"
    agent = f"test -d $HILLGRAPH_HISTORY/1 && {gives_up} && exit; {put(50)}; {BREAK}"
    once = f'grep -q "been waived" && echo true > "$HILLGRAPH_WITNESSES/a.sh" && exit; {FINDS}'
    summary = hillgraph.run(root := project(repo, once), agent=agent, max_iterations=3)
    assert hillgraph.run(root, resume=summary["run"], answer="accept")["final"] == 50
    assert "a difference that a person allowed" in pages.markdown(Path(summary["run_dir"]))


def test_a_commit_that_was_left_out_comes_back_if_a_challengers_script_needs_it(repo, tmp_path, no_sandbox):
    """The second change hides the first one's gain, and works only with its file."""
    metric = {"command": "cat src/fast || cat src/n.txt", "probe": False}
    needs = "echo 'test -f src/helper || ! test -f src/fast' > \"$HILLGRAPH_WITNESSES/a.sh\""
    agent = in_turn(tmp_path / "briefs", f"{BUMP}; touch src/helper", "echo 20 > src/fast")
    summary = hillgraph.run(project(repo, needs, metric=metric), agent=agent, max_iterations=2)
    assert (summary["outcome"], summary["left_out"]) == ("confirmed", [])
    assert "Attempt 1 stays, as attempt 2 fails without it" in " ".join(summary["warnings"])


def test_a_change_is_left_out_if_another_lane_finds_its_fault_later(repo, tmp_path, no_sandbox):
    misses = 'echo true > "$HILLGRAPH_WITNESSES/a.sh"'
    late = f"touch {tmp_path}/on; until test -d {tmp_path}/landed; do sleep 0.1; done; {FINDS}"
    challenger = f"if test -f src/b; then {late}; else {misses}; fi"
    first = f"until test -f {tmp_path}/on; do sleep 0.1; done; touch src/a; {BREAK}"
    third = f"mkdir {tmp_path}/landed; touch src/c"
    others = f"if mkdir {tmp_path}/2; then touch src/b; {BREAK}; else {third}; fi"
    agent = f"if mkdir {tmp_path}/1; then {first}; else {others}; fi"
    root = project(repo, challenger, metric={"command": "ls src | wc -l"}, search={"parallel": 2})
    summary = hillgraph.run(root, agent=agent, max_iterations=3)
    assert summary["outcome"] == "confirmed" and "witness" in summary["left_out"][0]["why"]
    assert git(root, "diff", "--name-only", "HEAD", summary["branch"]) == "src/c"


def test_compare_hides_a_new_hidden_file_and_ends_when_its_budget_does(repo, cli, model_server):
    briefs = []

    def reply(request):
        briefs.append(request["messages"][0]["content"])
        return [("write_file", {"path": "notes", "content": "more to come"})]

    config = {"harness": {"hidden": ["held/**"]}, "budget": {"calls": 1}}
    root = project(repo, model_server(reply).model, {"held/a": "a"}, **config)
    kit.write(root, {"src/n.txt": "20\n", "held/b": "a new case"})
    git(root, "add", "-A")
    git(root, "-c", "user.name=t", "-c", "user.email=t@localhost", "commit", "-qm", "faster")
    assert "could not be challenged: budget.calls" in cli(root, "compare", "HEAD^", "HEAD").stdout
    assert "+20" in briefs[0] and "a new case" not in briefs[0]


def test_a_witness_is_not_taken_for_one_whose_name_ends_alike():
    witness = Witness(attempt=1, script="order.sh", claim="")
    assert witness.is_named_in("see witnesses/1/order.sh.") and not witness.is_named_in("11/order.sh")
    assert witness.is_named_in("order.sh", briefly=True)
    assert not witness.is_named_in("key-order.sh", briefly=True)


def test_the_report_says_when_a_person_kept_a_refuted_change(repo):
    root = project(repo, agent=f"{BUMP}; {BREAK}", guard="true", max_iterations=1)
    graph = hillgraph.build_graph(checkpointer=InMemorySaver(), interrupt_before=["rollback"])
    graph.invoke({"repo": str(root)}, thread := {"configurable": {"thread_id": "1"}})
    graph.update_state(thread, {"verdict": "accepted"})
    page = pages.markdown(Path(graph.invoke(None, thread)["summary"]["run_dir"]))
    assert "unconfirmed. A witness holds against a change that was kept." in page
    assert "failed its checks" in page and "passed the guard" not in page


def test_compare_says_that_a_faster_commit_behaves_differently(repo, cli):
    root = project(repo)
    kit.write(root, {"src/n.txt": "20\n", "src/says": "no\n"})
    git(root, "-c", "user.name=t", "-c", "user.email=t@localhost", "commit", "-qam", "faster")
    done = cli(root, "compare", "HEAD^", "HEAD", "--fail-on-regression", "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["outcome"], result["final"]) == (4, "inconclusive", 20)
    assert "lib/check" in result["scripts"]["0/says.sh"]
    assert cli(root, "compare", "HEAD^", "HEAD", "--fail-on-regression", "--no-challenge").returncode == 0


def test_a_timed_witness_holds_against_a_slowdown(repo):
    timed = 'echo "grep -q yes src/says || sleep 0.5" > "$HILLGRAPH_WITNESSES/other.timed.sh"'
    summary = hillgraph.run(project(repo, timed), agent=f"{BUMP}; {BREAK}", max_iterations=1)
    assert statuses(summary) == ["refuted"] and "without the change" in summary["attempts"][0]["note"]


def test_nothing_hidden_reaches_the_challenger_or_comes_back_from_a_witness(repo, sandboxed):
    looks = "grep -rq hold.me.out . && exit 1; git log -p | grep -q hold.me.out && exit 1"
    tells = "echo 'cat secret/*; grep yes src/says' > \"$HILLGRAPH_WITNESSES/a.sh\""
    links = f'{tells}; ln -s ../../../work/secret/cases "$HILLGRAPH_WITNESSES/b.txt"'
    hold_out = {"command": "cat src/n.txt", "holdout": "test -f secret/cases && cat src/n.txt"}
    root = project(repo, f"{looks}; {links}", {"secret/cases": "hold-me-out\n"}, metric=hold_out)
    summary = hillgraph.run(root, agent=f"{BUMP}; {BREAK}", max_iterations=1)
    assert statuses(summary) == ["refuted"] and not journal(summary, "challenged")[0]["challenge"]["problem"]
    assert "hold-me-out" not in json.dumps(journal(summary))


def test_a_witness_never_runs_in_the_users_own_checkout(repo):
    litters = 'echo "touch litter" > "$HILLGRAPH_WITNESSES/a.sh"'
    root = project(repo, litters, workspace={"in_place": True})
    assert hillgraph.run(root, agent=BUMP, max_iterations=1)["outcome"] == "confirmed"
    assert not (root / "litter").exists()


def test_a_kill_while_witnesses_run_costs_no_second_turn(repo, tmp_path, no_sandbox):
    mark = tmp_path / "running"
    waits = f"test -f {mark} || {{ touch {mark}; sleep 60; }}; grep yes src/says"
    root = project(repo, f"echo '{waits}' > \"$HILLGRAPH_WITNESSES/a.sh\"", agent=f"{BUMP}; {BREAK}")
    with kit.started(root, "run", "--max-iterations", 1) as process:
        kit.until(mark.exists)
        os.killpg(process.pid, signal.SIGKILL)
    summary = json.loads(kit.cli(root, "resume", "--json").stdout)
    assert statuses(summary) == ["refuted"] and summary["usage"]["roles"]["challenger"]["calls"] == 1


def test_lanes_measure_while_one_is_challenged_and_a_merge_needs_no_second_turn(repo, tmp_path, no_sandbox):
    (here := tmp_path / "challenging").mkdir()
    both = f"touch {here}/$$; until test $(ls {here} | wc -l) -ge 2; do sleep 0.05; done; {FINDS}"
    metric, agent = {"command": "ls src | wc -l"}, "touch src/$$"
    root = project(repo, {"command": both, "timeout_seconds": 60}, metric=metric, search={"parallel": 2})
    summary = hillgraph.run(root, agent=agent, max_iterations=2)
    assert (summary["outcome"], summary["accepted"]) == ("confirmed", 2)
    assert len(journal(summary, "merged")) == 1 and summary["usage"]["roles"]["challenger"]["calls"] == 2


def test_a_model_with_tools_challenges_by_default_within_the_budget_and_after_an_outage(repo, model_server):
    outages = [503]

    def reply(request):
        messages = request["messages"]
        if messages[-1]["role"] == "tool":
            return "Done."
        if "You are the challenger" not in messages[0]["content"]:
            return [("write_file", {"path": "src/n.txt", "content": "11"})]
        script = {"path": ".challenge/witnesses/a.sh", "content": "grep -q 10 src/n.txt"}
        return outages.pop() if outages else [("write_file", script)]

    root = repo(quick_files(models={"default": model_server(reply).model}, budget={"calls": 5}))
    summary = hillgraph.run(root)
    assert statuses(summary) == ["refuted"] and summary["termination_reason"] == "budget"
    assert {role: used["calls"] for role, used in summary["usage"]["roles"].items()} == {
        "mutator": 2,
        "challenger": 2,
    }


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("claude", {"command": "claude"}),
        ("./review.sh --model gpt-5", {"command": "./review.sh --model gpt-5"}),
        ("openai:gpt-5", {"name": "openai:gpt-5"}),
        ("gpt-5.1", {"name": "gpt-5.1"}),
        (False, False),
        (True, None),
    ],
)
def test_the_setting_is_a_command_a_model_or_off(given, meant):
    assert Roles(challenger=given).model_dump(exclude_defaults=True).get("challenger") == meant
