"""Have a measurement's outputs scored, and go back to whoever asked for it."""

from hillgraph.engine.executor import Executor
from hillgraph.engine.referee import Referee
from hillgraph.engine.run import Run
from hillgraph.engine.state import State

# The other purposes are a node's name.
_ASKED_BY = {"probe": "baseline", "candidate": "decide", "incumbent": "decide"}


def evaluator(state: State, run: Run, referee: Referee, executor: Executor) -> State:
    request = state["measurement"]
    assert request
    if request["id"] not in run.history.cards and (
        more := executor.finish(request, needs_value=referee.needs_value)
    ):
        return more
    return {"route": _ASKED_BY.get(request["purpose"], request["purpose"])}
