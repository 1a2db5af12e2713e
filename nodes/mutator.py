"""Have a model or an agent change the files, and commit what it left."""

import re

from hillgraph.engine.lifecycle import variables
from hillgraph.engine.measure.checkouts import Checkouts
from hillgraph.engine.mutate import candidates, disputes, edits
from hillgraph.engine.mutate.editing import Turn
from hillgraph.engine.mutate.memory import Memory
from hillgraph.engine.run.run import Run
from hillgraph.engine.run.state import State
from hillgraph.runtime.agents.calling import Exited, TimedOut
from hillgraph.runtime.agents.reply import Reply
from hillgraph.runtime.errors import CallFailed, Halt, Unfinished, Unusable
from hillgraph.runtime.journal.records import Proposed, Stopped
from hillgraph.runtime.journal.values import Attempt, Change, Remarks, Stop, Verdict
from hillgraph.runtime.llm.provider_errors import Refused
from hillgraph.runtime.stats.series import TRIES
from hillgraph.runtime.text.files import clip
from hillgraph.runtime.text.masking import mask


def mutator(state: State, run: Run, checkouts: Checkouts, memory: Memory) -> State:
    heeded = edits.of_the_brief(state, run)
    attempt = run.history.attempt(state["iteration"])
    if not (attempt.change or attempt.verdict or run.history.stop):
        verdict = _propose(run, checkouts, memory, attempt)
        if run.journal.was_written():
            note = "the journal was written during the attempt, and was restored"
            verdict = Verdict(status="tampered", note=note)
        if verdict:
            return heeded | {"route": "rollback", "verdict": verdict.model_dump()}
    if not (change := run.history.attempt(attempt.iteration).change):
        return heeded | {"route": "proposed" if attempt.verdict else "give up", "change": None}
    shown = change.model_dump(include={"commit", "description", "files", "evidence"})
    return heeded | {"route": "proposed", "change": shown}


def _propose(run: Run, checkouts: Checkouts, memory: Memory, attempt: Attempt) -> Verdict | None:
    """Record a change, or that the mutator gives up; or say why there is neither."""
    actor = run.models.actor("mutator", attempt.target.rung)
    assert actor, "preflight found a mutator"
    try:
        if attempt.target.rejudge:
            tree = start = candidates.starting_tree(run, attempt)[0]
            reply = Reply(next((one.description for one in candidates.carried(run.history, attempt)), ""))
        else:
            turn = Turn(checkouts, memory, attempt, actor)
            start, (tree, reply) = turn.start, turn.take()
    except CallFailed as error:
        _pause_if_repeated(run, error)
        return Verdict(status="timeout" if isinstance(error, TimedOut) else "crashed", note=str(error))
    except Unusable as error:
        run.meter.check()  # a full disk is not the candidate's fault
        return Verdict(status="rejected", note=str(error))
    if dispute := disputes.raised(run.history, attempt.iteration, reply.text):
        run.record(dispute)
    gave_up = reply.reason_to_give_up if run.referee.compares else ""
    if tree.sha == start.sha and gave_up:
        if run.lanes > 1:  # the others finish what they have begun
            idle = Verdict(status="no_change", note=f"it gave up: {gave_up}")
            return idle.with_remarks(Remarks(gave_up=gave_up))
        run.record(Stopped(stop=Stop(reason="give_up", detail=gave_up)))
        return None
    is_new = attempt.move in ("repair", "combine") or attempt.target.rejudge  # though nobody edited it
    if tree.sha == start.sha and not is_new and (verdict := run.referee.unchanged("".join(reply.lines[-1:]))):
        return verdict
    files = [entry.path for entry in run.tree(attempt.base).changes(tree)]
    change = Change(
        commit="",
        parent=attempt.base,
        tree=tree.sha,
        files=files,
        description=reply.description(files),
        author="" if attempt.target.rejudge else actor.label,
        reply=clip(mask(reply.text), 4000),
        gave_up=gave_up,
        by_tools=reply.by_tools,
        evidence=reply.evidence,
        data=reply.data,
    )
    run.record(Proposed(iteration=attempt.iteration, change=candidates.committed(run, attempt, change)))
    return None


def _pause_if_repeated(run: Run, error: CallFailed) -> None:
    """A mutator that cannot start would otherwise fail through every attempt of the night."""

    def gist(text: str) -> str:
        return re.sub(r"\S*\d\S*", "", mask(text))  # less times, ids and paths with a number

    if names := variables.lost(run, named_in=str(error)):
        raise variables.pause(names, f"The mutator failed: {error}")
    times = max(2, min(TRIES, run.max_iterations))
    earlier = [a for a in run.history.attempts[1 - times :] if a.status == "crashed" and not a.change]
    is_same = [gist(attempt.note) for attempt in earlier] == [gist(str(error))] * (times - 1)
    if is_same and isinstance(error, Exited | Refused | Unfinished):
        advice = "Fix that and resume, or start a new run if its settings must change."
        problem = f"The mutator failed in the same way {times} times: {error}"
        if names := variables.lost(run):
            raise variables.pause(names, problem)
        raise Halt("paused", f"{problem}\n{advice}")
