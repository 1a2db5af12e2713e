"""Weeding and the final check, which gives the run its outcome."""

from functools import partial

from hillgraph.engine.deliver import concluding
from hillgraph.engine.measure.executor import Executor
from hillgraph.engine.mutate import candidates
from hillgraph.engine.run.run import Run
from hillgraph.engine.run.state import State
from hillgraph.runtime.journal.history import History
from hillgraph.runtime.journal.records import Finished
from hillgraph.runtime.text.formatting import listed


def confirm(state: State, run: Run, executor: Executor) -> State:
    if run.history.stop and not run.history.finished:
        spent_out = (state.get("halt") or {}).get("detail", "")
        found = concluding.next_step(run, partial(candidates.moved, run), spent_out)
        if isinstance(found, dict):
            return executor.start(found)
        if isinstance(found, Finished) and run.history.is_challenged:
            is_tried = 0 in run.history.challenges and run.history.challenges[0].tree
            if run.history.start.rival and found.fresh and not (is_tried or spent_out):
                return {"route": "compared", "halt": None}
            found = _challenged(found, run.history, spent_out)
        run.record(found)
    return {"route": "finish" if run.history.finished else "reopen", "halt": None}


def _challenged(end: Finished, history: History, spent_out: str) -> Finished:
    """A result is not confirmed while a witness holds against it, or a part of it went unchallenged."""
    if history.start.rival and history.standing:
        why = "But it behaves differently, as a witness shows."
    elif (missed := history.unchallenged) and end.outcome in ("confirmed", "complete"):
        what, cause = f"attempt {listed([*map(str, missed)])}", missed[min(missed)].splitlines()[0]
        what, cause = ("it", spent_out or cause) if history.start.rival else (what, cause)
        why = f"But {what} could not be challenged: {cause}"
    else:
        return end
    outcome = end.outcome if end.outcome == "no_gain" else "inconclusive"
    return end.model_copy(update={"outcome": outcome, "conclusion": f"{end.conclusion} {why}"})
