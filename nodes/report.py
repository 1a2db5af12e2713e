"""Write the summary, and let go of the run."""

from hillgraph.nodes.confirm import finish
from hillgraph.engine.publisher import publish
from hillgraph.engine.run import Run
from hillgraph.engine.state import State
from hillgraph.runtime.text.files import remove
from hillgraph.runtime.text.masking import mask
from hillgraph.runtime.journal.values import Check, Stop


def report(run: Run, state: State) -> State:
    history, stop = run.history, run.history.stop
    if stop and stop.blocked and not history.outcome:
        last = [card for after, card in history.reopened[-1:] if after == len(history.attempts)]
        finish(run, "blocked", stop.detail, final=last[0] if last else None)
    more: dict[str, object] = {}
    if stop and stop.checkpoint and (change := history.attempt(stop.checkpoint).change):
        more["checkpoint"] = ref = f"refs/hillgraph/{run.dir.name}/checkpoint"
        run.repository.receive(run.workspace.clone.directory, change.commit, ref)
    if stop and stop.reason == "dry_run" and history.open and (change := history.open.change):
        more["proposal"] = mask(run.tree(change.parent).diff(run.tree(change.commit)))
    if history.outcome:
        more["closing"] = run.job.closing(history)
    run.delivered = None  # look again: the branch must hold the commit that was measured
    halt = state.get("halt")
    checking = history.started["mode"] == "check"
    if checking and halt and halt["reason"] == "paused":  # a check that could not measure has not passed
        failed = Check(name="baseline", passed=False, detail=halt["detail"])
        more["checks"] = [check.model_dump() for check in (*history.checks, failed)]
    summary = publish(run, Stop(**halt) if halt and not history.finished else None, **more)
    run.close()
    if checking:
        remove(run.dir)
    # A thread that is used again goes on with an unfinished run, and starts a new one after a finished.
    return {"summary": summary, "run": None if history.finished or checking else run.dir.name}
