"""The ways into the graph from Python."""

import asyncio
import json
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import wait
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langgraph.types import Checkpointer
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from hillgraph.engine.host import Host
from hillgraph.engine.open_run import opened
from hillgraph.engine.state import Input
from hillgraph.graph import driver
from hillgraph.graph.wiring import Graph, wire
from hillgraph.jobs.config import Config
from hillgraph.jobs.loading import started_in
from hillgraph.jobs.protocol import Job, JobContext
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.journal import runs
from hillgraph.runtime.journal.answers import MAX_WORDING_CHARS, choices, fits
from hillgraph.runtime.threads import in_background

Model = BaseChatModel | Mapping[str, BaseChatModel]
_ROLES = ("default", "mutator", "worker", "reviewer", "judge")
_FOR_A_MODEL = (
    "run",
    "outcome",
    "conclusion",
    "termination_reason",
    "termination_detail",
    "baseline",
    "final",
    "holdout",
    "iterations",
    "accepted",
    "branch",
    "question",
    "warnings",
)


def _unlimited(config: Any) -> Any:
    return {**(config or {}), "recursion_limit": 10**9}


class _Unbounded(Graph):
    """A run has caps of its own. The recursion limit of a host, or of Studio, would cut it short."""

    def stream(self, input: Any, config: Any = None, **options: Any) -> Any:
        return super().stream(input, _unlimited(config), **options)

    def astream(self, input: Any, config: Any = None, **options: Any) -> Any:
        return super().astream(input, _unlimited(config), **options)


def _embedded(host: Host, checkpointer: Checkpointer = None) -> Graph:
    parts = vars(wire(host, checkpointer))
    return _Unbounded(**{name: part for name, part in parts.items() if not name.startswith("__")})


def _host(
    model: Model | str | None, tools: Sequence[BaseTool], job: Callable[[JobContext], Job] | None
) -> Host:
    if model is None or isinstance(model, str):  # a name is a setting, and goes in the input
        return Host({}, tools, job)
    models = dict(model) if isinstance(model, Mapping) else {"default": model}
    for role, given in models.items():
        if role not in _ROLES:
            raise InputError(f"`{role}` is not a role. Use: {', '.join(_ROLES)}.")
        if isinstance(given, str):
            raise InputError(f"`model` takes a chat model for {role}. A name goes in the config's `models`.")
    return Host(models, tools, job)


def _input(
    repo: str | Path,
    file: str | Path | None,
    config: Config | Mapping[str, Any] | None,
    model: object,
    **rest: Any,
) -> Input:
    inline = config.model_dump(mode="json", exclude_unset=True) if isinstance(config, Config) else config
    name = model if isinstance(model, str) else None
    try:
        given = Input(repo=str(repo), file=file and str(file), config=inline, model=name, **rest)
    except ValidationError as error:
        raise InputError("\n".join(f"`{e['loc'][0]}`: {e['msg']}." for e in error.errors())) from None
    return given.model_copy(update={"config": started_in(repo, given.config)})


def build_graph(
    *,
    model: Model | None = None,
    search_tools: Sequence[BaseTool] = (),
    job: Callable[[JobContext], Job] | None = None,
    checkpointer: Checkpointer = None,
    repos: Sequence[str | Path] | None = None,
) -> Graph:
    """The compiled graph. Its input is `repo`, with `file` or `config`; its output is `summary`.

    `model` is one chat model for every role, or a mapping from role to model. `job` is a `Job` subclass
    of your own. With `repos`, callers may name only those repositories and their committed config files.
    """
    host = _host({"default": model} if isinstance(model, str) else model, search_tools, job)
    if repos is not None:
        if not repos or isinstance(repos, str):
            raise InputError("`repos` takes a list of one or more paths.")
        host = replace(host, repos=[Path(repo).expanduser().resolve() for repo in repos], trusts_caller=False)
    return _embedded(host, checkpointer)


def run(
    repo: str | Path = ".",
    file: str | Path | None = None,
    *,
    config: Config | Mapping[str, Any] | None = None,
    model: Model | str | None = None,
    agent: str | None = None,
    max_iterations: int | None = None,
    steps: int | None = None,
    dry_run: bool = False,
    resume: str | None = None,
    answer: tuple[str, str] | str | None = None,
    search_tools: Sequence[BaseTool] = (),
    job: Callable[[JobContext], Job] | None = None,
) -> dict[str, Any]:
    """Do what `hillgraph run` does, and return the summary. Bad input raises `InputError`.

    `resume` is a run's id. `answer` is "accept", "keep" or ("edit", text), for the first question that comes.
    With `resume`, `max_iterations` is the new total, and a finished run goes on.
    """
    mode = "dry_run" if dry_run else "run"
    given = _input(
        repo,
        file,
        config,
        model,
        agent=agent,
        max_iterations=max_iterations,
        steps=steps,
        mode=mode,
        run=resume,
    )
    host = _host(model, search_tools, job)
    folder = driver.folder_for(given, host)
    answers = [answer] if answer else []
    # In a thread, or Ctrl+C would wait for the agent or the corpus to finish.
    result = in_background(partial(driver.drive, folder, given, host, answerer=partial(_fitting, answers)))
    try:
        return result.result()
    finally:
        while not result.done():
            if running := opened(folder):
                running.lease.stopping.set()
            wait([result], 0.05)


def _fitting(answers: list[tuple[str, str] | str], question: dict[str, Any]) -> tuple[str, str] | None:
    if not answers:
        return None
    answer = answers.pop()
    choice, text = (answer, "") if isinstance(answer, str) else answer
    if fits(question, choice, text):
        return choice, text
    edit = f', or ("edit", text) with up to {MAX_WORDING_CHARS:,} characters'
    others = edit if "edit" in choices(question) else ""
    raise InputError(f'That is not an answer to this question. Use "accept" or "keep"{others}.')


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
    graph = _embedded(replace(_host(model, search_tools, job), trusts_caller=False))
    root = runs.repository_root(repo)  # now, so that a later change of directory cannot move it
    fixed = _input(Path(repo).expanduser().resolve(), file, config, model).model_dump()

    def brief(result: Mapping[str, Any]) -> str:
        if waiting := result.get("__interrupt__"):  # called outside any graph, so nobody can be asked
            folder = runs.run_dir(root, waiting[0].value["action_requests"][0]["args"]["run"])
            result = {"summary": runs.read_summary(folder)}
        return json.dumps({key: result["summary"][key] for key in _FOR_A_MODEL})

    # No thread id and no `except Exception`: either would keep an interrupt from reaching the host.
    def call(max_iterations: int | None = None) -> str:
        try:
            return brief(graph.invoke(fixed | {"max_iterations": max_iterations}))
        except InputError as error:
            raise ToolException(str(error)) from None

    async def acall(max_iterations: int | None = None) -> str:
        try:
            result = await graph.ainvoke(fixed | {"max_iterations": max_iterations})
        except InputError as error:
            raise ToolException(str(error)) from None
        return await asyncio.to_thread(brief, result)

    return StructuredTool(
        name=name,
        description=description,
        args_schema=_Arguments,
        func=call,
        coroutine=acall,
        handle_tool_error=True,
    )
