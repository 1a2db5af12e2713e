"""Record a verdict, exactly once. Only `accept` moves the branch; the others leave the commit pinned."""

from hillgraph.nodes.decide import comparison_of
from hillgraph.engine.publisher import deliver
from hillgraph.engine.run import Run
from hillgraph.engine.state import State
from hillgraph.runtime.journal.values import Verdict


def accept(run: Run, state: State) -> State:
    _record(run, state)
    deliver(run)
    return {"best": run.history.best}


def retry(run: Run, state: State) -> State:
    """The next attempt starts from this one, with its feedback."""
    _record(run, state)
    return {}


def rollback(run: Run, state: State) -> State:
    _record(run, state)
    return {}


def _record(run: Run, state: State) -> None:
    attempt = run.history.attempt(state["iteration"])
    if attempt.verdict or run.history.stop:  # a replay
        return
    result: dict[str, object] = {"verdict": Verdict(**state["verdict"] or {})}
    comparison, scatter = comparison_of(run, attempt), []
    if comparison.afters:
        result |= {"before": comparison.before, "after": comparison.after}
        if run.job.policy.compares:
            result["gain"] = comparison.gain()
            scatter = comparison.differences if comparison.noisy and not comparison.after.failure else []
    commit = None
    if change := attempt.change:
        # Some messages quote the verdict. Rewording keeps the tree that was measured, and its parent.
        commit, message = change.commit, run.job.message(attempt.model_copy(update=result))
        if message != run.job.message(attempt):
            commit = run.workspace.commit(
                run.tree(commit), change.parent, message, f"refs/attempts/{attempt.iteration}"
            )
    run.journal.append("decided", iteration=attempt.iteration, result=result, commit=commit, scatter=scatter)
    decided = run.history.attempts[-1]
    run.emit(
        {
            "event": "attempt",
            "iteration": decided.iteration,
            "status": decided.status,
            "description": decided.description,
            "note": decided.note,
        }
    )
