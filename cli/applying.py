"""Merge a run's result into the user's branch: all of it, or nothing."""

from contextlib import suppress
from pathlib import Path

from hillgraph.runtime import disk
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.git.store import Git, GitError
from hillgraph.runtime.git.user_repo import PROTECTED, Repository
from hillgraph.runtime.journal import runs
from hillgraph.runtime.report.view_model import RunView

_UNDER_WAY = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")


def merge_result(repo: Path, folder: Path, *, allow_main: bool) -> str:
    """Merge the journal's commit, not whatever the result branch holds by now. Says what was done."""
    if runs.is_live(folder):
        raise InputError(f"Run {folder.name} is still running. Wait, or use `hillgraph stop`.")
    view, repository = RunView.of(folder), Repository(repo)
    git, base, tip, branch = repository.git, view.history.base, view.history.tip, repository.branch
    if not _has(git, base):
        raise InputError(f"Run {folder.name} belongs to {view.summary['repo']}. Apply it from there.")
    if tip == base:
        return f"Run {folder.name} kept no change, so there is nothing to apply."
    if _is_ancestor(git, tip, "HEAD"):
        return f"The result of run {folder.name} is already in {branch or 'HEAD'}."
    _check_ready(repository, allow_main)
    disk.require_room(repo, repository.git_dir)  # git would stop halfway through the files
    if not _has(git, tip):
        with suppress(GitError):
            repository.receive(folder / "clone.git", tip, f"refs/hillgraph/{folder.name}/result")
        if not _has(git, tip):
            advice = "`hillgraph report` has the diffs."
            raise InputError(f"Commit {tip[:10]} went with its branch and its workspace. {advice}")
    if not _is_ancestor(git, base, "HEAD"):
        problem = f"{branch} lacks {base[:10]}, where the run began, so a merge would bring in other work too"
        advice = f"Switch branch, or take the result alone with `git cherry-pick {base[:10]}..{tip[:10]}`"
        raise InputError(f"{problem}. {advice}.")
    moved = repository.head != base
    commit = _merged(repository, tip, f"Merge hillgraph/{folder.name}\n\n{view.headline}\n") if moved else tip
    try:
        git("merge", "--ff-only", "--no-squash", "--no-autostash", "--no-overwrite-ignore", "--quiet", commit)
    except GitError as error:
        raise InputError(f"Nothing was merged. Git says:\n{error}") from None
    lines = [f"Merged {tip[:10]} into {branch}.", view.headline]
    if moved:
        lines.append(f"{branch} has moved since the run began, and the two were not measured together.")
    delivered = view.summary["branch"]
    if delivered and git.maybe("rev-parse", "--verify", f"refs/heads/{delivered}") not in ("", tip):
        lines.append(f"{delivered} is no longer at that commit. What else it holds was not merged.")
    return "\n".join(lines)


def _has(git: Git, commit: str) -> bool:
    return bool(git.maybe("rev-parse", "--verify", f"{commit}^{{commit}}"))


def _is_ancestor(git: Git, commit: str, of: str) -> bool:
    return git.maybe("merge-base", commit, of) == commit


def _check_ready(repository: Repository, allow_main: bool) -> None:
    own = Path(repository.git("rev-parse", "--absolute-git-dir"))
    if any((own / name).exists() for name in _UNDER_WAY):
        raise InputError("A merge, rebase, revert or cherry-pick is under way. Finish or abort it first.")
    if not (branch := repository.branch):
        raise InputError("No branch is checked out. Run `git switch -c NAME` first.")
    if branch in PROTECTED and not allow_main:
        raise InputError(f"This would merge into {branch}. Run `git switch -c NAME`, or pass --allow-main.")
    if dirty := repository.dirty():
        raise InputError(f"There are uncommitted changes in {', '.join(dirty[:5])}. Commit or stash them.")


def _merged(repository: Repository, tip: str, message: str) -> str:
    """The merge commit, made away from the checkout, so that a conflict leaves no trace there."""
    git, head = repository.git, repository.head
    merge = ("merge-tree", "--write-tree", "--name-only", "--no-messages", head, tip)
    status, output, errors = git.execute(*merge, with_exceptions=False, with_extended_output=True)
    tree, *conflicts = output.split("\n")
    if status:
        files = ", ".join(conflicts[:10])
        why = f"it conflicts in {files}" if conflicts else f"git 2.38 is needed ({errors})"
        raise InputError(f"Nothing was merged: {why}. To merge by hand, run `git merge {tip[:10]}`.")
    parents = ("-p", head, "-p", tip)
    return git.using(**repository.identity())("commit-tree", tree, *parents, stdin=message.encode())
