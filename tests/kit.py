"""Real repositories, and the real CLI."""

import json
import subprocess
import sys
import time
from pathlib import Path

import yaml

HILLGRAPH = [sys.executable, "-m", "hillgraph.cli"]


def git(repo, *args):
    return subprocess.run(["git", *args], cwd=repo, check=True, capture_output=True, text=True).stdout.strip()


def write(root, files):
    """A dict is written as YAML."""
    for name, content in files.items():
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        content = yaml.safe_dump(content) if isinstance(content, dict) else content
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def make_repo(root, files, branch="work"):
    root.mkdir(parents=True)
    git(root, "init", "-q", "-b", branch)
    write(root, files)
    git(root, "add", "-A")
    git(root, "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-qm", "start")
    return root


def cli(repo, *args, **options):
    options = {"stdin": subprocess.DEVNULL, "timeout": 600, **options}
    done = subprocess.run([*HILLGRAPH, *map(str, args)], cwd=repo, capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def journal(summary, kind=None):
    records = map(json.loads, Path(summary["run_dir"], "journal.jsonl").read_text().splitlines())
    return [record for record in records if kind in (None, record["kind"])]


def statuses(summary):
    return [attempt["status"] for attempt in summary["attempts"]]


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result
