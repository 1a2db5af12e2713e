"""Load a run's settings, from `hillgraph.yaml` or another tool's file, and the job that they name."""

import importlib
from collections.abc import Mapping
from inspect import isclass
from pathlib import Path
from typing import Any, get_args

from hillgraph.formats.configs import finding
from hillgraph.jobs.config import Config
from hillgraph.jobs.loading import keys, subfolders
from hillgraph.jobs.loading.idle_keys import refuse_idle_keys
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.git.store import Tree
from hillgraph.runtime.journal import runs
from hillgraph.runtime.settings import Section, plain_key, validated
from hillgraph.runtime.text.files import read_text
from hillgraph.runtime.text.structured import load_bare, load_json

JOBS = ("metric", "prompt", "skills", "contract")
_READERS = {
    "hs:loop": "hillgraph.formats.configs.hs_loop",
    "hacker": "hillgraph.formats.configs.hacker",
    "lab": "hillgraph.formats.configs.lab",
    "promptfoo": "hillgraph.formats.configs.promptfoo",
    "easyharness": "hillgraph.jobs.contract.source",
}
_REQUIRED = {
    "goal": "Goal (what should improve)",
    "scope": "Scope (globs of the files that may change)",
    "metric.command": "Verify (a command that prints one number)",
}


class MissingFields(InputError):
    def __init__(self, name: str, fields: Mapping[str, str]) -> None:
        listed = "".join(f"\n  {key}: {question}" for key, question in fields.items())
        super().__init__(f"{name} lacks required fields. Add them, or run at a terminal to be asked:{listed}")
        self.fields = fields


def job_class(config: Config) -> Any:
    name = "behaviour" if config.skills and config.skills.behaviour else str(config.job)
    return getattr(importlib.import_module(f"hillgraph.jobs.{name}.job"), f"{name.title()}Job")


def completed(config: Config, base: Tree, opener: Any) -> Config | None:
    """With what only a model can add: the marking of a plan that no reader fits. Or else None."""
    if not config.contract or config.origin.marking:
        return None
    marking = importlib.import_module("hillgraph.jobs.contract.marking").marking_for(
        base, config.contract, opener
    )
    origin = config.origin.model_copy(update={"marking": marking})
    return config.model_copy(update={"origin": origin}) if marking else None


def started_in(folder: str | Path, inline: dict[str, Any] | None) -> dict[str, Any] | None:
    """`inline`, with a note for `load` if the user stands below the repository's root."""
    below = Path(folder).expanduser().resolve().relative_to(runs.repository_root(folder))
    return {**(inline or {}), "origin": {"folder": str(below)}} if below.name else inline


def read_source(path: Path, repo: Path) -> dict[str, Any]:
    text = read_text(path)
    tool = finding.tool_of(path, text)
    if tool in _READERS:
        data = importlib.import_module(_READERS[tool]).read(path, repo)
    else:
        data = (load_json if path.suffix == ".json" else load_bare)(text, path.name) or {}
    if not isinstance(data, dict):
        raise InputError(f"{path.name}: expected `key: value` lines, such as `goal: ...`.")
    real = path.resolve()
    shown = real.relative_to(repo) if real.is_relative_to(repo) else real
    return {**data, "origin": {"tool": tool, "path": str(shown)}}


def _get(data: object, dotted: str) -> Any:
    for key in dotted.split("."):
        if isinstance(data, dict):
            data = next((value for name, value in data.items() if plain_key(name) == plain_key(key)), None)
    return data


def _dotted(data: Mapping[str, Any]) -> list[str]:
    """The keys that hold something, each as `section.key`."""
    inner = {key: _dotted(value) if isinstance(value, dict) else [""] for key, value in data.items() if value}
    return [f"{plain_key(key)}.{rest}".rstrip(".") for key, rests in inner.items() for rest in rests]


def _section(parent: type[Section] | None, key: str) -> type[Section] | None:
    fields = parent.model_fields.items() if parent else ()
    annotations = (field.annotation for name, field in fields if plain_key(name) == plain_key(key))
    kinds = (kind for annotation in annotations for kind in (annotation, *get_args(annotation)))
    return next((kind for kind in kinds if isclass(kind) and issubclass(kind, Section)), None)


def merged(
    data: Mapping[str, Any], overrides: Mapping[str, Any], section: type[Section] | None = Config
) -> dict[str, Any]:
    """`overrides` laid over `data`, however each spells its keys, and keeping what a shorthand said."""
    result = {key: value for key, value in data.items() if plain_key(key) not in map(plain_key, overrides)}
    for key, value in overrides.items():
        old, inner = _get(data, key), _section(section, key)
        if inner and isinstance(old, str):
            old = inner.shorthand(old)
        are_tables = isinstance(old, dict) and isinstance(value, dict)
        result[key] = merged(old, value, inner) if are_tables else value
    return result


def load(
    repo: Path,
    file: str | None,
    inline: Mapping[str, Any],
    *,
    own_job: bool = False,
    only_measures: bool = False,
) -> Config:
    """`inline` is laid over the file. It stands alone if no file is named and it describes a job itself."""
    alone = not file and (own_job or any(_get(inline, key) for key in ("job", "goal")))
    start = _get(inline, "origin.folder") or ""
    try:
        path = None if alone else finding.locate(repo, start, file)
    except InputError:
        if not any(_get(inline, job) for job in JOBS):
            raise
        path = None
    name = path.name if path else "config"
    data = merged(read_source(path, repo) if path else {}, inline)
    if path and (overridden := _dotted({key: value for key, value in inline.items() if key != "origin"})):
        data["origin"]["overridden"] = overridden
    if only_measures and _job_of(data) == "metric":
        unneeded = {"goal": "compare two commits", "scope": ["**"]}
        data = merged(data, {key: value for key, value in unneeded.items() if not _get(data, key)})
    config = validated(Config, data, name) if own_job else _for_built_in_job(data, name)
    keys.as_meant(config, repo, name)
    subfolders.anchor(config, repo, start)
    return config


def _job_of(data: Mapping[str, Any]) -> str:
    present = (job for job in JOBS if _get(data, job) is not None)
    return str(_get(data, "job") or next(present, "metric")).strip().lower()


def _for_built_in_job(data: dict[str, Any], name: str) -> Config:
    """The settings must hold all that their job needs, and nothing that it would ignore."""
    job = _job_of(data)
    if job == "metric" and (missing := {key: ask for key, ask in _REQUIRED.items() if not _get(data, key)}):
        validated(Config, merged(data, {"metric": {"command": "-"}}), name)  # a misspelt key explains more
        raise MissingFields(name, missing)
    config = validated(Config, data | {job: {}} if job in JOBS and _get(data, job) is None else data, name)
    if other := next((other for other in JOBS if other != job and getattr(config, other)), None):
        raise InputError(f"{name}: `{other}` does not apply to a {job} job. Keep the settings of one job.")
    refuse_idle_keys(config, job, name)
    return config.model_copy(update={"job": job})


def with_actors(config: Config, model: str | None, agent: str | None) -> Config:
    """`--model` takes every role, and `--agent` the mutator alone. An endpoint set for the default stays."""
    data = config.model_dump(exclude_unset=True)
    if model:
        default = data.get("models", {}).get("default") or {}
        endpoint = {key: default[key] for key in ("base_url", "api_key_env") if key in default}
        if default.get("name") != model:
            default = {"name": model} if model.startswith("local:") else {**endpoint, "name": model}
        off = {"challenger": False} if config.models.challenger is False else {}
        data |= {"models": {"default": default, **off}, "agent": None}
    if agent:
        kept = {"timeout_seconds": config.agent.timeout_seconds} if config.agent else {}
        data |= {"agent": {**kept, "command": agent}, "models": {**data.get("models", {}), "ladder": []}}
    return validated(Config, data, "config") if model or agent else config
