"""A run's private clone, and the history-free export that the mutator edits."""

import threading
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

import filelock

from hillgraph.runtime.errors import InputError
from hillgraph.runtime.git.command import GitError
from hillgraph.runtime.git.store import Store, Tree
from hillgraph.runtime.git.submodules_and_filters import WorkingTree
from hillgraph.runtime.git.user_repo import TRUSTED_SOURCE, Repository
from hillgraph.runtime.journal import runs
from hillgraph.runtime.text.files import remove

# What tools leave behind while they work is no part of a change, even where the project forgot to ignore it.
_LITTER = (
    "__pycache__/ *.pyc .pytest_cache/ .ruff_cache/ .mypy_cache/ .coverage .aider* .DS_Store "
    "perf.data* callgrind.out* cachegrind.out* massif.out* gmon.out *.prof *.pprof *.pstats *.cpuprofile"
)


def create(
    run_dir: Path, repository: Repository, base: str, *others: str, earlier: Path | None = None
) -> None:
    """`earlier` is the folder of the run that this one is forked from."""
    clone, export = Store(run_dir / "clone.git", {}), Store(run_dir / "export.git", {})
    with filelock.FileLock(run_dir / "lock"):  # or `clean` would take a long clone for a killed one
        remove(clone.directory)
        remove(export.directory)
        if earlier:
            repository.require_origin(earlier)
        repository.note_origin(run_dir)
        theirs = repository.git.using(GIT_DEFAULT_REF_FORMAT="files")  # checkouts copy tags from a file
        cloning = ("-c", f"safe.directory={repository.git_dir}", "clone", TRUSTED_SOURCE, "--quiet", "--bare")
        theirs(*cloning, "--template=", str(repository.root), str(clone.directory))
        fetch = ("-c", "protocol.version=2", "fetch", TRUSTED_SOURCE, "--quiet", "--update-shallow")
        if earlier and (earlier / "clone.git").is_dir():
            clone.git(*fetch, str(earlier / "clone.git"), "refs/attempts/*:refs/earlier/*", base)
        for commit in (base, *others):  # from a shallow repository, a clone takes only the branches
            try:
                clone.git.maybe("cat-file", "-t", commit) or clone.git(*fetch, str(repository.root), commit)
            except GitError:
                gone = f"Commit {commit[:10]} went when its run was cleaned. Choose another."
                raise InputError(gone) from None
        for store in (clone, export):
            store.initialise(base, b"\n".join([repository.exclusions(), *_LITTER.encode().split()]))
        # The clone borrows the export's objects, never the reverse: the export has no history or hidden file.
        with (clone.directory / "objects/info/alternates").open("a") as alternates:
            alternates.write("../../export.git/objects\n")


class Workspace:
    def __init__(self, run_dir: Path, env: Mapping[str, str], links: Sequence[str] = ()) -> None:
        self.clone = Store(run_dir / "clone.git", env)
        self.export = Store(run_dir / "export.git", env)
        base, repo = runs.origin(run_dir)
        self.clone.forms = self.working = WorkingTree(Repository(Path(repo), env), self.clone, base, links)
        self._exported: list[str] = []  # the tree that was packed last
        self._exporting = threading.Lock()
        self.tree = lru_cache(maxsize=8)(self.clone.tree)
        for store in (self.clone, self.export):
            for lock in (*store.directory.glob("*.lock"), *store.directory.glob("refs/**/*.lock")):
                lock.unlink()  # left by a kill: the run's own lock says that nobody else is here

    def visible(self, tree: Tree, hidden: Sequence[str]) -> Tree:
        """`tree` as it is checked out, less its hidden paths, in the export."""
        tree = tree.checked_out
        with self._exporting:
            sha = tree.with_entries(map(tree.deletion, tree.match(hidden))).sha
            if not self.export.info(sha):
                self.clone.git.pack(self.export.directory / "objects/pack", [sha], self._exported)
            self._exported = [sha]
        return Tree(self.export, sha)

    def edited(self, start: Tree, shown: Tree, snapshot: Tree, ignored: Collection[str]) -> Tree:
        """`start`, with what was changed between `shown` and `snapshot`."""
        changes = self.clone.changes(shown.sha, snapshot.sha)
        kept = [entry for entry in changes if entry.path not in ignored]
        whole = shown.sha == start.sha and len(kept) == len(changes)
        return self.working.stored(start, kept, snapshot if whole else None)

    def commit(self, tree: Tree, parent: str, message: str, ref: str) -> str:
        commit = self.clone.commit(tree.sha, parent, message)
        self.clone.git("update-ref", ref, commit)
        return commit

    def subjects(self, commit: str, count: int) -> list[str]:
        return self.clone.git("log", f"-{count}", "--format=%h %<(100,trunc)%s", commit).splitlines()

    def close(self) -> None:
        self.clone.close()
        self.export.close()
        self.working.close()
