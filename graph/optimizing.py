"""A prompt job for a caller who has texts, cases and functions, and no repository: it makes one for them."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from hillgraph import examples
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


def _call_task(task: Function, prompt: Prompt, request: list[Any]) -> Any:
    files, given, columns = request
    texts = _as_given(prompt, files[_FILE])
    values = columns | (given if isinstance(given, dict) else {}) | ({} if isinstance(texts, str) else texts)
    return binding.by_name(task, values | {"prompt": texts, "input": given}, binding.TASK)


def _call_metric(metric: Function, values: dict[str, Any]) -> Any:
    return binding.call_scorer(metric, values["data"] | values)


def optimize(
    prompt: Prompt,
    cases: Any,
    metrics: Mapping[str, Any],
    task: Function | None,
    actors: Mapping[str, Any],
    settings: dict[str, Any],
    on_event: Callable[[dict[str, Any]], None],
) -> Result:
    """`actors` are by role. `settings` are keys of the config or of its `prompt` section, and `resume`."""
    texts = {"prompt": prompt} if isinstance(prompt, str) else prompt
    if not (texts and isinstance(texts, Mapping) and all(isinstance(one, str) for one in texts.values())):
        raise InputError("`prompt` takes a text, or a dict of texts.")
    if odd := [
        name for name in texts if not (isinstance(name, str) and re.fullmatch(r"\w[\w -]*\w|\w", name))
    ]:
        raise InputError(f"Name a prompt with letters, digits and spaces, and not {odd[0]!r}.")
    if not callable(task or print):
        raise InputError("`task` takes a function of the prompt and one input.")
    files = {_FILE: yaml.safe_dump(dict(texts), default_style="|", allow_unicode=True, sort_keys=False)}
    section = {key: settings.pop(key) for key in PromptSettings.model_fields if key in settings}
    section |= {"candidate": [f"{_FILE}:{name}" for name in texts], "corpus": cases}
    for key in {"corpus", "holdout", "examples"} & section.keys():
        if isinstance(given := section[key], str | Path):
            section[key] = str(Path(given).expanduser().resolve())
        elif key == "corpus" or isinstance(given, Iterable):
            section[key] = f"{'cases' if key == 'corpus' else key}.jsonl"
            files[section[key]] = _lines(given, Path(section[key]).stem)
    functions = {f"{HOSTED}task": partial(_call_task, task, prompt)} if task else {}
    section |= {"app": f"{HOSTED}task"} if task else {}
    for number, (name, metric) in enumerate(metrics.items(), 1):
        if callable(metric) or hasattr(metric, "evaluate_run"):
            functions[function := f"{HOSTED}metric{number}"] = partial(_call_metric, metric)
            metric = {"name": name, "function": function}
        section["dimensions"] = [*section.get("dimensions", ()), metric]

    named = {role: one for role, one in actors.items() if isinstance(one, str | Mapping)}
    host = api.host_for({role: one for role, one in actors.items() if role not in named}, (), None)
    resume, answer = settings.pop("resume", None), settings.pop("answer", None)
    repo = _repository(files, resume)
    try:
        config = (
            settings | {"prompt": section} | ({"models": settings.get("models", {}) | named} if named else {})
        )
        more = {"run": resume, "max_iterations": settings.get("max_iterations")} if resume else {}
        given = api.input_for(repo, None, None if resume else config, None, **more)
        summary = api.carry(given, replace(host, functions=functions), answer, on_event)
    finally:
        if not runs.all_runs(repo):
            remove(repo)
    is_better = summary["outcome"] in ("confirmed", "dev_only")
    text = Repository(repo).git("show", f"{summary['branch']}:{_FILE}") if is_better else files[_FILE]
    return Result(_as_given(prompt, text), summary)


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
