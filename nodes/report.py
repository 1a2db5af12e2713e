"""Write the summary, and let go of the run."""

from contextlib import suppress
from typing import Any

from langgraph.runtime import get_runtime
from langgraph.store.base import BaseStore

from hillgraph.engine.deliver.notifying import notify
from hillgraph.engine.deliver.publisher import Publisher
from hillgraph.engine.run.run import Run
from hillgraph.engine.run.state import State, summarised
from hillgraph.jobs.referees.final_comparison import FinalComparison
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.journal.history import History
from hillgraph.runtime.journal.notes import Notes
from hillgraph.runtime.journal.records import Finished
from hillgraph.runtime.journal.values import Check, Stop
from hillgraph.runtime.report import scrutiny
from hillgraph.runtime.text.files import remove
from hillgraph.runtime.text.masking import mask


def report(state: State, run: Run, publisher: Publisher) -> State:
    if (stop := run.history.stop) and stop.blocked and not run.history.outcome:
        last = [card for after, card in run.history.reopened[-1:] if after == len(run.history.attempts)]
        run.record(Finished(outcome="blocked", conclusion=stop.detail, final=last[0] if last else None))
    history, halt, more = run.history, state.get("halt"), dict[str, object]()
    if stop and stop.checkpoint and (change := history.attempt(stop.checkpoint).change):
        more["checkpoint"] = publisher.deliver_checkpoint(change.commit)
    if stop and stop.reason == "dry_run" and history.open and (change := history.open.change):
        more["proposal"] = mask(run.diff(change.parent, change.commit))
    if history.outcome:
        more["closing"] = run.job.reporter.closing(history)
    if history.outcome and history.start.rival:
        more["regression"] = bool(history.standing) or FinalComparison(run.referee).is_regression()
        more["scripts"] = scrutiny.files(history)
    checking = history.start.mode == "check"
    if checking and halt and halt["reason"] == "paused":  # a check that could not measure has not passed
        failed = Check(name="baseline", passed=False, detail=halt["detail"])
        more["checks"] = [check.model_dump() for check in (*history.checks, failed)]
    publisher.deliver(afresh=True)
    summary = publisher.publish(Stop(**halt) if halt and not history.finished else None, **more)
    if run.secret_files:  # a resume lays it out again
        for folder in (run.dir / "work", *run.dir.glob("work-*")):
            remove(folder)
    run.lease.close()
    if history.start.mode == "run" and (history.outcome or summary["termination_reason"] == "paused"):
        event = f"end {len(history.concluded)}" if history.outcome else ""
        summary["warnings"] += notify(run.dir, summary, event)
    if history.start.mode == "run" and (store := get_runtime().store):
        _keep(store, history, summary)
    if checking:
        remove(run.dir)
    # A thread that is used again goes on with an unfinished run, and starts a new one after a finished.
    return summarised(summary) | {"run": None if history.finished or checking else run.dir.name}


def _keep(store: BaseStore, history: History, summary: dict[str, Any]) -> None:
    """For a host's agent to search."""
    store.put(("hillgraph", "runs"), history.start.run, summary)
    notes, about = Notes(history.start), {"repo": summary["repo"], "goal": summary["goal"]}
    with suppress(InputError):  # the run has warned of notes that cannot be read
        if text := mask(notes.read()):
            store.put(("hillgraph", "notes"), notes.path.stem, about | {"notes": text})
        else:
            store.delete(("hillgraph", "notes"), notes.path.stem)
