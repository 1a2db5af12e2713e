"""Bring one commit's change to another commit or tree, away from any checkout."""

from dataclasses import replace
from pathlib import PurePosixPath

from hillgraph.runtime.git.command import GitError
from hillgraph.runtime.git.store import ABSENT, Entry, Store, Tree

_THE_CHANGE_WINS = {"merge.default": "change", "merge.change.driver": "git merge-file --theirs %A %O %B"}


def merged(store: Store, onto: str, parent: str, commit: str) -> tuple[Tree, list[str]]:
    """The merge, and the files that conflict. In those, the change's own lines stand."""
    before, ours, theirs = store.tree(parent), store.tree(onto), store.tree(commit)
    if ours == before:
        return theirs, []
    changes, mine = before.changes(theirs), before.changes(ours)
    clashes = _files_on_folders(changes, mine) | _files_on_folders(mine, changes)
    if not clashes and {entry.path for entry in mine}.isdisjoint(entry.path for entry in changes):
        return ours.with_entries(changes), []
    onto = store.commit(ours.sha, parent, "A merge in the making")  # so that `parent` is the merge's base
    tree, conflicts = _merge_tree(store, onto, commit, {})
    if conflicts:
        tree, whole = _merge_tree(store, onto, commit, _THE_CHANGE_WINS)  # such as a deleted or binary file
        own = {entry.path: entry for entry in theirs.entries()} if whole else {}
        tree = tree.with_entries(own.get(path, tree.deletion(path)) for path in whole)
        tree = tree.with_entries(entry for entry in changes if entry.path in clashes)
    # Git names a file that a folder has displaced `path~commit`.
    return tree, sorted({path.removesuffix(f"~{onto}").removesuffix(f"~{commit}") for path in conflicts})


def _files_on_folders(one: list[Entry], other: list[Entry]) -> set[str]:
    """The files that `one` writes where `other` needs a folder."""
    folders = {str(above) for e in other if e.mode != ABSENT for above in PurePosixPath(e.path).parents}
    return {entry.path for entry in one if entry.mode != ABSENT} & folders


def _merge_tree(store: Store, onto: str, commit: str, settings: dict[str, str]) -> tuple[Tree, list[str]]:
    words = ("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", onto, commit)
    if not (output := replace(store.git, settings=settings)(*words, succeeds=(0, 1))):  # 1: it conflicts
        raise GitError(f"git cannot merge {commit} onto {onto}")
    tree, *conflicts = filter(None, output.split("\0"))
    return Tree(store, tree), conflicts
