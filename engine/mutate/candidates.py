"""Where a candidate starts, and how it becomes a commit on the tip."""

from hillgraph.engine.run.run import Run
from hillgraph.jobs.protocol import Attempt, Change, History, InputError, Tree
from hillgraph.jobs.referees.weighing import Version
from hillgraph.runtime.git.merging import merged
from hillgraph.runtime.journal.records import Merged
from hillgraph.runtime.text.formatting import gain_in_words


def carried(history: History, attempt: Attempt) -> list[Attempt]:
    """The parents whose changes the result branch lacks."""
    parents = (history.attempt(iteration) for iteration in attempt.parents if iteration)
    return [one for one in parents if one.change and (attempt.move == "retry" or one.status != "accepted")]


def starting_tree(run: Run, attempt: Attempt) -> tuple[Tree, list[str]]:
    """The tip with the parents' changes, and the files in which their lines have replaced the tip's."""
    tree = tip = run.tree(attempt.base)
    conflicts = []
    for parent in carried(run.history, attempt):
        assert parent.change
        tree, more = merged(run.workspace.clone, tree.sha, parent.change.parent, parent.change.commit)
        conflicts += more
    # A test that another attempt added first is frozen by now, and stays as it is.
    rules = run.job.rules(attempt.target)
    frozen = {path for path in conflicts if tip.exists(path) and rules.is_sealed(path)}
    restored = [entry for entry in tree.changes(tip) if entry.path in frozen] if frozen else []
    return tree.with_entries(restored), conflicts


def message(run: Run, attempt: Attempt) -> str:
    """The job's own. A path through attempts that were not kept lands as one commit, which names them."""
    path, latest = dict[int, str](), [attempt]
    while latest:
        parents = (parent for one in latest if one.move != "retry" for parent in carried(run.history, one))
        latest = [parent for parent in parents if parent.iteration not in path]
        path |= {parent.iteration: parent.description for parent in latest}
    built_on = ["Built on:" + "".join(f"\n- attempt {n}: {path[n]}" for n in sorted(path))] if path else []
    return "\n\n".join([run.job.reporter.message(attempt), *_measured(run, attempt), *built_on])


def _measured(run: Run, attempt: Attempt) -> list[str]:
    if not (attempt.gain and attempt.status == "accepted"):
        return []
    history = run.history
    unit = f"{history.start.unit} {history.incumbent.name}".strip()
    return [f"Measured against its parent, the {unit} went\n{gain_in_words(attempt.gain.model_dump())}."]


def committed(run: Run, attempt: Attempt, change: Change) -> Change:
    """The commit gets a ref, so that a later attempt can build on it whatever its verdict."""
    text = message(run, attempt.model_copy(update={"change": change}))
    ref = f"refs/attempts/{attempt.iteration}"
    commit = run.workspace.commit(run.tree(change.tree), change.parent, text, ref)
    return change.model_copy(update={"commit": commit})


def moved(run: Run, onto: str, iteration: int) -> Version | None:
    """An accepted change as a commit on another parent, unless it conflicts or the job refuses it there."""
    if (onto, iteration) not in run.moves:
        run.moves[onto, iteration] = _moved(run, onto, iteration)
    return run.moves[onto, iteration]


def _moved(run: Run, onto: str, iteration: int) -> Version | None:
    attempt, clone = run.history.attempt(iteration), run.workspace.clone
    change = attempt.change
    assert change
    tree, conflicts = merged(clone, onto, change.parent, change.commit)
    try:
        if conflicts or run.job.validate(run.tree(onto), tree, attempt, run.history.at(change.parent)):
            return None
    except InputError:
        return None
    text = clone.git("log", "-1", "--format=%B", change.commit).strip()
    text += f"\n\nIt was measured as {change.commit[:10]}, before earlier commits were left out."
    return Version(clone.commit(tree.sha, onto, text), tree.sha)


def move_to_tip(run: Run, attempt: Attempt, *, force: bool = False) -> list[str]:
    """Merge a candidate onto the tip; or name the files that conflict. With `force`, its own lines win."""
    change, tip = attempt.change, run.history.tip
    if not change or change.parent == tip:
        return []
    tree, conflicts = merged(run.workspace.clone, tip, change.parent, change.commit)
    if conflicts and not force:
        return conflicts
    files = [entry.path for entry in run.tree(tip).changes(tree)]
    on_tip = change.model_copy(update={"parent": tip, "tree": tree.sha, "files": files})
    run.record(Merged(iteration=attempt.iteration, change=committed(run, attempt, on_tip)))
    return []
