"""hillgraph as tools for a host's agent: one that waits for a run, or several for a run in the background."""

import asyncio
import json
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from langchain_core.tools import BaseTool, StructuredTool, ToolException
from pydantic import BaseModel, ConfigDict, Field

from hillgraph.engine.run.state import Input
from hillgraph.graph import driver
from hillgraph.graph.api import Model, fitting, host_for, input_for
from hillgraph.graph.wiring import wire
from hillgraph.jobs.config import Config
from hillgraph.jobs.protocol import Job, JobContext
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.journal import runs, steering
from hillgraph.runtime.report.summary import for_a_model
from hillgraph.runtime.threads import in_background, isolated

_tool = partial(StructuredTool.from_function, handle_tool_error=True)


@contextmanager
def _telling_the_model() -> Iterator[None]:
    """Bad input becomes the tool's reply, where it would otherwise end the host's agent."""
    try:
        yield
    except InputError as error:
        raise ToolException(str(error)) from None


class _Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid")

    max_iterations: int | None = Field(
        None, ge=0, description="Try at most this many changes. Leave it out for the usual number."
    )


def as_tool(
    repo: str | Path,
    file: str | Path | None = None,
    *,
    config: Config | Mapping[str, Any] | None = None,
    model: Model | str | None = None,
    search_tools: Sequence[BaseTool] = (),
    job: Callable[[JobContext], Job] | None = None,
    name: str = "improve_repository",
    description: str = "Improve the repository, keeping only measured gains. Returns a branch to review.",
) -> BaseTool:
    """A tool for `create_agent`. The calling model can only lower the number of attempts."""
    graph = wire(replace(host_for(model, search_tools, job), trusts_caller=False))
    root = runs.repository_root(repo)  # now, so that a later change of directory cannot move it
    fixed = input_for(Path(repo).expanduser().resolve(), file, config, model).model_dump()

    def brief(result: Mapping[str, Any]) -> str:
        if waiting := result.get("__interrupt__"):  # called outside any graph, so nobody can be asked
            folder = runs.run_dir(root, waiting[0].value["action_requests"][0]["args"]["run"])
            result = {"summary": runs.read_summary(folder)}
        return json.dumps(for_a_model(result["summary"]))

    # No thread id and no `except Exception`: either would keep an interrupt from reaching the host.
    def call(max_iterations: int | None = None) -> str:
        with _telling_the_model():
            return brief(graph.invoke(fixed | {"max_iterations": max_iterations}))

    async def acall(max_iterations: int | None = None) -> str:
        with _telling_the_model():
            result = await graph.ainvoke(fixed | {"max_iterations": max_iterations})
        return await asyncio.to_thread(brief, result)

    return _tool(call, acall, name, description, args_schema=_Arguments)


def background_tools(
    repo: str | Path,
    file: str | Path | None = None,
    *,
    config: Config | Mapping[str, Any] | None = None,
    model: Model | str | None = None,
    search_tools: Sequence[BaseTool] = (),
    job: Callable[[JobContext], Job] | None = None,
) -> list[BaseTool]:
    """`start_run`, `look_at_run`, `steer_run` and `answer_run`. A run lasts as long as this process."""
    host, root = replace(host_for(model, search_tools, job), trusts_caller=False), runs.repository_root(repo)
    fixed = input_for(Path(repo).expanduser().resolve(), file, config, model)
    going: dict[Path, Future[Any]] = {}  # the latest last
    starting = threading.Lock()

    def found(run: str | None) -> Path:
        """The run's folder. If preflight refused and removed it, raises that, and finds no earlier run."""
        meant = runs.run_dir(root, run) if run else next(reversed(going), None)
        if meant in going and not meant.exists() and wait([going[meant]], 5).done:
            going[meant].result()
        return runs.own(root, run)

    def carry(folder: Path, given: Input, answers: list[Any]) -> str:
        begun = threading.Event()

        def on_event(event: dict[str, Any]) -> None:
            if event["event"] == "step" and not answers:  # past its preconditions, and its question
                begun.set()

        work = partial(driver.drive, folder, given, host, on_event, partial(fitting, answers))
        with starting:  # a model may make several calls at once
            if busy := next((each for each, done in going.items() if not done.done()), None):
                raise InputError(f"Run {busy.name} is still going. Look at it, or steer it.")
            going.pop(folder, None)
            going[folder] = done = in_background(partial(isolated, work))
        while not (done.done() or begun.wait(0.05)):
            pass
        if done.done():
            done.result()
        return look_at_run(folder.name)

    def start_run(max_iterations: Annotated[int | None, Field(ge=0)] = None, run: str | None = None) -> str:
        """Start improving the repository in the background, and return at once. It may take hours.

        `max_iterations` tries at most that many changes. `run` goes on with one that was paused.
        """
        if run:
            return carry(found(run), Input(repo=str(root), max_iterations=max_iterations), [])
        given = fixed.model_copy(update={"max_iterations": max_iterations})
        return carry(runs.run_dir(root, runs.new_id()), given, [])

    def look_at_run(run: str | None = None) -> str:
        """Where a run stands, or the latest: its attempts, any question, its outcome and its branch."""
        folder = found(run)
        done = going.get(folder)
        is_live = runs.is_live(folder) or bool(done and not done.done())
        summary = runs.status(folder, is_live)
        keys = ("iteration", "status", "description")
        latest = [{key: attempt[key] for key in keys} for attempt in summary["attempts"][-10:]]
        error = {"error": str(done.exception())} if done and done.done() and done.exception() else {}
        return json.dumps(for_a_model(summary) | {"running": is_live, "latest_attempts": latest} | error)

    def steer_run(text: str, run: str | None = None) -> str:
        """Give a run guidance for all of its later attempts: what to try, or what to leave alone."""
        steering.send(found(run), text)
        return "Later attempts will get that."

    def answer_run(choice: Literal["accept", "keep", "edit"], text: str = "", run: str | None = None) -> str:
        """Answer a run's question, so that it goes on. `text` is why to `keep` (decline), or an `edit`."""
        folder = found(run)
        if not (question := runs.read_summary(folder)["question"]):
            raise InputError(f"Run {folder.name} is not waiting for an answer.")
        fitting([(choice, text)], question)
        wait([going[folder]] if folder in going else [], 5)
        return carry(folder, Input(repo=str(root)), [(choice, text)])

    return [_tool(_telling_the_model()(each)) for each in (start_run, look_at_run, steer_run, answer_run)]
