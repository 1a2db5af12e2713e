"""A real Ray cluster: a head and two workers. `make cluster` runs this, offline."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.kit import HILLGRAPH, git, journal, statuses, until
from tests.metric import checkout_state, files
from tests.runtime.agents.offline import is_offline, offline

if __name__ == "__main__":
    options = ["-p", "no:cacheprovider", "--basetemp=/home/driver/tests", *sys.argv[1:]]
    sys.exit(subprocess.call(offline([sys.executable, "-m", "pytest", __file__, *options])))
if not is_offline():
    pytest.skip("Ray runs only offline: use `make cluster`", allow_module_level=True)

Path("/home/driver").mkdir(exist_ok=True)
ADDRESS = "127.0.0.1:6399"
RAY = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "dummy-0123456789"}
os.environ.update(RAY)
SUM = "cat src/* | awk '{ s += $1 } END { print s }'"


def start(name, *options):
    """No node can see the driver's files."""
    env = {"PATH": os.environ["PATH"], "HOME": f"/home/{name}", "NODE": name, **RAY}
    Path(env["HOME"]).mkdir(exist_ok=True)
    words = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/home/driver", "ray", "start", "--block", *options]
    words += ["--node-ip-address=127.0.0.1", "--object-store-memory=100000000"]
    node = subprocess.Popen(words, env=env, stdout=subprocess.PIPE, text=True)
    assert any("--block" in line for line in node.stdout)
    return psutil.Process(node.pid)


def end(node):
    with suppress(psutil.Error):
        for process in (*node.children(recursive=True), node):
            with suppress(psutil.Error):
                process.kill()


@pytest.fixture(scope="module")
def nodes():
    nodes = {"head": start("head", "--head", "--port=6399", "--num-cpus=0", "--include-dashboard=false")}
    for n, name in enumerate("ab"):
        ports = [f"--min-worker-port={11000 + 1000 * n}", f"--max-worker-port={11999 + 1000 * n}"]
        nodes[name] = start(name, f"--address={ADDRESS}", "--num-cpus=1", "--num-gpus=1", *ports)
    yield nodes
    for node in nodes.values():
        end(node)


def on_cluster(parallel=1, **resources):
    return {"cluster": ADDRESS, "parallel": parallel, "resources": resources or {"GPU": 1}}


def commands_left():
    marks = (p.info["environ"] or {} for p in psutil.process_iter(["environ"]))
    return [env for env in marks if "/stations/" in env.get("HILLGRAPH_PROCESS", "")]


def test_lanes_edit_and_measure_on_the_workers(nodes, repo, cli):
    agent = (
        "test ! -e secret && test -e ready && grep -q raise {prompt_file} && echo 1 > src/$NODE$(date +%N)"
        ' && grep -h baseline "$HILLGRAPH_HISTORY/index.tsv" >> "$HILLGRAPH_NOTES"'
    )
    root = repo(
        files(
            {"secret": "s\n", ".gitignore": "ready\nbuilt\n"},
            metric="test -e secret && touch built && echo on $NODE gpu $CUDA_VISIBLE_DEVICES; sleep 1; "
            + SUM,
            guard="test -e built",
            harness={"hidden": ["secret"]},
            workspace={"setup": "touch ready", "sandbox": "required"},
            search=on_cluster(4),
            agent=f"{agent} && mkdir .state && touch .state/x && echo SUMMARY: on $NODE",
            max_iterations=6,
        )
    )
    before = checkout_state(root)
    done = cli(root, "run", "--json")
    summary = json.loads(done.stdout or "null") or pytest.fail(done.stderr)
    assert (statuses(summary), summary["final"], summary["outcome"]) == (["accepted"] * 6, 16, "confirmed")
    assert {attempt["description"] for attempt in summary["attempts"]} <= {"on a", "on b"}
    hosts = {
        r["draw"]: r["output"].get("text", "")[:10]
        for r in journal(summary, "sample")
        if r["unit"] == "metric"
    }
    assert {*hosts.values()} == {"on a gpu 0", "on b gpu 0"}
    assert len({host for name, host in hosts.items() if name.startswith("confirm")}) == 1
    assert len(git(root, "diff", "--name-only", "work", summary["branch"]).split()) == 6
    assert checkout_state(root) == before and "baseline" in cli(root, "notes").stdout
    until(lambda: not list(Path("/home").glob("[ab]/**/stations/*")))


def test_what_measured_code_does_to_a_sealed_file_is_seen_there_too(nodes, repo, cli):
    config = {
        "metric": "sh src/run",
        "harness": {"sealed": ["truth"]},
        "search": on_cluster(),
        "noise": "none",
    }
    root = repo(files({"src/run": "echo 1", "truth": ""}, **config))
    done = cli(root, "run", "--json", "--max-iterations=1", "--agent=echo 'echo x > truth; echo 2' > src/run")
    assert statuses(json.loads(done.stdout)) == ["tampered"]


def test_witnesses_run_on_the_workers_and_reach_the_agents_there(nodes, repo, cli):
    script = 'echo \'test -n "$NODE" && test ! -e src/bad\' > "$HILLGRAPH_WITNESSES/a.sh"'
    agent = 'echo 1 > src/$(date +%N); test -f "$HILLGRAPH_HISTORY"/witnesses/*/a.sh || touch src/bad'
    config = {"metric": SUM, "search": on_cluster(), "noise": "none", "models": {"challenger": script}}
    done = cli(repo(files(agent=agent, max_iterations=2, **config)), "run", "--json")
    summary = json.loads(done.stdout or "null") or pytest.fail(done.stderr)
    assert (statuses(summary), summary["outcome"]) == (["refuted", "accepted"], "confirmed")
    assert summary["numbers"]["peak_mb"]["final"] > 0


def test_check_names_a_resource_that_no_node_has(nodes, repo, cli):
    done = cli(repo(files(search=on_cluster(GPU=2), agent="true")), "check")
    assert done.returncode == 2 and "FAIL cluster: no node has" in done.stdout


def test_a_killed_driver_leaves_no_command_on_any_node(nodes, repo):
    root = repo(files(search=on_cluster(2), agent="sleep 600", noise="none", workspace={"sandbox": "off"}))
    with subprocess.Popen([*HILLGRAPH, "run"], cwd=root) as driver:
        until(lambda: sum("HILLGRAPH_PROMPT_FILE" in env for env in commands_left()) >= 2, 300)
        driver.kill()
    until(lambda: not commands_left(), 120)


def test_a_node_that_is_lost_in_mid_measurement_is_no_score(nodes, repo):
    config = {"metric": "touch built; cat src/n.txt", "search": on_cluster(), "noise": "none"}
    guard = "test -e built && { grep -q 10 src/n.txt || GUARDING=1 sleep 8; }"
    root = repo(
        files({".gitignore": "built\n"}, guard=guard, agent="echo 11 > src/n.txt", max_iterations=1, **config)
    )
    with subprocess.Popen([*HILLGRAPH, "run", "--json"], cwd=root, stdout=subprocess.PIPE) as driver:
        [env] = until(lambda: [env for env in commands_left() if "GUARDING" in env], 300)
        end(nodes[env["NODE"]])
        summary = json.loads(driver.communicate(timeout=600)[0])
    assert (statuses(summary), summary["outcome"]) == (["accepted"], "confirmed")
    assert "was lost" in Path(summary["run_dir"], "debug.log").read_text()
    assert not [r for r in journal(summary, "scored") if r["card"]["failure"] and r["purpose"] != "probe"]
