"""Bring one commit's change to a later commit, away from any checkout."""

import os

from hillgraph.runtime.errors import InputError
from hillgraph.runtime.git.store import ABSENT, Entry, Store, Tree

_THE_CHANGE_WINS = (
    "-c",
    "merge.default=change",
    "-c",
    "merge.change.driver=git merge-file --theirs %A %O %B",
)


def merged(store: Store, onto: str, parent: str, commit: str) -> tuple[Tree, list[str]]:
    """The merge, and the files that conflict. In those, the change's own lines stand.

    `onto` and `commit` both descend from `parent`.
    """
    before, ours, theirs = store.tree(parent), store.tree(onto), store.tree(commit)
    if ours == before:
        return theirs, []
    changes = before.changes(theirs)
    if {entry.path for entry in before.changes(ours)}.isdisjoint(entry.path for entry in changes):
        return ours.with_entries(changes), []
    tree, conflicts = _merge_tree(store, onto, commit)
    if conflicts:
        tree, whole = _merge_tree(store, onto, commit, *_THE_CHANGE_WINS)  # such as a deleted or binary file
        own = {entry.path: entry for entry in theirs.entries()} if whole else {}
        tree = tree.with_entries(own.get(path, Entry(path, ABSENT, "0" * len(tree.sha))) for path in whole)
    return tree, conflicts


def _merge_tree(store: Store, onto: str, commit: str, *settings: str) -> tuple[Tree, list[str]]:
    words = (*settings, "merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", onto, commit)
    options = {"with_exceptions": False, "with_extended_output": True, "stdout_as_string": False}
    status, output, errors = store.git.execute(*words, **options)
    if status > 1 or not output:
        raise InputError(
            f"Two changes cannot be merged, which takes git 2.38. Upgrade it, and resume.\n{errors}"
        )
    tree, *conflicts = filter(None, os.fsdecode(output).split("\0"))
    return Tree(store, tree), conflicts
