"""Have a second agent try to refute a winner, and run the scripts that it leaves."""

from hillgraph.engine.measure.checkouts import Checkouts
from hillgraph.engine.measure.witnesses import Trial
from hillgraph.engine.mutate.challenging import Subject, Turn
from hillgraph.engine.run.run import Run
from hillgraph.engine.run.state import State
from hillgraph.engine.run.team import Team
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.execution.preparing import Plan
from hillgraph.runtime.journal.records import Challenged, Finished
from hillgraph.runtime.journal.witnesses import Challenge

ENOUGH = 3  # witnesses that hold against one change. Each will be run on every later candidate.


def challenge(state: State, run: Run, checkouts: Checkouts, team: Team) -> State:
    """A change that was merged onto a newer tip meets its scripts again, and no second turn."""
    subject, lane = _subject(state, run), state.get("lane")
    while True:
        n, found = subject.iteration, run.history.challenges.get(subject.iteration)
        if found and found.tree != subject.tree.sha:
            run.record(Challenged(iteration=n, challenge=_tried(checkouts, subject, found)))
        elif found and (found.is_last or not found.failure or team.tip.is_held_by(lane or 0)):
            return {"route": "decide" if n else "confirm"}
        else:
            if not run.challenger:
                raise InputError("This run's challenger is a model object. Resume it from its own program.")
            checkouts.work.give_back()
            team.bench.leave(lane or 0)  # the other lanes measure meanwhile
            run.record(Challenged(iteration=n, challenge=Turn(checkouts, subject, run.challenger).take()))
            if lane is not None:
                team.bench.enter(lane)


def _subject(state: State, run: Run) -> Subject:
    if rival := run.history.start.rival:
        end = run.referee.conclude("")
        cards = (end.first, end.final) if isinstance(end, Finished) else (None, None)
        return Subject(0, run.tree(run.base), run.tree(rival), rival, *cards)
    attempt = run.history.attempt(state["iteration"])
    assert attempt.change
    change, measured = attempt.change, run.referee.comparison(attempt)
    trees = run.tree(change.parent), run.tree(change.commit)
    before = measured.before if measured.befores else None
    return Subject(attempt.iteration, *trees, change.commit, before, measured.after)


def _tried(checkouts: Checkouts, subject: Subject, challenge: Challenge) -> Challenge:
    run = checkouts.run
    witnesses = [each for each in challenge.witnesses if each.attempt == subject.iteration]
    plan = Plan(measures=True, build=run.job.policy.build, parent=subject.parent.checked_out.sha)
    attempt, tried = run.history.attempt(subject.iteration) if subject.iteration else None, []
    trial = Trial(checkouts, subject.parent, subject.tree, subject.commit, plan, run.history, attempt)
    # Another lane may have found a witness since this candidate was measured.
    others = [each for each in trial.standing if run.lanes > 1 and each.attempt != subject.iteration]
    for witness in [*others, *witnesses]:
        found = trial.tried(witness)
        tried += [found] if found.finding == "holds" or witness not in others else []
        if sum(each.finding == "holds" for each in tried) == ENOUGH:
            break
    return challenge.model_copy(update={"witnesses": tried, "tree": subject.tree.sha})
