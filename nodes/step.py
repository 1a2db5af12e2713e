"""Turn a plain function of a run into a node that works under `invoke` and `ainvoke` alike."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Container, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from langchain_core.runnables import RunnableLambda
from langgraph.config import get_stream_writer

from hillgraph.nodes.run import Host, Run, attach
from hillgraph.nodes.state import State
from hillgraph.runtime import runs
from hillgraph.runtime.errors import Halt, InputError

_entered: contextvars.ContextVar[list[Run]] = contextvars.ContextVar("entered")


def folder_of(state: State, host: Host) -> Path:
    repo = Path(state["repo"])
    if host.repos is not None and repo not in host.repos:
        raise InputError(f"This server works only on: {', '.join(map(str, host.repos))}.")
    return runs.run_dir(repo, state["run"] or "")


@contextmanager
def entered(folder: Path, host: Host, *, alone: bool = False) -> Iterator[Run]:
    run = attach(folder, host, alone=alone)
    _entered.get([]).append(run)
    try:
        run.emit = get_stream_writer()
        yield run
    except BaseException:
        run.close()
        raise
    finally:
        run.detach()


def threaded(name: str, function: Callable[[Any], State]) -> RunnableLambda[Any, State]:
    """Under a server each call gets its own thread: the shared pool is too small for a fan-out."""

    async def waiting(state: Any) -> State:
        done: Future[State] = Future()
        running: list[Run] = []

        def work() -> None:
            _entered.set(running)
            try:
                done.set_result(function(state))
            except BaseException as error:
                done.set_exception(error)

        done.set_running_or_notify_cancel()
        threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True).start()
        try:
            return await asyncio.wrap_future(done)
        except asyncio.CancelledError:
            for run in running:
                threading.Thread(target=run.close).start()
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
