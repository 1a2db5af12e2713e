"""`hillgraph.optimize`, with the progress that the command line shows."""

from collections.abc import Mapping
from typing import Any

from hillgraph.cli import printing
from hillgraph.cli.live import View
from hillgraph.graph import optimizing
from hillgraph.graph.optimizing import Function, Prompt, Result
from hillgraph.runtime.errors import InputError


def optimize(
    prompt: Prompt,
    cases: Any,
    metric: Any = None,
    *,
    task: Function | None = None,
    model: Any = None,
    agent: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> Result:
    """Improve a prompt, or a dict of them, on cases. Returns its `.prompt` and the run's `.summary`.

    `cases` are dicts, (input, expected) pairs, a data frame or a file's path. `metric` is a function of
    `output`, `expected` and `input`, a built-in scorer's name, or a list of these. `task(prompt, input)`
    answers one case; without it `model` does. `model` or `agent` rewrites the prompt. `model` is a name, a
    LangChain chat model, or a dict of them by role. Any key of the config, or of its `prompt` section, may
    follow, such as `budget={"calls": 500}` or `holdout=0.5`. Bad input raises `InputError`.
    """
    listed = metric if isinstance(metric, list | tuple) else [metric] * (metric is not None)
    metrics = {f"metric {n}" if listed[1:] else "metric": one for n, one in enumerate(listed, 1)}
    actors = model if isinstance(model, Mapping) else {} if model is None else {"default": model}
    view, settings = View(quiet=not progress), settings | ({"agent": agent} if agent else {})
    try:
        with view.showing():
            result = optimizing.optimize(prompt, cases, metrics, task, actors, settings, view.on_event)
    except InputError as error:  # a notebook would bury the message under LangGraph's frames
        raise InputError(str(error)) from None
    summary = result.summary
    stopped = f"Stopped early. {summary['termination_detail']} Go on with `resume={summary['run']!r}`."
    view.say(f"Outcome: {summary['outcome']}. {summary['conclusion']}" if summary["outcome"] else stopped)
    view.say("\n".join(printing.measured_lines(summary)))
    return result
