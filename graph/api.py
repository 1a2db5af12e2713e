"""The ways into the graph from Python."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.types import Checkpointer
from pydantic import BaseModel, ConfigDict, Field

from hillgraph.graph import driver
from hillgraph.graph.wiring import Graph, wire
from hillgraph.jobs.config import Config
from hillgraph.jobs.protocol import Job, Setting
from hillgraph.nodes.run import Host
from hillgraph.nodes.state import Input
from hillgraph.runtime.errors import InputError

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
    "warnings",
)


def _host(
    model: Model | str | None,
    tools: Sequence[BaseTool],
    job: Callable[[Setting], Job] | None,
    repos: Sequence[str | Path] | None = None,
) -> Host:
    models = (
        dict(model)
        if isinstance(model, Mapping)
        else {}
        if model is None or isinstance(model, str)
        else {"default": model}
    )
    if unknown := sorted(set(models) - set(_ROLES)):
        raise InputError(f"`{unknown[0]}` is not a role. Use: {', '.join(_ROLES)}.")
    return Host(
        models,
        tools,
        job,
        None if repos is None else [Path(repo).expanduser().resolve() for repo in repos],
        trusts_caller=repos is None,
    )


def _input(
    repo: str | Path,
    file: str | Path | None,
    config: Config | Mapping[str, Any] | None,
    model: object,
    **rest: Any,
) -> Input:
    inline = config.model_dump(mode="json", exclude_unset=True) if isinstance(config, Config) else config
    return Input(
        repo=str(repo),
        file=file and str(file),
        config=inline,
        model=model if isinstance(model, str) else None,
        **rest,
    )


def build_graph(
    *,
    model: Model | None = None,
    search_tools: Sequence[BaseTool] = (),
    job: Callable[[Setting], Job] | None = None,
    checkpointer: Checkpointer = None,
    repos: Sequence[str | Path] | None = None,
) -> Graph:
    """The compiled graph. Its input is `repo`, with `file` or `config`; its output is `summary`.

    `model` is one chat model for every role, or a mapping from role to model. `job` is a `Job` subclass
    of your own. With `repos`, callers may name only those repositories and their committed config files.
    """
    return wire(_host(model, search_tools, job, repos), checkpointer)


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
    job: Callable[[Setting], Job] | None = None,
) -> dict[str, Any]:
    """Do what `hillgraph run` does, and return the summary. Bad input raises `InputError`.

    `resume` is a run's id. `answer` is "accept", "keep" or ("edit", text), for the question that it waits on.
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
    answers = [(answer, "") if isinstance(answer, str) else answer]
    return driver.drive(
        driver.folder_for(given),
        given,
        _host(model, search_tools, job),
        answerer=lambda _: answers.pop() if answers else None,
    )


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
    job: Callable[[Setting], Job] | None = None,
    name: str = "improve_repository",
    description: str = "Improve the repository, keeping only measured gains. Returns the outcome and a branch to review.",
) -> BaseTool:
    """A tool for `create_agent`. The calling model can only lower the number of attempts."""
    host = replace(_host(model, search_tools, job), trusts_caller=False)
    graph, fixed = wire(host), _input(repo, file, config, model).model_dump()

    # No thread id and no `except Exception`: either would keep an interrupt from reaching the host.
    def call(max_iterations: int | None = None) -> str:
        return _brief(graph.invoke(fixed | {"max_iterations": max_iterations})["summary"])

    async def acall(max_iterations: int | None = None) -> str:
        return _brief((await graph.ainvoke(fixed | {"max_iterations": max_iterations}))["summary"])

    return StructuredTool(
        name=name, description=description, args_schema=_Arguments, func=call, coroutine=acall
    )


def _brief(summary: Mapping[str, Any]) -> str:
    return json.dumps({key: summary[key] for key in _FOR_A_MODEL})
