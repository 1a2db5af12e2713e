"""The ways into the graph from Python."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import wait
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool
from langgraph.types import Checkpointer
from pydantic import ValidationError

from hillgraph.engine.lifecycle.open_run import opened
from hillgraph.engine.run.host import Host
from hillgraph.engine.run.state import Input
from hillgraph.graph import driver
from hillgraph.graph.compiled import Graph
from hillgraph.graph.wiring import wire
from hillgraph.jobs.config import Config
from hillgraph.jobs.loading import started_in
from hillgraph.jobs.protocol import Job, JobContext
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.journal.answers import MAX_WORDING_CHARS, choices, fits
from hillgraph.runtime.threads import in_background

Model = BaseChatModel | Mapping[str, BaseChatModel]
_ROLES = ("default", "mutator", "worker", "reviewer", "judge", "challenger")


def host_for(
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


def input_for(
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
    **options: Any,
) -> Graph:
    """The compiled graph. Its input is `repo`, with `file` or `config`; its output is `summary`.

    `model` is one chat model for every role, or a mapping from role to model. `job` is a `Job` subclass
    of your own. With `repos`, callers may name only those repositories and their committed config files.
    `options`, such as `store` and `interrupt_before`, go to `StateGraph.compile`.
    """
    host = host_for({"default": model} if isinstance(model, str) else model, search_tools, job)
    if repos is not None:
        if not repos or isinstance(repos, str):
            raise InputError("`repos` takes a list of one or more paths.")
        host = replace(host, repos=[Path(repo).expanduser().resolve() for repo in repos], trusts_caller=False)
    return wire(host, checkpointer, **options)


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

    `resume` is a run's id. `answer` is "accept", "keep", ("keep", reason) or ("edit", text), for the first
    question. With `resume`, `max_iterations` is the new total, and a finished run goes on.
    """
    mode = "dry_run" if dry_run else "run"
    options = {"agent": agent, "max_iterations": max_iterations, "steps": steps, "mode": mode, "run": resume}
    given = input_for(repo, file, config, model, **options)
    return carry(given, host_for(model, search_tools, job), answer)


def carry(
    given: Input,
    host: Host,
    answer: tuple[str, str] | str | None,
    on_event: Callable[[dict[str, Any]], None] = lambda event: None,
) -> dict[str, Any]:
    folder, answers = driver.folder_for(given, host), [answer] if answer else []
    # In a thread, or Ctrl+C would wait for the agent or the corpus to finish.
    result = in_background(partial(driver.drive, folder, given, host, on_event, partial(fitting, answers)))
    try:
        return result.result()
    finally:
        while not result.done():
            if running := opened(folder):
                running.lease.stopping.set()
            wait([result], 0.05)


def fitting(answers: list[tuple[str, str] | str], question: dict[str, Any]) -> tuple[str, str] | None:
    """Take the caller's answer, if one is left. Raises if it is not one to this question."""
    if not answers:
        return None
    answer = answers.pop()
    choice, text = (answer, "") if isinstance(answer, str) else answer
    if fits(question, choice, text):
        return choice, text
    edit = ', ("edit", text)' if "edit" in choices(question) else ""
    advice = f'Use "accept", "keep"{edit} or ("keep", reason), with up to {MAX_WORDING_CHARS:,} characters.'
    raise InputError(f"That is not an answer to this question. {advice}")
