"""Record a verdict, exactly once. Only `accept` moves the branch; the others leave the commit pinned."""

from hillgraph.engine import candidates
from hillgraph.engine.publisher import Publisher
from hillgraph.engine.referee import Referee
from hillgraph.engine.run import Run
from hillgraph.engine.state import State
from hillgraph.runtime.git.workspace import Workspace
from hillgraph.runtime.journal.records import Decided
from hillgraph.runtime.journal.values import Verdict


def accept(state: State, run: Run, referee: Referee, workspace: Workspace, publisher: Publisher) -> State:
    _record(state, run, referee, workspace)
    publisher.deliver()
    return {"best": run.history.best}


def retry(state: State, run: Run, referee: Referee, workspace: Workspace) -> State:
    """The next attempt starts from this one, with its feedback."""
    return _record(state, run, referee, workspace)


def rollback(state: State, run: Run, referee: Referee, workspace: Workspace) -> State:
    return _record(state, run, referee, workspace)


def _record(state: State, run: Run, referee: Referee, workspace: Workspace) -> State:
    attempt, commit = run.history.attempt(n := state["iteration"]), None
    if attempt.verdict or run.history.stop:  # a replay
        return {}
    result, scatter = referee.result(attempt, Verdict(**state["verdict"] or {}))
    if change := attempt.change:
        # A message may quote the verdict. Rewording keeps the tree that was measured, and its parent.
        commit, judged = change.commit, attempt.model_copy(update=dict(result))
        if candidates.message(run, judged) != candidates.message(run, attempt):
            commit = candidates.committed(run, workspace, judged, change).commit
    run.record(Decided(iteration=n, result=result, commit=commit, scatter=scatter))
    said = result.verdict.model_dump(include={"status", "note"})
    run.emit({"event": "attempt", "iteration": n, "description": attempt.description, **said})
    return {}
