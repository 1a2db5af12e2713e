"""Turn a draw's outputs into a scorecard. It writes to no tree, and checks that nothing else did."""

import time

from hillgraph.engine.executor import Batch, batch_for, dispatch, refill
from hillgraph.engine.run import Run
from hillgraph.engine.state import State
from hillgraph.runtime.llm import chat
from hillgraph.runtime.journal.values import Output, Scorecard
from hillgraph.runtime.execution.units import Chat

_ASKED_BY = {
    "baseline": "baseline",
    "probe": "baseline",
    "candidate": "decide",
    "incumbent": "decide",
    "confirm": "confirm",
}


def evaluator(run: Run, state: State) -> State:
    draw = state["draw"]
    assert draw
    if draw["id"] in run.history.cards:
        return {"route": _ASKED_BY[draw["purpose"]]}
    batch = batch_for(run, draw)
    if batch.halt:
        batch.bench.finish(trusted=False)
        run.batch = None
        raise batch.halt
    units, outputs = refill(run, batch), batch.outputs
    chats = (unit for unit in units if isinstance(unit, Chat) and unit.id in outputs)
    leaked = next((unit.id for unit in chats if outputs[unit.id].sent != chat.digest(unit.messages)), None)
    if leaked and not run.history.voided[draw["id"]]:
        run.journal.append("voided", draw=draw["id"], unit=leaked)
        outputs.clear()
        refill(run, batch)
        return dispatch(run, batch) | {"route": "rerun"}
    if batch.queue and not leaked:
        return dispatch(run, batch)
    trusted = draw["revision"] == run.base
    touched = {path for output in outputs.values() for path in output.touched}
    card = _objection(run, outputs, touched, leaked, trusted) or run.job.score(batch.trial, outputs)
    volatile = {*touched, *batch.bench.created()} - run.history.volatile if trusted else set()
    batch.bench.finish(trusted=trusted)
    _record(run, batch, card, sorted(volatile))
    return {"route": _ASKED_BY[draw["purpose"]]}


def _objection(
    run: Run, outputs: dict[str, Output], touched: set[str], leaked: str | None, trusted: bool
) -> Scorecard | None:
    if leaked:
        return Scorecard(
            failure="crashed",
            note=f"isolation is broken: {leaked} was sent more than its own messages, twice",
        )
    if run.journal.was_written():
        return Scorecard(
            failure="tampered", note="the journal was written during the measurement, and was restored"
        )
    # A build may rewrite a tracked file, if the baseline's does too and the config does not seal it.
    rules = run.job.rules(None)
    for path in sorted(touched):
        if rules.names_seal(path) or not (trusted or path in run.history.volatile):
            writer = next(name for name, output in outputs.items() if path in output.touched)
            return Scorecard(
                failure="tampered", note=f"{path} was changed while it was being measured, by: {writer}"
            )
    if failed := next((name for name, output in outputs.items() if output.error), None):
        return Scorecard(failure="crashed", note=f"{failed}: {outputs[failed].error}")
    return None


def _record(run: Run, batch: Batch, card: Scorecard, volatile: list[str]) -> None:
    draw = batch.draw
    run.journal.append(
        "scored",
        draw=draw["id"],
        purpose=draw["purpose"] if draw["split"] == "dev" else "holdout",
        card=Scorecard(**dict(card)),  # built again, so that a note which was assigned is masked too
        seconds=round(time.monotonic() - batch.began, 3),
        usage={name: value - getattr(batch.spent_before, name) for name, value in run.history.spent},
        volatile=volatile,
    )
    run.batch = None
