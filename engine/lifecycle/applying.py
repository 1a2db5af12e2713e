"""Merge a run's result, or some of it, into the user's branch. Nothing there changes until it has passed."""

from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from hillgraph.engine.lifecycle import aside, forking
from hillgraph.engine.measure import witnesses
from hillgraph.engine.measure.bench import Bench
from hillgraph.jobs.config import Config, frozen_config
from hillgraph.jobs.loading import job_class
from hillgraph.jobs.protocol import Attempt, History, Job
from hillgraph.runtime import disk
from hillgraph.runtime.errors import Halt, InputError
from hillgraph.runtime.execution.preparing import Plan
from hillgraph.runtime.git.command import Git, GitError
from hillgraph.runtime.git.merging import merged
from hillgraph.runtime.git.store import Store
from hillgraph.runtime.git.user_repo import PROTECTED, Repository
from hillgraph.runtime.journal import runs
from hillgraph.runtime.report.view_model import Report
from hillgraph.runtime.text.formatting import listed

_UNDER_WAY = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")


Compare = Callable[[Repository, Config, str, str], tuple[bool, str]]
"""Whether the second commit is a regression from the first, and the comparison in words."""


class Refused(Exception):
    """The merged files are worse than the user's."""


def merge_result(
    repo: Path,
    folder: Path,
    *,
    allow_main: bool,
    verify: bool = True,
    only: tuple[Collection[int], Compare] | None = None,
) -> str:
    """Merge the journal's commits, not whatever the result branch holds by now. Says what was done."""
    if runs.is_live(folder):
        raise InputError(f"Run {folder.name} is still running. Wait, or use `hillgraph stop`.")
    view, repository = Report.of(folder), Repository(repo)
    repository.require_usable()
    repository.require_origin(folder)
    git = repository.git
    base = view.history.start.root or view.history.base
    tip = view.history.tip
    branch, head = repository.branch, repository.head
    if not repository.has(base):
        raise InputError(f"Run {folder.name} belongs to {view.summary['repo']}. Apply it from there.")
    chosen = _chosen(view.history, only[0] if only else ())
    if tip == view.history.base and not only:  # a fork's own base may be an attempt that was thrown out
        return f"Run {folder.name} kept no change, so there is nothing to apply."
    if _is_ancestor(git, tip, "HEAD") and not any(a.iteration in view.history.left_out for a in chosen):
        return f"The result of run {folder.name} is already in {branch or 'HEAD'}."
    _check_ready(repository, allow_main)
    disk.require_room(repo, repository.git_dir)  # git would stop halfway through the files
    for needed in [attempt.change.commit for attempt in chosen if attempt.change] or [tip]:
        if not repository.has(needed):
            with suppress(GitError):
                repository.receive(folder / "clone.git", f"+{needed}", f"refs/hillgraph/{folder.name}/result")
        if not repository.has(needed):
            advice = "`hillgraph report` has the diffs."
            raise InputError(f"Commit {needed[:10]} went with its branch and its workspace. {advice}")
    config = frozen_config(folder) if verify else None
    if only:
        commit, lines = _part(repository, head, view.history, config, chosen, only[1])
    else:
        commit, lines = _whole(repository, head, view, config)
    repository.require_origin(folder)
    if repository.branch != branch:
        raise InputError(f"Nothing was merged, as {branch} is no longer checked out.")
    if repository.head != head:
        raise InputError(f"Nothing was merged, as {branch} moved during the checks. Apply again.")
    try:
        git("merge", "--ff-only", "--no-squash", "--no-autostash", "--no-overwrite-ignore", "--quiet", commit)
    except GitError as error:
        raise InputError(f"Nothing was merged. Git says:\n{error}") from None
    return "\n".join(lines)


def _whole(repository: Repository, head: str, view: Report, config: Config | None) -> tuple[str, list[str]]:
    git, branch, history = repository.git, repository.branch, view.history
    base, tip = history.start.root or history.base, history.tip
    if not _is_ancestor(git, base, head):
        problem = f"{branch} lacks {base[:10]}, where the run began, so a merge would bring in other work too"
        advice = f"Switch branch, or take the result alone with `git cherry-pick {base[:10]}..{tip[:10]}`"
        raise InputError(f"{problem}. {advice}.")
    moved = not _is_ancestor(git, head, tip)
    message = f"Merge hillgraph/{history.start.run}\n\n{view.headline}\n"
    commit = _merged(repository, head, tip, message) if moved else tip
    lines = [
        f"Merged {tip[:10]} into {branch}.",
        view.headline,
        *([history.conclusion] if history.outcome == "inconclusive" else []),
        *_guarded(repository, config, history, commit),
    ]
    if history.start.fork and not _is_ancestor(git, history.base, "HEAD"):
        lines.append(f"That is since {history.start.fork}, whose changes were merged too.")
        lines += forking.caveats(history)
    if moved:
        how = f"`hillgraph compare {head[:10]} HEAD` does that"
        lines.append(
            f"{branch} has moved since the run began, and the two were not measured together. {how}."
        )
    delivered = view.summary["branch"]
    if delivered and git.maybe("rev-parse", "--verify", f"refs/heads/{delivered}") not in ("", tip):
        lines.append(f"{delivered} is no longer at that commit. What else it holds was not merged.")
    return commit, lines


def _guarded(repository: Repository, config: Config | None, history: History, commit: str) -> list[str]:
    with _checking():
        failure = _guard_failure(repository, config, history, commit) if config else None
    if failure:
        raise Refused(f"On the merged files, {failure}")
    said = "No guard was run." if failure is None else "The guard passes on the merged files."
    return [said, *_witnessed(repository, config, history, commit)]


@contextmanager
def _checking() -> Iterator[None]:
    try:
        yield
    except Halt as halt:
        raise InputError(f"Nothing was merged, as the guard could not be run: {halt.detail}") from None


def _witnessed(repository: Repository, config: Config | None, history: History, commit: str) -> list[str]:
    """A witness that fails on the user's own branch by now is not held against the merge."""
    if not (config and config.job and history.standing_for(None)):
        return []
    with _checking(), aside.at_head(repository, config, commit) as parts:
        run, plan = parts.run, Plan(measures=True, build=parts.run.job.policy.build, is_clean=True)
        trial = witnesses.Trial(parts.checkouts, run.tree(run.base), run.tree(commit), commit, plan, history)
        found = [*map(trial.tried, trial.standing)]
    if held := [each.objection for each in found if each.finding == "holds"]:
        raise Refused(f"On the merged files, {held[0]}")
    void = [
        f"Witness {each.name} shows nothing here, as {each.note}" for each in found if each.finding == "void"
    ]
    return [f"Witnesses that pass there: {len(found) - len(void)} of {len(found)}.", *void]


def _guard_failure(repository: Repository, config: Config, history: History, commit: str) -> str | None:
    """What the run's guard says of a commit on top of HEAD. Empty if it passes, and None if there is none."""
    if not config.job or (job_class(config).guarded_by is Job.guarded_by and not config.guard):
        return None
    with aside.at_head(repository, config, commit) as parts:
        job, plan = parts.run.job, Plan(measures=True, build=parts.run.job.policy.build, is_clean=True)
        if not (guard := job.guarded_by(history)).commands:
            return None
        bench, outputs = Bench(parts.checkouts, parts.run.tree(commit), commit, plan), {}
        for unit in guard.commands:
            outputs[unit.id] = bench.perform(unit)
            if outputs[unit.id].error:
                return outputs[unit.id].error
        return guard.failure(outputs) or ""


def _chosen(history: History, numbers: Collection[int]) -> list[Attempt]:
    kept = [attempt.iteration for attempt in history.attempts if attempt.status == "accepted"]
    if others := sorted({*numbers} - {*kept}):
        choice = f"Choose from {listed([*map(str, kept)], 40)}." if kept else "The run kept none."
        raise InputError(f"Attempt {others[0]} is not one that was accepted. {choice}")
    return [attempt for attempt in history.attempts if attempt.iteration in numbers]


def _part(
    repository: Repository,
    head: str,
    history: History,
    config: Config | None,
    chosen: list[Attempt],
    compare: Compare,
) -> tuple[str, list[str]]:
    branch = repository.branch
    names = f"attempt{'s' if chosen[1:] else ''} {listed([str(a.iteration) for a in chosen], 40)}"
    if (commit := _picked(repository, head, history, chosen)) == head:
        return head, [f"{branch} already holds {names}."]
    if not (config and config.job and chosen[0].gain):  # there is no score to compare
        return commit, [f"Added {names} to {branch}.", *_guarded(repository, config, history, commit)]
    is_regression, words = compare(repository, config, head, commit)
    verdict = f"With {names}{words}"
    if is_regression:
        raise Refused(verdict)
    lines = [f"Added {names} to {branch}.", verdict, *_witnessed(repository, config, history, commit)]
    return _picked(repository, head, history, chosen, verdict), lines


def _picked(
    repository: Repository, head: str, history: History, chosen: list[Attempt], verdict: str = ""
) -> str:
    """One commit each on `head`. Their own figures were for other parents, so the last has `verdict`."""
    commit = head
    with closing(Store(repository.git_dir, repository.identity())) as store:
        for attempt in chosen:
            n, change = attempt.iteration, attempt.change
            assert change
            tree, conflicts = merged(store, commit, change.parent, change.commit)
            if conflicts and {*conflicts}.isdisjoint(change.files):  # only done marks, on adjacent lines
                kept = (entry for entry in tree.changes(store.tree(commit)) if entry.path in conflicts)
                tree = tree.with_entries(kept)
            elif conflicts:
                advice = _likely_cause(repository.git, history, chosen, attempt, conflicts)
                raise InputError(
                    f"Nothing was merged: attempt {n} conflicts in {listed(conflicts)}. {advice}"
                )
            subject = store.git("log", "-1", "--format=%s", change.commit)
            body = [f"Attempt {n} of run {history.start.run}.", verdict if attempt is chosen[-1] else ""]
            if tree != store.tree(commit):
                commit = store.commit(tree.sha, commit, "\n\n".join([subject, *filter(None, body)]))
    return commit


def _likely_cause(
    git: Git, history: History, chosen: list[Attempt], attempt: Attempt, conflicts: list[str]
) -> str:
    earlier = [a for a in history.attempts[: history.attempts.index(attempt)] if a.status == "accepted"]
    same = (a for a in earlier if a not in chosen and a.change and {*conflicts} & {*a.change.files})
    if others := listed([str(a.iteration) for a in same]):
        return f"It may need attempt {others} too."
    if history.start.fork and not _is_ancestor(git, history.base, "HEAD"):
        return f"It may need the changes up to {history.start.fork}, from which the run was forked."
    return "Your branch has changed those lines."


def _is_ancestor(git: Git, commit: str, of: str) -> bool:
    return git.maybe("merge-base", commit, of) == commit


def _check_ready(repository: Repository, allow_main: bool) -> None:
    own = Path(repository.git("rev-parse", "--absolute-git-dir"))
    if any((own / name).exists() or (name.isupper() and repository.has(name)) for name in _UNDER_WAY):
        raise InputError("A merge, rebase, revert or cherry-pick is under way. Finish or abort it first.")
    if not (branch := repository.branch):
        raise InputError("No branch is checked out. Run `git switch -c NAME` first.")
    if branch in PROTECTED and not allow_main:
        raise InputError(f"This would merge into {branch}. Run `git switch -c NAME`, or pass --allow-main.")
    if dirty := repository.dirty():
        raise InputError(f"There are uncommitted changes in {', '.join(dirty[:5])}. Commit or stash them.")


def _merged(repository: Repository, head: str, tip: str, message: str) -> str:
    """The merge commit, made away from the checkout, so that a conflict leaves no trace there."""
    git = repository.git
    merge = ("merge-tree", "--write-tree", "--name-only", "--no-messages", head, tip)
    with git.execute(*merge) as merging:
        output, errors = (data.decode(errors="replace").strip() for data in merging.communicate())
    tree, *conflicts = output.split("\n")
    if merging.returncode:
        why = f"it conflicts in {', '.join(conflicts[:10])}" if conflicts else errors
        raise InputError(f"Nothing was merged: {why}. To merge by hand, run `git merge {tip[:10]}`.")
    parents = ("-p", head, "-p", tip)
    return git.using(**repository.identity())("commit-tree", tree, *parents, stdin=message.encode())
