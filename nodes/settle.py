"""`accept`, `rollback` and `retry`: record the verdict, exactly once.

An accepted commit moves the branch. Any other stays in the clone, where a later attempt can build on it.
"""

from dataclasses import replace

from hillgraph.engine.deliver.publisher import Publisher
from hillgraph.engine.mutate import candidates, edits
from hillgraph.engine.run.run import Run
from hillgraph.engine.run.state import State
from hillgraph.runtime.journal.records import Decided
from hillgraph.runtime.journal.values import Attempt, Verdict


def settle(state: State, run: Run, publisher: Publisher) -> State:
    attempt, update = run.history.attempt(state["iteration"]), State()
    verdict = attempt.verdict or (Verdict(**given) if (given := state.get("verdict")) else None)
    if verdict and "verdict" in (pending := dict(state.get("hand_edits", {}))):
        verdict = edits.overriding(pending.pop("verdict"), attempt, verdict, run.referee.has_score(attempt))
        update = {"hand_edits": pending, "verdict": (attempt.verdict or verdict).model_dump()}
    if verdict and not (attempt.verdict or run.history.stop):  # or it is a replay
        _record(run, publisher, attempt, verdict)
    publisher.deliver()
    return update | {"best": run.history.best, "decided": len(run.history.attempts)}


def _record(run: Run, publisher: Publisher, attempt: Attempt, verdict: Verdict) -> None:
    n, commit, (result, scatter) = attempt.iteration, None, run.referee.result(attempt, verdict)
    if change := attempt.change:
        # A message may quote the verdict. The parent stays, and so does the tree but for the job's documents.
        commit, judged = change.commit, attempt.model_copy(update=dict(result))
        tree, history = change.tree, replace(run.history, attempts=(*run.history.attempts, judged))
        if judged.status == "accepted" and run.job.reporter.folds_documents:
            tree = [tree, *(each.sha for _, each in publisher.documented(run.tree(tree), history))][-1]
        if tree != change.tree or candidates.message(run, judged) != candidates.message(run, attempt):
            commit = candidates.committed(run, judged, change.model_copy(update={"tree": tree})).commit
    run.record(Decided(iteration=n, result=result, commit=commit, scatter=scatter))
    said = result.verdict.model_dump(include={"status", "note"})
    run.emit({"event": "attempt", "iteration": n, "description": attempt.description, **said})
