"""The bundled example repositories."""

import shutil
from pathlib import Path

from hillgraph.runtime.git.command import PRIVATE, Git
from hillgraph.runtime.journal import runs


def lay_out(job: str, target: Path | None = None) -> Path:
    """Copy an example into a new git repository, by default beside the runs."""
    target = target or runs.home() / "demos" / f"{job}-{runs.new_id()}"
    shutil.copytree(
        Path(__file__).parent / job, target, ignore=shutil.ignore_patterns("__pycache__", ".*_cache")
    )
    return committed(target, f"The {job} example")


def committed(target: Path, subject: str) -> Path:
    """Make a folder a repository of one commit."""
    git = Git(target, PRIVATE)
    git("init", "--quiet", "--initial-branch=main")
    git("add", "--all")
    author = ("-c", "user.name=hillgraph", "-c", "user.email=hillgraph.localhost")
    git(*author, "commit", "--quiet", "-m", subject)
    return target
