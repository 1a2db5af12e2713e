"""Refuse a setting that would have no effect, since whoever wrote it expects it to have one."""

from functools import reduce

from hillgraph.jobs.config import Config
from hillgraph.runtime.errors import InputError

_OF_A_NUMBER = ("guard.direction", "guard.name", "guard.extract_pattern", "guard.tolerance")
_OF_CASES = ("seed", "models.worker", "models.judge", "workers.concurrency", "workers.url")
_PLAIN_GUARD = dict.fromkeys(
    (*_OF_A_NUMBER, "guard.mode", "guard.rework"), "Its guard is a command that passes or fails."
)
# By job, the keys that it does not read, and what to say of each.
_IDLE = {
    "metric": dict.fromkeys((*_OF_CASES, "models.reviewer"), ""),
    "prompt": _PLAIN_GUARD | {"models.reviewer": "", "scope": "Only `prompt.candidate` may change."},
    "skills": _PLAIN_GUARD | {"models.reviewer": ""},
    "contract": dict.fromkeys((*_OF_CASES, "noise", "search.strategy"), "")
    | {"guard": "Its guards are `contract.test`, `contract.lint` and `contract.build`."},
}


def refuse_idle_keys(config: Config, job: str, file: str) -> None:
    why = {key: f"in a {job} job. {advice}".strip() for key, advice in _IDLE[job].items()}
    if job not in ("metric", "contract") and config.models.challenger:
        why["models.challenger"] = f"in a {job} job."
    if job == "metric" and config.guard and config.guard.mode == "pass_fail":
        why |= dict.fromkeys(_OF_A_NUMBER, "unless `guard.mode` is `metric`.")
    if config.models.ladder[1:] and job != "contract" and not (config.guard and config.guard.rework):
        why["models.ladder"] = "beyond its first entry, as nothing is tried twice. Use `models.mutator`."
    if mutators := [key for key in ("models.ladder", "agent", "models.mutator") if _is_set(config, key)]:
        why |= dict.fromkeys(mutators[1:], f"beside `{mutators[0]}`, which names the mutator too.")
    for key in ("agent", *(f"models.{role}" for role in type(config.models).model_fields)):
        if getattr(_at(config, key), "command", None):
            options = (f"{key}.{name}" for name in ("temperature", "max_tokens", "tools", "max_calls"))
            why |= dict.fromkeys(options, "on an agent command, which takes its own flags.")
    if idle := [key for key in why if _is_set(config, key)]:
        raise InputError("\n".join(f"{file}: remove `{key}`. It has no effect {why[key]}" for key in idle))


def _at(config: object, key: str) -> object:
    return reduce(lambda section, name: getattr(section, name, None), key.split("."), config)


def _is_set(config: Config, key: str) -> bool:
    """To something other than its default."""
    parent, _, name = key.rpartition(".")
    section = _at(config, parent) if parent else config
    fields = getattr(type(section), "model_fields", {})
    return name in fields and getattr(section, name) != fields[name].default
