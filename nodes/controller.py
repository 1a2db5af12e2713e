"""Repair what follows from the journal, then choose: another attempt, a question, or the end."""

from hillgraph.engine import forecast
from hillgraph.engine.publisher import keep_books, publish
from hillgraph.engine.preconditions import refuse
from hillgraph.engine.run import Run
from hillgraph.engine.state import State
from hillgraph.runtime.errors import Halt
from hillgraph.runtime.journal.values import Check, Question, Stop, Target, Usage
from hillgraph.runtime.text.formatting import count


def controller(run: Run, state: State) -> State:
    history, halt = run.history, state.get("halt")
    if history.finished:
        return {"route": "stop", "halt": None}
    # A spent budget ends the search, and the reserve pays for the final comparison.
    if halt and halt["reason"] != "budget":
        return {"route": "stop"}
    if halt and not history.baseline:
        detail = f"{halt['detail']} before the baseline is measured. Raise it."
        raise refuse(run, [Check(name="budget", passed=False, detail=detail)])
    if not history.baseline:
        return {"route": "baseline"}
    if history.started["mode"] == "check":
        return {"route": "stop"}
    keep_books(run)
    if halt and not history.stop:
        run.journal.append("stopped", stop=Stop(reason="budget", detail=halt["detail"]))
        halt = None
    elif not (history.stop or history.open or history.question):
        advanced = _advance(run, state.get("until"))
        if not advanced:
            return {"route": "stop", "halt": {"reason": "steps", "detail": "the steps asked for are done"}}
    if history.stop:
        keep_books(run)
        publish(run)
        run.meter.kept_seconds, run.meter.kept = 0, Usage()
        return {"route": "block" if history.stop.blocked else "confirm", "best": history.best, "halt": halt}
    if history.question:
        publish(run)
        return {"route": "amend", "question": history.question.model_dump()}
    assert history.open
    publish(run)
    _keep_back(run)
    aim = history.open.target.model_dump(include={"id", "title", "hypothesis", "builds_on"})
    return {
        "evidence": [],
        "change": None,
        "verdict": None,
        "route": "attempt",
        "iteration": history.open.iteration,
        "target": aim,
        "best": history.best,
    }


def _advance(run: Run, until: int | None) -> bool:
    """Record what comes next. False if that is an attempt which `steps` leaves for later."""
    done = len(run.history.attempts)
    match _next(run):
        case Stop() as stop:
            run.journal.append("stopped", stop=stop)
        case Question() as question:
            run.journal.append("asked", question=question)
        case Target() if until and done >= until:
            return False
        case Target() as target:
            run.journal.append("targeted", iteration=done + 1, target=target)
    return True


def _keep_back(run: Run) -> None:
    budget = run.config.budget
    if budget.seconds or budget.calls or budget.tokens or budget.dollars:
        run.meter.kept_seconds, run.meter.kept = forecast.final_cost(run, run.history.noisy)


def _next(run: Run) -> Target | Question | Stop:
    history = run.history
    choice = run.job.next(run.tree(history.tip), history)
    if not isinstance(choice, Target):
        return choice
    if history.attempts and history.started["mode"] == "dry_run":
        return Stop(reason="dry_run", detail=f"nothing was proposed: {history.attempts[-1].note}")
    last = history.attempts[-1].change if history.attempts else None
    if last and last.gave_up:
        return Stop(reason="give_up", detail=last.gave_up)
    if len(history.attempts) >= run.cap:
        return Stop(reason="max_iterations", detail=f"the cap of {count(run.cap, 'attempt')} is reached")
    patience = run.config.plateau_patience or run.job.policy.patience
    if patience and history.since_gain >= patience:
        return Stop(reason="plateau", detail=f"{count(patience, 'attempt')} in a row gained nothing")
    _keep_back(run)
    try:  # an attempt that cannot be measured is not worth proposing
        run.meter.afford(history.costs["baseline"][1] + Usage(calls=1))
    except Halt as halt:
        return Stop(reason="budget", detail=halt.detail)
    return choice
