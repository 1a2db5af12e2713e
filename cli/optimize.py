"""`hillgraph.optimize`: a prompt job on texts, cases and functions, in a repository that it makes."""

import inspect
import json
import re
from collections.abc import Callable, Iterable, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from hillgraph import examples
from hillgraph.cli import printing
from hillgraph.cli.live import View
from hillgraph.graph import api
from hillgraph.jobs.config.prompt import PromptSettings
from hillgraph.runtime.apps import binding, tracing
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.execution.units import HOSTED
from hillgraph.runtime.git.user_repo import Repository
from hillgraph.runtime.journal import runs
from hillgraph.runtime.text.files import remove

Prompt = str | Mapping[str, str]
Function = Callable[..., Any]
_FILE = "prompts.yaml"


@dataclass(frozen=True, repr=False)
class Result:
    prompt: Any  # as it was given, unless the outcome is `confirmed` or `dev_only`
    summary: dict[str, Any]

    def __repr__(self) -> str:
        return f"Result(outcome={self.summary['outcome']!r}, prompt={self.prompt!r})"


def _lines(cases: Any, name: str) -> str:
    """From dicts, pairs, LangSmith's examples, a data frame or a Hugging Face data set."""
    if hasattr(cases, "to_json") and hasattr(cases, "iloc"):
        cases = json.loads(cases.to_json(orient="records", double_precision=15))
    if isinstance(cases, Mapping) or not isinstance(cases, Iterable):
        raise InputError(f"`{name}` takes a list of dicts or of (input, expected) pairs, or a file's path.")
    lines = []
    for row in cases:
        is_pair = isinstance(row, tuple | list) and len(row) == 2
        fields = {"input": row[0], "expected": row[1]} if is_pair else row
        lines.append(json.dumps(fields, default=tracing.plain) + "\n")
    return "".join(lines)


def _as_given(prompt: Prompt, text: str) -> Any:
    texts = yaml.safe_load(text)
    return texts["prompt"] if isinstance(prompt, str) else texts


def _require_clear(function: Any, columns: Set[str], role: str, synonyms: Mapping[str, str]) -> None:
    """A column must not take the place of the reply, or of the prompt, in silence."""
    names = inspect.signature(function).parameters if callable(function) else {}
    if (asked := names.keys() & {role, *synonyms[role].split()}) and asked <= columns - {role}:
        raise TypeError(f"its parameter `{min(asked)}` is also a column. Call the {role} `{role}`.")


def _call_task(task: Function, prompt: Prompt, request: list[Any]) -> Any:
    files, given, columns = request
    texts = _as_given(prompt, files[_FILE])
    columns, named = (
        columns | (given if isinstance(given, dict) else {}),
        {} if isinstance(texts, str) else texts,
    )
    _require_clear(task, columns.keys() - named.keys(), "prompt", binding.TASK)
    return binding.by_name(task, columns | named | {"prompt": texts, "input": given}, binding.TASK)


def _call_metric(metric: Function, values: dict[str, Any]) -> Any:
    _require_clear(metric, values["data"].keys() - values.keys(), "output", binding.SCORER)
    return binding.call_scorer(metric, values["data"] | values)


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
    section = {key: settings.pop(key) for key in PromptSettings.model_fields if key in settings}
    files, functions = _files(prompt, cases, section), _functions(prompt, task, metric, section)
    actors = model if isinstance(model, Mapping) else {} if model is None else {"default": model}
    if named := {role: one for role, one in actors.items() if isinstance(one, str | Mapping)}:
        settings["models"] = settings.get("models", {}) | named
    host = api.host_for({role: one for role, one in actors.items() if role not in named}, (), None)
    resume, answer = settings.pop("resume", None), settings.pop("answer", None)
    config = settings | {"prompt": section} | ({"agent": agent} if agent else {})
    more = {"run": resume, "max_iterations": settings.get("max_iterations")} if resume else {}
    repo, view = _repository(files, resume), View(quiet=not progress)
    try:
        with view.showing():
            given = api.input_for(repo, None, None if resume else config, None, **more)
            summary = api.carry(given, replace(host, functions=functions), answer, view.on_event)
    except InputError as error:  # a notebook would bury the message under LangGraph's frames
        raise InputError(str(error)) from None
    finally:
        if not runs.all_runs(repo):
            remove(repo)
    view.say("\n".join([_ending(summary), *printing.measured_lines(summary)]))
    is_better = summary["outcome"] in ("confirmed", "dev_only")
    text = Repository(repo).git("show", f"{summary['branch']}:{_FILE}") if is_better else files[_FILE]
    return Result(_as_given(prompt, text), summary)


def _ending(summary: Mapping[str, Any]) -> str:
    resume = f"Go on with `resume={summary['run']!r}`"
    if summary["question"]:
        return f"{printing.question_text(summary['question'])}\n{resume}, and `answer='accept'` or `'keep'`."
    stopped = f"Stopped early: {summary['termination_detail'].rstrip('.')}. {resume}."
    return f"Outcome: {summary['outcome']}. {summary['conclusion']}" if summary["outcome"] else stopped


def _files(prompt: Prompt, cases: Any, section: dict[str, Any]) -> dict[str, str]:
    """Of the repository. They are named in `section`."""
    texts = {"prompt": prompt} if isinstance(prompt, str) else prompt
    if not (texts and isinstance(texts, Mapping) and all(isinstance(one, str) for one in texts.values())):
        raise InputError("`prompt` takes a text, or a dict of texts.")
    if odd := [key for key in texts if not (isinstance(key, str) and re.fullmatch(r"\w([\w -]*\w)?", key))]:
        raise InputError(f"Name a prompt with letters, digits and spaces, and not {odd[0]!r}.")
    files = {_FILE: yaml.safe_dump(dict(texts), default_style="|", allow_unicode=True, sort_keys=False)}
    section |= {"candidate": [f"{_FILE}:{name}" for name in texts], "corpus": cases}
    for key in {"corpus", "holdout", "examples"} & section.keys():
        if isinstance(given := section[key], str | Path):
            section[key] = str(Path(given).expanduser().resolve())
        elif key == "corpus" or isinstance(given, Iterable):
            section[key] = f"{'cases' if key == 'corpus' else key}.jsonl"
            files[section[key]] = _lines(given, Path(section[key]).stem)
    return files


def _functions(prompt: Prompt, task: Any, metric: Any, section: dict[str, Any]) -> dict[str, Function]:
    """For the host. They are named in `section`."""
    functions: dict[str, Function] = {}
    if task:
        if not callable(task):
            raise InputError("`task` takes a function of the prompt and one input.")
        section["app"] = f"{HOSTED}task"
        functions[section["app"]] = partial(_call_task, task, prompt)
    metrics = metric if isinstance(metric, list | tuple) else [metric] * (metric is not None)
    for n, one in enumerate(metrics, 1):
        if callable(one) or hasattr(one, "evaluate_run"):
            functions[function := f"{HOSTED}metric{n}"] = partial(_call_metric, one)
            one = {"name": f"metric {n}" if metrics[1:] else "metric", "function": function}
        section["dimensions"] = [*section.get("dimensions", ()), one]
    return functions


def _repository(files: Mapping[str, str], resume: str | None) -> Path:
    if resume:
        repo = Path(runs.origin(runs.find(Path(), resume))[1])
        with suppress(OSError):
            if all((repo / name).read_bytes() == text.encode() for name, text in files.items()):
                return repo
        raise InputError(f"Run {resume} began with another prompt or other cases. Pass those, or start anew.")
    (repo := runs.home() / "prompts" / runs.new_id()).mkdir(parents=True, mode=0o700)
    for name, text in files.items():
        (repo / name).write_bytes(text.encode())
    return examples.committed(repo, "The first prompt")
