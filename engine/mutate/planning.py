"""What a run does next: an attempt, a question or the end. The job proposes, and the caps apply here."""

from hillgraph.engine.measure import forecast, rationing
from hillgraph.engine.mutate import disputes, parents
from hillgraph.engine.run.run import Run
from hillgraph.engine.run.state import State
from hillgraph.jobs.protocol import Attempt, History, Question, Stop, Target
from hillgraph.runtime.errors import Halt
from hillgraph.runtime.journal.records import Targeted
from hillgraph.runtime.text.formatting import count

TREE_PATIENCE = 4  # times the job's own: a tree widens only once the tip has stalled


def next_step(run: Run) -> Targeted | Question | Stop:
    """While attempts are under way, anything but `Targeted` holds only until one of them is decided."""
    history, meter = run.history, run.meter
    if meter.is_capped:
        meter.reserve(*forecast.final_cost(run))
    if retrial := disputes.retrial(history):
        return retrial
    choice = run.job.next(run.tree(history.tip), history)
    if not isinstance(choice, Target):
        return choice
    if stop := _reason_to_stop(run) or _reason_to_wait(run, choice):
        return stop
    move, sources = parents.choose(history, choice, run.config.search.strategy, run.max_iterations)
    n, care = len(history.begun) + 1, rationing.care(run, history.noisy)
    return Targeted(iteration=n, target=choice, base=history.tip, move=move, parents=sources, care=care)


def can_repair(run: Run) -> bool:
    """Whether the run will get to one more repair, as far as can be told now."""
    history = run.history
    due = len(parents.unrepaired(history)) + 1
    calls = due + sum(not attempt.change for attempt in history.under_way.values())
    return (
        len(history.begun) + due <= run.max_iterations
        and run.meter.has_room("mutator", calls, forecast.judging_cost(run))
        and not _reason_to_give_up(history)
        and not isinstance(run.job.next(run.tree(history.tip), history), Stop)
    )


def _reason_to_stop(run: Run) -> Stop | None:
    history = run.history
    if history.attempts and history.start.mode == "dry_run":
        return Stop(reason="dry_run", detail=f"nothing was proposed: {history.attempts[-1].note}")
    if reason := _reason_to_give_up(history):
        return Stop(reason="give_up", detail=reason)
    if len(history.begun) >= (cap := run.max_iterations):
        return Stop(reason="max_iterations", detail=f"the cap of {count(cap, 'attempt')} is reached")
    usual = (run.job.policy.patience or 0) * (TREE_PATIENCE if run.config.search.strategy == "tree" else 1)
    patience = run.config.plateau_patience or (usual and max(usual, run.paid_attempts // 2))
    fruitless = min(history.since_gain, len(history.attempts) - history.extended_after)
    if patience and fruitless >= patience and not parents.unrepaired(history):
        return Stop(reason="plateau", detail=f"{count(patience, 'attempt')} in a row gained nothing")
    try:  # an attempt that cannot be judged is not worth proposing
        run.meter.afford(forecast.judging_cost(run) + run.meter.likely("mutator"))
        run.meter.afford_measurements(1 + len(history.under_way))
    except Halt as halt:
        return Stop(reason="budget", detail=halt.detail)
    return None


def _reason_to_give_up(history: History) -> str:
    return next(filter(None, map(_gave_up, history.attempts[history.extended_after :])), "")


def _gave_up(attempt: Attempt) -> str:
    if attempt.change:
        return attempt.change.gave_up
    return attempt.verdict.remarks.gave_up if attempt.verdict else ""


def _reason_to_wait(run: Run, target: Target) -> Stop | None:
    history = run.history
    if not history.under_way:
        return None
    is_locked = any({*target.locks} & {*other.target.locks} for other in history.under_way.values())
    has_room = run.meter.has_room("mutator", len(history.under_way) + 1, forecast.judging_cost(run))
    return None if target.ready and has_room and not is_locked else Stop(reason="busy")


def opening_state(history: History, attempt: Attempt) -> State:
    """The graph's state as an attempt begins."""
    aim = attempt.target.model_dump(include={"id", "title", "hypothesis", "builds_on"})
    blank: State = {"evidence": [], "change": None, "verdict": None, "best": history.best}
    return blank | {"route": "attempt", "iteration": attempt.iteration, "target": aim}
