"""Bring the branch in line with the journal, then choose: another attempt, a question, or the end."""

from hillgraph.engine.deliver import approvals
from hillgraph.engine.deliver.publisher import Publisher
from hillgraph.engine.lifecycle import resuming, variables
from hillgraph.engine.lifecycle.preconditions import refuse
from hillgraph.engine.measure import forecast
from hillgraph.engine.measure.executor import Executor
from hillgraph.engine.mutate import disputes, planning
from hillgraph.engine.run.run import Run
from hillgraph.engine.run.state import State, halted
from hillgraph.runtime.errors import Halt
from hillgraph.runtime.journal.history import History
from hillgraph.runtime.journal.records import Decided, Result, Stopped, Targeted
from hillgraph.runtime.journal.values import Check, Question, Stop, Usage, Verdict
from hillgraph.runtime.text.formatting import listed


def controller(
    state: State, run: Run, publisher: Publisher, executor: Executor, has_breakpoints: bool
) -> State:
    pending = dict(state.get("hand_edits") or {})
    if (total := pending.pop("max_iterations", None)) is not None:
        resuming.set_total(run, total)
    try:
        if recheck := _recheck(state, run, executor):
            return recheck | State(hand_edits=pending)
    except Halt as halt:
        state = state | halted(halt)
    update = State(halt=state.get("halt")) | _choose(state, run, publisher)
    if update["route"] == "lanes" and (has_breakpoints or pending):
        update = _one_at_a_time(run.history) or update | {"lanes_until": len(run.history.begun)}
    if pending and update.get("iteration", state.get("iteration")) != state.get("iteration"):
        names = listed([f"`{key}`" for key in pending])
        run.warn(f"A person's edit of {names} is not used, as its attempt went on without it.")
        pending = {}
    return update | {"hand_edits": pending, "decided": len(run.history.attempts)}


def _recheck(state: State, run: Run, executor: Executor) -> State | None:
    if state.get("halt") or run.history.finished or run.history.start.mode != "run":
        return None
    request = variables.recheck(run, just_measured=state.get("route") == "measured")
    return executor.start(request) | {"route": "recheck"} if request else None


def _one_at_a_time(history: History) -> State | None:
    """Run the attempt in the main graph, where a breakpoint can stop it. Lanes first finish their own."""
    attempt = history.open
    is_alone = attempt and len(history.under_way) == 1 and attempt.base == history.tip
    return planning.opening_state(history, attempt) if attempt and is_alone else None


def _choose(state: State, run: Run, publisher: Publisher) -> State:
    history, meter, halt = run.history, run.meter, state.get("halt")
    if history.finished:
        return {"route": "stop", "halt": None}
    # A spent budget ends the search, and the reserve pays for the final check.
    if halt and halt["reason"] != "budget":
        return {"route": "stop"}
    if halt and not history.baseline:
        detail = f"{halt['detail']} before the baseline is measured. Raise it."
        raise refuse(run, [Check(name="budget", passed=False, detail=detail)])
    if not history.baseline:
        return {"route": "baseline"}
    if history.start.mode == "check":
        return {"route": "stop"}
    publisher.commit_documents()
    if halt and not history.stop:
        run.record(Stopped(stop=Stop(reason="budget", detail=halt["detail"])))
        halt = None
    elif not (history.stop or history.under_way or history.question):
        match planning.next_step(run):
            case Stop() as stop:
                run.record(Stopped(stop=stop))
            case Question() as question:
                run.record(approvals.asked(run, question))
            case Targeted() if (until := state.get("until")) and len(history.attempts) >= until:
                done = {"reason": "steps", "detail": "the steps asked for are done"}
                return {"route": "stop", "halt": done}
            case Targeted() as targeted:
                run.record(targeted)
    elif meter.is_capped:
        meter.reserve(*forecast.final_cost(run))
    if run.history.stop:
        dispute = None if run.history.awaits_ruling else disputes.question(run.history)
        if dispute or run.lanes > 1:  # or else the last attempt stays undecided, as a dry run needs
            _abandon_the_rest(run)
        publisher.commit_documents()
        if dispute:
            run.record(approvals.asked(run, dispute))
    publisher.publish()
    history = run.history
    if history.stop and not history.awaits_ruling:
        meter.reserve(0, Usage())
        return {"route": "block" if history.stop.blocked else "confirm", "best": history.best, "halt": halt}
    if history.question:
        return {"route": "amend", "question": history.question.model_dump(exclude={"details"})}
    assert history.open
    if run.lanes > 1:
        return {"route": "lanes", "lanes": run.lanes, "lanes_until": state.get("until")}
    return planning.opening_state(history, history.open)


def _abandon_the_rest(run: Run) -> None:
    result = Result(verdict=Verdict(status="abandoned", note="the search ended while it was under way"))
    for n, attempt in run.history.under_way.items():
        commit = attempt.change and attempt.change.commit
        run.record(Decided(iteration=n, result=result, commit=commit, scatter=[]))
