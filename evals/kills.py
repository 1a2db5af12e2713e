"""Kill runs with SIGKILL, resume them, and check that nothing was lost, repeated or left running.

python -m evals.kills [--kills 200]
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from evals.results import save
from tests.kit import HILLGRAPH, git, make_repo, write
from tests.stand_in import ModelServer

KINDS = ("step", "record", "git", "moment")
_STEP = "n=$(cat src/n.txt); echo $(( n + 1 )) > src/n.txt; sleep 0.05"

# Runs the real CLI, and kills it from within at the Nth step boundary, journal record or git command.
_TRIGGER = """
import itertools, os, subprocess, sys, threading
from hillgraph.cli.main import main
from hillgraph.engine.lease import Lease
from hillgraph.runtime.journal.log import Journal

kind, nth, count = sys.argv.pop(1), float(sys.argv.pop(1)), itertools.count(1)
die = lambda: os.kill(os.getpid(), 9)

def hook(owner, name, counts=lambda *args: True):
    real = getattr(owner, name)
    def wrapped(self, *args, **kwargs):
        result = real(self, *args, **kwargs)
        if counts(*args) and next(count) == nth:
            die()
        return result
    setattr(owner, name, wrapped)

if kind == "step":
    hook(Lease, "leave")
elif kind == "record":
    hook(Journal, "append")
elif kind == "git":
    hook(subprocess.Popen, "__init__", lambda argv=(), *rest: "git" in argv)
else:
    import hillgraph.cli.session
    timer = threading.Timer(nth, die)
    timer.daemon = True
    timer.start()
main()
"""


def metric_files(iterations):
    """Attempts that are accepted, with a daemon left by each, until the guard refuses the rest."""
    config = {
        "goal": "raise it",
        "scope": ["src/**"],
        "metric": "cat src/n.txt",
        "guard": f"test $(cat src/n.txt) -lt {10 + iterations}",
        "agent": f"setsid sleep 600 >/dev/null 2>&1 & {_STEP}",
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


class Subject:
    """One repository and one run in it."""

    def __init__(self, root, files, sandbox):
        self.repo, self.home = make_repo(root / "repo", files), root / "home"
        self.env = os.environ | {"HILLGRAPH_HOME": str(self.home), "HILLGRAPH_SANDBOX": sandbox}
        self.recorded = b""

    @property
    def folder(self):
        return next((path.parent for path in self.home.glob("runs/*/*/summary.json")), None)

    def _start(self, program):
        command = [*program, "resume" if self.folder else "run", "--json"]
        with tempfile.TemporaryFile("w+") as output:  # not a pipe, which an orphan could hold open
            options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": subprocess.DEVNULL}
            status = subprocess.run(command, cwd=self.repo, env=self.env, timeout=600, **options).returncode
            output.seek(0)
            return status, output.read()

    def kill(self, kind, nth, *, delete_checkpoint=False, tear=False):
        """False if the run finished first."""
        status, _ = self._start([sys.executable, "-c", _TRIGGER, kind, str(nth)])
        assert status in (0, -signal.SIGKILL), f"exit {status} at {kind} {nth}"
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
        status, output = self._start(HILLGRAPH)
        assert status == 0, f"exit {status}"
        summary, journal = json.loads(output), (self.folder / "journal.jsonl").read_bytes()
        assert journal.startswith(self.recorded), "a record was lost"
        keys = ("kind", "iteration", "draw", "unit")
        records = [r for r in map(json.loads, journal.splitlines()) if r["kind"] != "spent"]
        counts = Counter(tuple(record.get(key) for key in keys) for record in records)
        assert max(counts.values()) == 1, f"made twice: {counts.most_common(1)}"
        marks = (
            (p.info["environ"] or {}).get("HILLGRAPH_PROCESS", "") for p in psutil.process_iter(["environ"])
        )
        assert not [mark for mark in marks if mark.startswith(str(self.folder))], "a child survived"
        assert git(self.repo, "status", "--porcelain") == ""
        assert (
            git(self.repo, "branch", "--list", "--format=%(objectname)", "hillgraph/*")
            == summary["best_commit"]
        )
        trees = git(self.repo, "log", "--format=%T %s", summary["branch"])
        samples = sorted(key[2:] for key in counts if key[0] == "sample")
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
    wanted, chance, kills, runs = parser.parse_args(arguments).kills, random.Random(0), Counter(), 0
    server = worker_server()
    with tempfile.TemporaryDirectory() as scratch:
        jobs = {"metric": metric_files(3), "prompt": prompt_files(server)}
        expected = {job: Subject(Path(scratch, job), files, "auto").finish() for job, files in jobs.items()}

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
        while kills["all"] < wanted:
            runs += 1
            killed = kill(victim := subject("metric"), "metric", "step", runs)
            assert victim.finish() == expected["metric"], f"step boundary {runs}"
            if not killed:
                break
        boundaries = kills["all"]
        # Then runs that are killed again and again.
        while kills["all"] < wanted:
            runs += 1
            victim = subject(job := "metric" if runs % 2 else "prompt")
            for _ in range(10):
                kind = chance.choice(KINDS)
                nth = (
                    chance.uniform(0, 0.8)
                    if kind == "moment"
                    else chance.randint(1, 12 if kind != "git" else 30)
                )
                if not kill(victim, job, kind, nth):
                    break
            assert victim.finish() == expected[job], f"run {runs}"
    server.close()
    result = {"runs": runs, "step_boundaries": boundaries, "kills": dict(sorted(kills.items()))}
    print(f"Every run ended as an unbroken one does: {json.dumps(result, indent=2)}")
    save("kills", result)


if __name__ == "__main__":
    main()
