"""Turn a plain function of a run into a node that works under `invoke` and `ainvoke` alike."""

import asyncio
import contextvars
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from langchain_core.runnables import RunnableLambda
from langgraph.config import get_config, get_stream_writer

from hillgraph.engine.publisher import pause, publish
from hillgraph.engine.run import Host, Run, attach
from hillgraph.engine.state import State
from hillgraph.runtime import disk
from hillgraph.runtime.journal import runs
from hillgraph.runtime.errors import Halt, InputError
from hillgraph.runtime.journal.values import Stop
from hillgraph.runtime.threads import in_background


@dataclass
class _Turn:
    """One call of a node under `ainvoke`. A thread cannot be cancelled, so its run is stopped instead."""

    run: Run | None = None
    cancelled: bool = False


_turn: contextvars.ContextVar[_Turn] = contextvars.ContextVar("turn")
_threads: WeakKeyDictionary[Run, object] = WeakKeyDictionary()  # the LangGraph thread that drives each run


def folder_of(state: State, host: Host) -> Path:
    repo = Path(state["repo"])
    if host.repos is not None and repo not in host.repos:
        raise InputError(f"This server works only on: {', '.join(map(str, host.repos))}.")
    folder = runs.run_dir(repo, state["run"] or "")
    if not (folder / "config.json").exists():
        raise InputError(f"Run {folder.name} is not in {folder.parent} any more. Start a new one.")
    return folder


@contextmanager
def entered(folder: Path, host: Host, *, alone: bool = False) -> Iterator[Run]:
    turn, thread = _turn.get(_Turn()), get_config()["configurable"].get("thread_id")
    run = attach(folder, host, alone=alone)
    if _threads.setdefault(run, thread) != thread:
        run.detach()
        raise InputError(f"Run {folder.name} is already running on another thread. Wait, or cancel it there.")
    try:
        turn.run = run
        if turn.cancelled:
            raise Halt("interrupted", "The run was stopped.")
        run.emit = get_stream_writer()
        yield run
    except BaseException as error:
        try:
            if isinstance(error, OSError | disk.DiskFull) and (
                full := disk.behind(error, folder, run.repository.root)
            ):
                pause(run, full)
                raise full from None
        finally:
            run.close()
        raise
    finally:
        run.detach()


def abandon(run: Run) -> None:
    """Leave a run resumable, without waiting for its step. Safe from any thread."""
    run.meter.stopping.set()
    with suppress(Exception):  # the step may be anywhere, even before the journal's first record
        publish(
            run, None if run.history.finished else Stop(reason="interrupted", detail="The run was stopped.")
        )
    run.close()


def threaded(name: str, function: Callable[[Any], State]) -> RunnableLambda[Any, State]:
    """Under a server each call gets its own thread: the shared pool is too small for a fan-out."""

    async def waiting(state: Any) -> State:
        turn = _Turn()

        def work() -> State:
            _turn.set(turn)
            return function(state)

        try:
            return await asyncio.wrap_future(in_background(work))
        except asyncio.CancelledError:
            turn.cancelled = True
            if turn.run and not turn.run.meter.stopping.is_set():  # one lane does it for all
                turn.run.meter.stopping.set()
                await asyncio.shield(asyncio.to_thread(abandon, turn.run))
            raise

    return RunnableLambda(function, waiting, name=name)


def step(
    function: Callable[[Run, State], State], host: Host, routes: Container[str] = ()
) -> RunnableLambda[Any, State]:
    """A `Halt` becomes the `halt` route, which leads to the controller."""

    def node(state: State) -> State:
        with entered(folder_of(state, host), host) as run:
            run.emit(_progress(run, function.__name__))
            try:
                return function(run, state)
            except Halt as halt:
                if "halt" not in routes:
                    raise
                return {"route": "halt", "halt": {"reason": halt.reason, "detail": halt.detail}}

    return threaded(function.__name__, node)


def _progress(run: Run, name: str) -> dict[str, Any]:
    history = run.history
    spent = history.spent
    return {
        "event": "step",
        "run": run.dir.name,
        "step": name,
        "iteration": history.open.iteration if history.open else len(history.attempts),
        "max_iterations": run.cap,
        "best": history.incumbent.value,
        "calls": spent.calls,
        "tokens": spent.tokens,
        "dollars": spent.dollars,
        "seconds": run.journal.elapsed,
        "seconds_left": run.meter.seconds_left,
    }
