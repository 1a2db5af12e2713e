"""A repository and its run as an archive that can be laid out anywhere, and what a run's end consists of."""

import hashlib
import os
import sqlite3
import subprocess
import tarfile
from contextlib import closing

import ormsgpack
import yaml

ROOT, RUNS = "@ROOT@", "@RUNS@"
PLAIN_GIT = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def git(repo, *args):
    return subprocess.check_output(["git", *args], cwd=repo, text=True).strip()


def make_repo(repo, files):
    """With no sample hooks, and an identity that keeps the machine's name out of the reflog."""
    for name, content in files.items():
        (repo / name).parent.mkdir(parents=True, exist_ok=True)
        (repo / name).write_text(content if isinstance(content, str) else yaml.safe_dump(content))
    git(repo, "init", "-qb", "work", "--template=")
    git(repo, "config", "user.name", "test")
    git(repo, "config", "user.email", "test@localhost")
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", "start")
    return repo


def environment(root):
    """The sandbox is off because a noisy metric counts its draws outside the checkout."""
    return {"HILLGRAPH_HOME": str(root / "home"), "HILLGRAPH_SANDBOX": "off", "DRAWS": str(root / "draws")}


def _runs_name(root):
    """Written out, not imported: a later release must look for runs where an earlier one put them."""
    return f"repo-{hashlib.sha256(os.fsencode(root / 'repo')).hexdigest()[:8]}"


def _replaced(value, names):
    if isinstance(value, str):
        for old, new in names.items():
            value = value.replace(old, new)
        return value
    if isinstance(value, dict):
        return {key: _replaced(item, names) for key, item in value.items()}
    return [_replaced(item, names) for item in value] if isinstance(value, list) else value


def _repacked(blob, names):
    """MessagePack stores each string's length, so a plain replacement would damage it."""
    value = ormsgpack.unpackb(blob, ext_hook=lambda code, data: ormsgpack.Ext(code, _repacked(data, names)))
    return ormsgpack.packb(_replaced(value, names))


def _rewrite(root, names):
    for path in root.glob("home/runs/*/*/checkpoints.sqlite"):
        with closing(sqlite3.connect(path, isolation_level=None)) as database:
            database.create_function("repacked", 1, lambda blob: _repacked(blob, names))
            database.executescript(
                "update checkpoints set checkpoint = repacked(checkpoint) where type = 'msgpack';"
                "update writes set value = repacked(value) where type = 'msgpack'; vacuum;"
            )
    for path in root.rglob("*"):
        if path.is_file() and any(old.encode() in path.read_bytes() for old in names):
            path.write_bytes(_replaced(path.read_bytes().decode(), names).encode())
    [runs] = root.glob("home/runs/*")
    return runs.rename(runs.with_name(names[runs.name]))


def _anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def pack(root, archive):
    """This leaves the placeholders in `root` too."""
    for process in root.glob("home/runs/*/*/processes/*"):
        process.unlink()
    _rewrite(root, {str(root): ROOT, _runs_name(root): RUNS})
    with tarfile.open(archive, "w:xz") as tar:
        tar.add(root, ".", filter=_anonymous)


def thaw(archive, root):
    """Lay out `root/repo` and `root/home`, and return the run's folder."""
    with tarfile.open(archive) as tar:
        tar.extractall(root, filter="tar")
    [folder] = _rewrite(root, {ROOT: str(root), RUNS: _runs_name(root)}).iterdir()
    return folder


def keys(value, prefix=""):
    """Dotted paths to all that is in a JSON value. A list stands for its items."""
    if isinstance(value, list):
        return sorted({path for item in value for path in keys(item, prefix)})
    items = value.items() if isinstance(value, dict) else ()
    return sorted(path for key, item in items for path in (prefix + key, *keys(item, f"{prefix}{key}.")))


def end(repo, summary):
    base, branch = summary["base_commit"], summary["branch"]
    changed = git(repo, "diff", "--name-only", base, branch).splitlines()
    return {
        "statuses": [attempt["status"] for attempt in summary["attempts"]],
        **{key: summary[key] for key in ("outcome", "termination_reason", "branch", "baseline", "final")},
        "holdout": summary["holdout"] and [summary["holdout"][side] for side in ("before", "after")],
        "subjects": git(repo, "log", "--reverse", "--format=%s", f"{base}..{branch}").splitlines(),
        "files": {path: git(repo, "show", f"{branch}:{path}") for path in changed},  # says how a tree differs
        "tree": git(repo, "rev-parse", f"{branch}^{{tree}}"),
    }
