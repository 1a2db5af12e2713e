"""The final check, which gives the run its outcome."""

from hillgraph.engine.executor import Executor
from hillgraph.engine.referee import Referee
from hillgraph.engine.run import Run
from hillgraph.engine.state import State


def confirm(state: State, run: Run, referee: Referee, executor: Executor) -> State:
    if run.history.stop and not run.history.finished:
        found = referee.conclude(spent_out=(state.get("halt") or {}).get("detail", ""))
        if isinstance(found, dict):
            return executor.start(found)
        run.record(found)
    return {"route": "finish" if run.history.finished else "reopen", "halt": None}
