"""Kill runs with SIGKILL, resume them, and check that nothing was lost, repeated or left running.

python -m evals.kills [--kills 200]     one lane: each run must end exactly as an unbroken one does
python -m evals.kills --lanes 4 --kills 400     all four jobs
"""

import argparse
import itertools
import json
import os
import random
import signal
import subprocess
import tempfile
import threading
import time
from collections import Counter
from functools import partial
from pathlib import Path

import psutil

from evals.results import save
from hillgraph.engine.lifecycle import step
from hillgraph.runtime.journal.log import Journal
from tests import lanes
from tests.kit import forked_cli, git, make_repo, write
from tests.kit import journal as read_journal
from tests.stand_in import ModelServer

PAID = ("reserved", "spent", "charged")  # what a kill wastes is paid for again
KINDS = ("step", "record", "git", "moment")
_STEP = "n=$(cat src/n.txt); echo $(( n + 1 )) > src/n.txt; sleep 0.05"
_CHALLENGER = (
    "setsid sleep 600 >/dev/null 2>&1 & sleep 0.05; "
    "echo '! grep -x 13 src/n.txt' > \"$HILLGRAPH_WITNESSES/thirteen.sh\""
)


def _arm(kind, nth):
    """Have this process kill itself at the Nth step boundary, journal record or git command."""
    count = itertools.count(1)

    def die():
        os.kill(os.getpid(), signal.SIGKILL)

    def hook(owner, name, counts=lambda *args: True):
        real = getattr(owner, name)

        def wrapped(self, *args, **options):
            result = real(self, *args, **options)
            if counts(*args) and next(count) == nth:
                die()
            return result

        setattr(owner, name, wrapped)

    if kind == "step":
        hook(step, "_progress")
    elif kind == "record":
        hook(Journal, "append")
    elif kind == "git":
        hook(subprocess.Popen, "__init__", lambda argv=(), *rest: "git" in argv)
    elif kind == "moment":
        timer = threading.Timer(nth, die)
        timer.daemon = True
        timer.start()


def metric_files(iterations):
    """Attempts that are accepted, with a daemon left by each, until a witness refuses the rest."""
    config = {
        "goal": "raise it",
        "scope": ["src/**"],
        "metric": "cat src/n.txt",
        "guard": f"test $(cat src/n.txt) -le {10 + iterations}",
        "agent": f"setsid sleep 600 >/dev/null 2>&1 & {_STEP}",
        "models": {"challenger": {"command": _CHALLENGER}},
        "max_iterations": iterations,
    }
    return {"src/n.txt": "10\n", "hillgraph.yaml": config}


def prompt_files(server):
    """A fan-out of 24 cases, 8 at a time."""
    cases = "".join(json.dumps({"input": f"case number {n}", "expected": "yes"}) + "\n" for n in range(24))
    config = {
        "prompt": {"candidate": "prompt.txt", "corpus": "cases.jsonl"},
        "models": {"worker": server.model},
        "agent": "echo 'Say yes.' >> prompt.txt",
        "explore": {"enabled": False},
        "max_iterations": 1,
    }
    return {
        "prompt.txt": "Answer the question that you are given, in one word.\n",
        "cases.jsonl": cases,
        "hillgraph.yaml": config,
    }


def worker_server():
    def reply(request):
        time.sleep(0.02)
        return "yes" if "Say yes." in json.dumps(request) else "no"

    return ModelServer(reply)


def lanes_files(server, count):
    """The metric's agents conflict now and then."""
    search = {"search": {"parallel": count, "strategy": "tree"}}
    mixed = f"if [ $(date +%N | cut -c3) -lt 4 ]; then {_STEP}; else echo 1 > src/$(date +%N); fi"
    metric, prompt = metric_files(8), prompt_files(server)
    metric["hillgraph.yaml"] |= {"metric": "cat src/* | awk '{ s += $1 } END { print s }'"}
    metric["hillgraph.yaml"] |= search | {"agent": f"setsid sleep 600 >/dev/null 2>&1 & {mixed}"}
    prompt["hillgraph.yaml"] |= search | {
        "max_iterations": 4,
        "agent": "echo Say yes. $(date +%N) >> prompt.txt",
    }
    skills = {"job": "skills", "agent": lanes.fix_skill("{prompt_file}"), **search}
    contract = {
        "contract": "plan.md",
        "agent": lanes.build_task("{prompt_file}"),
        "search": {"parallel": count},
    }
    return {
        "metric": metric,
        "prompt": prompt,
        "skills": lanes.skills("abcdef") | {"hillgraph.yaml": skills},
        "contract": lanes.plan() | {"hillgraph.yaml": contract},
    }


def assert_each_commit_was_measured_against_its_parent(repo, summary):
    """The branch is the journal's commits, and each score is of that very tree, but for done marks."""
    expected, changes, merges, cards = [], {}, Counter(), {}
    tip, score, kept = summary["base_commit"], None, {}
    for record in read_journal(summary):
        n = record.get("iteration")
        if record["kind"] == "scored":
            cards[record["draw"]] = record["card"]
        elif record["kind"] in ("proposed", "merged"):
            changes[n] = record["change"]
            merges[n] += record["kind"] == "merged"
        elif record["kind"] == "documented":
            expected.append(tip := record["commit"])
        elif record["kind"] == "decided" and record["result"]["verdict"]["status"] == "accepted":
            own = cards[f"{n}-{merges[n]}.after.0" if merges[n] else f"{n}.after.0"]
            assert not own["failure"] and own["value"] == record["result"]["after"]["value"]
            assert score in (None, record["result"]["before"]["value"])
            assert git(repo, "show", "-s", "--format=%P", record["commit"]) == tip
            clone = Path(summary["run_dir"], "clone.git")
            marked = git(clone, "diff", "--name-only", changes[n]["tree"], record["commit"]).split()
            assert {*marked} <= {"plan.md", "contract.md"}, marked
            assert changes[n]["parent"] == tip
            expected.append(tip := record["commit"])
            score, kept[str(n)] = own["value"], tip
        elif record["kind"] == "weeded" and record["left_out"]:
            expected = [record["commits"].get(n, kept[n]) for n in kept if n not in record["left_out"]]
    assert (
        git(repo, "rev-list", "--reverse", f"{summary['base_commit']}..{summary['branch']}").split()
        == expected
    )


class Subject:
    """One repository and one run in it."""

    def __init__(self, root, files, sandbox):
        self.repo, self.home = make_repo(root / "repo", files), root / "home"
        self.env = os.environ | {"HILLGRAPH_HOME": str(self.home), "HILLGRAPH_SANDBOX": sandbox}
        self.recorded = b""

    @property
    def folder(self):
        return next((path.parent for path in self.home.glob("runs/*/*/summary.json")), None)

    def _start(self, kind=None, nth=0):
        args = ["resume" if self.folder else "run", "--json"]
        done = forked_cli(self.repo, args, self.env, partial(_arm, kind, nth))
        assert done.returncode in (0, -signal.SIGKILL), done.stderr
        return done.returncode, done.stdout

    def kill(self, kind, nth, *, delete_checkpoint=False, tear=False):
        """False if the run finished first."""
        status, _ = self._start(kind, nth)
        if folder := self.folder:
            journal = (folder / "journal.jsonl").read_bytes()
            assert journal.startswith(self.recorded), "a record was lost"
            self.recorded = journal[: journal.rfind(b"\n") + 1]
            for path in folder.glob("checkpoints.sqlite*") if delete_checkpoint else ():
                path.unlink()
            if tear:
                write(folder, {"journal.jsonl": journal + b'{"kind":"decided","iter'})
        return status != 0

    def finish(self):
        """Resume to the end, check the invariants, and return what must equal an unbroken run's."""
        status, output = self._start()
        assert status == 0, f"exit {status}"
        summary, journal = json.loads(output), (self.folder / "journal.jsonl").read_bytes()
        assert journal.startswith(self.recorded), "a record was lost"
        keys = ("kind", "iteration", "draw", "unit")
        records = [r for r in map(json.loads, journal.splitlines()) if r["kind"] not in PAID]
        # An attempt may be merged onto several tips, and notices and bookkeeping commits are many.
        what = (
            r["change"]["parent"] if r["kind"] == "merged" else json.dumps(r.get("challenge"))
            for r in records
        )
        told = (r.get("text") or (r["commit"] if r["kind"] == "documented" else None) for r in records)
        counts = Counter((*map(r.get, keys), *more) for r, *more in zip(records, what, told, strict=True))
        assert max(counts.values()) == 1, f"made twice: {counts.most_common(1)}"
        marks = (
            (p.info["environ"] or {}).get("HILLGRAPH_PROCESS", "") for p in psutil.process_iter(["environ"])
        )
        assert not [mark for mark in marks if mark.startswith(str(self.folder))], "a child survived"
        assert git(self.repo, "status", "--porcelain") == ""
        assert (
            git(self.repo, "branch", "--list", "--format=%(refname:short)", "hillgraph/*")
            == summary["branch"]
        )
        assert len(summary["attempts"]) == sum(key[0] == "targeted" for key in counts), (
            "an attempt was left open"
        )
        assert_each_commit_was_measured_against_its_parent(self.repo, summary)
        trees = git(self.repo, "log", "--format=%T %s", summary["branch"])
        samples = sorted(key[2:4] for key in counts if key[0] == "sample")
        return (
            [a["status"] for a in summary["attempts"]],
            summary["outcome"],
            summary["final"],
            trees,
            samples,
        )


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--lanes", type=int, default=1)
    options, chance, kills, runs = parser.parse_args(arguments), random.Random(0), Counter(), 0
    wanted, server, is_alone = options.kills, worker_server(), options.lanes == 1
    with tempfile.TemporaryDirectory() as scratch:
        jobs = (
            {"metric": metric_files(3), "prompt": prompt_files(server)}
            if is_alone
            else lanes_files(server, options.lanes)
        )
        expected = {job: Subject(Path(scratch, job), files, "auto").finish() for job, files in jobs.items()}
        # With lanes the order varies, and not the outcome.
        compared = slice(None) if is_alone else slice(1, 2)

        def subject(job):
            return Subject(Path(scratch, str(runs)), jobs[job], "off" if runs % 3 else "auto")

        def kill(victim, job, kind, nth):
            damage = {"delete_checkpoint": chance.random() < 0.5, "tear": chance.random() < 0.3}
            killed = victim.kill(kind, nth, **damage)
            kills.update(
                [f"{job}: {kind}", "all", *(name for name in damage if damage[name])] if killed else []
            )
            return killed

        # Every step boundary of one whole run in turn, each in a run of its own.
        while is_alone and kills["all"] < wanted:
            runs += 1
            killed = kill(victim := subject("metric"), "metric", "step", runs)
            assert victim.finish() == expected["metric"], f"step boundary {runs}"
            if not killed:
                break
        boundaries = kills["all"]
        # Then runs that are killed again and again.
        while kills["all"] < wanted:
            runs += 1
            victim = subject(job := list(jobs)[runs % len(jobs)])
            for _ in range(10 if is_alone else 20):
                kind = chance.choice(KINDS)
                nth = (
                    chance.uniform(0, 0.8)
                    if kind == "moment"
                    else chance.randint(1, (12 if kind != "git" else 30) * (1 if is_alone else 3))
                )
                if not kill(victim, job, kind, nth):
                    break
            assert victim.finish()[compared] == expected[job][compared], f"run {runs}"
            print(runs, job, kills["all"], flush=True)
    server.close()
    result = {"runs": runs, "step_boundaries": boundaries, "kills": dict(sorted(kills.items()))}
    print(f"Every run ended as an unbroken one does: {json.dumps(result, indent=2)}")
    save("kills" if is_alone else "kills-lanes", result)


if __name__ == "__main__":
    main()
