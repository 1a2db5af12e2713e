"""Remove a run's workspace, and keep its record. What a killed command left is removed whole."""

import os
import time
from pathlib import Path

import filelock

from hillgraph.engine.lifecycle.open_run import OpenRun
from hillgraph.engine.run.host import Host
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.execution.processes import Processes
from hillgraph.runtime.git.user_repo import Repository
from hillgraph.runtime.journal import runs
from hillgraph.runtime.journal.log import history_of
from hillgraph.runtime.report import diffs
from hillgraph.runtime.text.files import remove

STARTING_SECONDS = 10  # a command that has only just made its folder may not hold a lock there yet
_CHECKOUTS = ("edit", "work", "edit-*", "work-*", "*.scratch", "*.caches")
_STORES = ("clone.git", "export.git", "layers", "pinned", "history", "search")
_WORKSPACE = (*_CHECKOUTS, "checkpoints.sqlite*", "clock", "reserve", *_STORES)


def is_leftover(folder: Path) -> bool:
    """Whether it is no run to resume or report on: a `check`'s, a `compare`'s, or one that never began."""
    if folder.name.startswith(runs.ASIDE):
        return True
    if (folder / "summary.json").exists():
        return history_of(folder).start.mode == "check"
    journal = folder / "journal.jsonl"
    return (folder / "clone.git").exists() and not (journal.exists() and journal.stat().st_size)


def remove_leftover(folder: Path, *, dry_run: bool = False) -> int | None:
    """The bytes removed, or None if its command is still going."""
    if runs.is_live(folder, runs.IN_USE) or runs.is_live(folder):
        return None
    try:
        has_begun = (folder / "journal.jsonl").exists()
        if not has_begun and time.time() - folder.stat().st_mtime < STARTING_SECONDS:
            return None
        size = _size(folder)
    except FileNotFoundError:  # it has just ended
        return None
    if not dry_run:
        if (folder / "clone.git" / "lent").exists():
            OpenRun(folder, Host()).lease.close()  # which gives the user's checkout its files back
        Processes(folder).end_all()
        remove(folder)
    return size


def clean_run(folder: Path, *, unfinished: bool, dry_run: bool) -> int | None:
    """The bytes removed, or None if nothing was left to remove. Raises if the run must stay as it is."""
    try:
        with filelock.FileLock(folder / "lock", timeout=0.2):  # so that no resume starts meanwhile
            return _clean(folder, unfinished, dry_run)
    except filelock.Timeout:
        raise InputError(f"Run {folder.name} is running. Wait, or use `hillgraph stop`.") from None


def _clean(folder: Path, unfinished: bool, dry_run: bool) -> int | None:
    paths = [path for pattern in _WORKSPACE for path in folder.glob(pattern)]
    if not paths:
        return None
    history, begun = history_of(folder), (folder / "cleaned").exists()
    if (folder / "clone.git" / "lent").exists():
        advice = "Resume it, to have that taken out."
        raise InputError(f"Run {folder.name} left a candidate in your checkout. {advice}")
    if not (history.finished or unfinished or begun):
        raise InputError(f"Run {folder.name} is unfinished. Resume it, or pass --unfinished to give it up.")
    size = sum(map(_size, paths))
    if dry_run:
        return size
    if not begun:
        Processes(folder).end_all()  # a killed run's children may still be writing here
        for name in ("edit", "work"):  # first, since on a full disk the diffs need their room
            remove(folder / name)
        repository = Repository(Path(runs.origin(folder)[1]))
        # A kill can fall between an accept and its delivery, and then the clone has the only copy.
        at_risk = not history.finished and (repository.root / ".git").exists()
        if at_risk and not repository.git.maybe("rev-parse", "--verify", f"{history.tip}^{{commit}}"):
            repository.deliver(folder / "clone.git", history.tip, folder.name, history.tips)
        diffs.keep(folder, history)
        (folder / "cleaned").touch()
    for path in paths:
        remove(path)
    return size


def _size(path: Path) -> int:
    walked = () if path.is_symlink() else os.walk(path)
    inside = (f"{top}/{name}" for top, _, names in walked for name in names)
    return path.lstat().st_size + sum(os.lstat(file).st_size for file in inside)
