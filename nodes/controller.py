"""Repair what follows from the journal, then choose: another attempt, a question, or the end."""

from hillgraph.engine import forecast
from hillgraph.engine.lease import Lease
from hillgraph.engine.preconditions import refuse
from hillgraph.engine.publisher import Publisher
from hillgraph.engine.referee import Referee
from hillgraph.engine.run import Run
from hillgraph.engine.state import State
from hillgraph.runtime.errors import Halt
from hillgraph.runtime.journal.budget import Meter
from hillgraph.runtime.journal.records import Asked, Stopped, Targeted
from hillgraph.runtime.journal.values import Check, Question, Stop, Target, Usage
from hillgraph.runtime.text.formatting import count


def controller(
    state: State, run: Run, referee: Referee, meter: Meter, publisher: Publisher, lease: Lease
) -> State:
    history, halt = run.history, state.get("halt")
    if history.finished:
        return {"route": "stop", "halt": None}
    # A spent budget ends the search, and the reserve pays for the final check.
    if halt and halt["reason"] != "budget":
        return {"route": "stop"}
    if halt and not history.baseline:
        detail = f"{halt['detail']} before the baseline is measured. Raise it."
        raise refuse(lease, [Check(name="budget", passed=False, detail=detail)])
    if not history.baseline:
        return {"route": "baseline"}
    if history.start.mode == "check":
        return {"route": "stop"}
    publisher.commit_documents()
    if meter.is_capped:
        meter.reserve(*forecast.final_cost(run, referee))
    if halt and not history.stop:
        run.record(Stopped(stop=Stop(reason="budget", detail=halt["detail"])))
        halt = None
    elif not (history.stop or history.open or history.question):
        match _next(run, meter):
            case Stop() as stop:
                run.record(Stopped(stop=stop))
            case Question() as question:
                run.record(Asked(question=question))
            case Target() if (until := state.get("until")) and len(history.attempts) >= until:
                return {
                    "route": "stop",
                    "halt": {"reason": "steps", "detail": "the steps asked for are done"},
                }
            case Target() as target:
                run.record(Targeted(iteration=len(history.attempts) + 1, target=target))
    if run.history.stop:
        publisher.commit_documents()
    publisher.publish()
    history = run.history
    if history.stop:
        meter.reserve(0, Usage())
        return {"route": "block" if history.stop.blocked else "confirm", "best": history.best, "halt": halt}
    if history.question:
        return {"route": "amend", "question": history.question.model_dump()}
    assert history.open
    aim = history.open.target.model_dump(include={"id", "title", "hypothesis", "builds_on"})
    fresh: State = {"evidence": [], "change": None, "verdict": None, "best": history.best}
    return fresh | {"route": "attempt", "iteration": history.open.iteration, "target": aim}


def _next(run: Run, meter: Meter) -> Target | Question | Stop:
    history = run.history
    choice = run.job.next(run.tree(history.tip), history)
    if not isinstance(choice, Target):
        return choice
    if history.attempts and history.start.mode == "dry_run":
        return Stop(reason="dry_run", detail=f"nothing was proposed: {history.attempts[-1].note}")
    last = history.attempts[-1].change if history.attempts else None
    if last and last.gave_up:
        return Stop(reason="give_up", detail=last.gave_up)
    if len(history.attempts) >= run.max_iterations:
        return Stop(
            reason="max_iterations", detail=f"the cap of {count(run.max_iterations, 'attempt')} is reached"
        )
    patience = run.config.plateau_patience or run.job.policy.patience
    if patience and history.since_gain >= patience:
        return Stop(reason="plateau", detail=f"{count(patience, 'attempt')} in a row gained nothing")
    try:  # an attempt that cannot be measured is not worth proposing
        meter.afford(history.costs["baseline"][1] + Usage(calls=1))
    except Halt as halt:
        return Stop(reason="budget", detail=halt.detail)
    return choice
