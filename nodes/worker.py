"""The worker subgraph: one fresh run of it for each unit, with nothing of the parent's in reach."""

import contextvars
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables.config import ensure_config
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.runtime import Runtime
from typing_extensions import TypedDict

from hillgraph.engine.executor import batch_for
from hillgraph.engine.run import Run
from hillgraph.engine.state import State
from hillgraph.runtime.errors import Halt
from hillgraph.runtime.text.files import MAX_TEXT_BYTES, clip
from hillgraph.runtime.text.masking import mask, mask_known
from hillgraph.runtime.journal.values import Output
from hillgraph.runtime.execution.units import Command, Unit


class WorkerState(TypedDict, total=False):
    unit: str
    output: Output


@dataclass(frozen=True)
class Assignment:
    perform: Callable[[], Output]


def perform(state: WorkerState, runtime: Runtime[Assignment]) -> WorkerState:
    return {"output": runtime.context.perform()}


def _stored(unit: Unit, output: Output) -> Output:
    """The journal's copy. An answer may rightly hold a made-up key, so only real secrets are masked in it."""
    keep, masked = (unit.keep, mask) if isinstance(unit, Command) else (MAX_TEXT_BYTES, mask_known)
    texts = {name: clip(masked(getattr(output, name)), keep) for name in ("text", "stderr", "picked")}
    return output.model_copy(update=texts | {"altered": texts != output.model_dump(include={*texts})})


def build_worker() -> CompiledStateGraph[WorkerState, Assignment, WorkerState, WorkerState]:
    graph = StateGraph(WorkerState, context_schema=Assignment).add_node(perform)
    return graph.add_edge(START, "perform").add_edge("perform", END).compile(name="worker")


def lane(subgraph: Any) -> Callable[[Run, State], State]:
    """Each `Send` is a lane that takes units from the draw's queue, so state is flat at any corpus size."""

    def worker(run: Run, state: State) -> State:
        assert state["draw"]
        batch, config = batch_for(run, state["draw"]), {"callbacks": ensure_config().get("callbacks")}
        while not batch.halt:
            try:
                unit = batch.queue.popleft()
            except IndexError:
                break
            try:
                run.meter.check()
                job = Assignment(lambda unit=unit: batch.bench.perform(unit))  # type: ignore[misc]
                # `Send` isolates state only. A new context also hides the parent's store and checkpointer.
                result = contextvars.Context().run(subgraph.invoke, {"unit": unit.id}, config, context=job)
                output = result["output"]
                stored = _stored(unit, output).model_dump(exclude_defaults=True)
                run.journal.append("sample", draw=batch.draw["id"], unit=unit.id, output=stored)
                batch.outputs[unit.id] = output
                if output.error:  # the draw has failed, so the rest would be paid for in vain
                    batch.queue.clear()
            except Halt as halt:
                batch.halt = halt
        return {}

    return worker
