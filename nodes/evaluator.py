"""Turn a measurement's outputs into a scorecard, journal it, and go back to the node that asked for it."""

import math
import time

from hillgraph.engine.measure import guards, witnesses
from hillgraph.engine.measure.executor import Executor, UnderWay
from hillgraph.engine.run.run import Run
from hillgraph.engine.run.state import State
from hillgraph.jobs.protocol import Chat, Command, History, InputError, Scorecard, Unit
from hillgraph.runtime.journal.records import Scored, Voided
from hillgraph.runtime.journal.values import Usage
from hillgraph.runtime.llm import chat
from hillgraph.runtime.text.masking import mask

_ASKED_BY = {"probe": "baseline", "candidate": "decide", "incumbent": "decide"}  # the rest name their node


def evaluator(state: State, run: Run, executor: Executor) -> State:
    request = state["measurement"]
    if request["id"] not in run.history.cards:
        work = executor.under_way(request)
        if work.halt:
            executor.end(work, trusted=False)
            raise work.halt
        units, outputs = executor.refill(work), work.outputs
        chats = (unit for unit in units if isinstance(unit, Chat) and unit.id in outputs)
        leaked = next((unit.id for unit in chats if outputs[unit.id].sent != chat.digest(unit.messages)), "")
        if leaked and request["id"] not in run.history.voided:
            run.record(Voided(measurement=request["id"], unit=leaked))
            outputs.clear()
            executor.refill(work)
            return executor.start(request) | {"route": "rerun"}
        if work.queue and not leaked:  # the job has named a further stage
            return executor.start(request)
        _record(run, executor, work, units, leaked)
    return {"route": _ASKED_BY.get(request["purpose"], request["purpose"])}


def _record(run: Run, executor: Executor, work: UnderWay, units: list[Unit], leaked: str) -> None:
    request, outputs, trusted = work.request, work.outputs, work.request["revision"] == run.base
    card = _failure(run, work, leaked, trusted) or _score(run, work)
    if not work.measurement.baseline:
        compared = (u.id for u in units if isinstance(u, Command) and u.kind in ("guard", "number"))
        card.stages = {id: outputs[id].stages for id in compared if id in outputs}
    touched = (path for output in outputs.values() for path in output.touched)
    volatile = sorted({*touched, *work.bench.created()} - run.history.volatile) if trusted else []
    executor.end(work, trusted=trusted)
    before, seconds = _spent(work.measurement.history), round(time.monotonic() - work.began, 3)
    usage = Usage(**{name: value - getattr(before, name) for name, value in _spent(run.history)})
    id, kind = request["id"], request["purpose"] if request["split"] == "dev" else "holdout"
    run.record(
        Scored(measurement=id, purpose=kind, card=card, seconds=seconds, usage=usage, volatile=volatile)
    )


def _failure(run: Run, work: UnderWay, leaked: str, trusted: bool) -> Scorecard | None:
    """Why the outputs are not to be scored, whatever the job."""
    if leaked:
        note = f"isolation is broken: {leaked} was sent more than its own messages, twice"
        return Scorecard(failure="crashed", note=note)
    if run.journal.was_written():
        note = "the journal was written during the measurement, and was restored"
        return Scorecard(failure="tampered", note=note)
    # A build may rewrite a tracked file, if the baseline's does too and the config does not seal it.
    rules, outputs = run.job.rules(None), work.outputs
    for name, path in ((name, path) for name, output in outputs.items() for path in sorted(output.touched)):
        if rules.names_seal(path) or not (trusted or path in run.history.volatile):
            note = f"{path} was changed while it was being measured, by: {name}"
            return Scorecard(failure="tampered", note=note)
    if failed := next((name for name, output in outputs.items() if output.error), None):
        return Scorecard(failure="crashed", note=f"{failed}: {outputs[failed].error}")
    return witnesses.refusal(outputs) or guards.refusal(run.job, work.measurement, outputs)


def _score(run: Run, work: UnderWay) -> Scorecard:
    job, measurement = run.job, work.measurement
    card = job.score(measurement, work.outputs)
    if not isinstance(card, Scorecard) or (run.referee.compares and card.value is None and not card.failure):
        advice = "Return a Scorecard with a `value` or a `failure`."
        raise InputError(f"{type(job).__name__}.score returned {card!r:.80}. {advice}")
    if measurement.purpose == "baseline" and card.failure and any(o.private for o in work.outputs.values()):
        # No mutator hears of a baseline that fails, and its owner has to know why it does.
        whole = {id: output.model_copy(update={"private": False}) for id, output in work.outputs.items()}
        card = job.score(measurement, whole)
    if isinstance(card.value, float) and not math.isfinite(card.value):
        return Scorecard(failure=card.failure or "crashed", note=card.note or f"the score is {card.value}")
    return card.model_copy(update={"note": mask(card.note)})  # one that was assigned is not masked yet


def _spent(history: History) -> Usage:
    """On measuring alone, as other lanes' agents spend meanwhile."""
    own = (usage for role, usage in history.usage.items() if role not in ("mutator", "challenger"))
    return sum(own, Usage())
