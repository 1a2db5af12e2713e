"""Which keys of the config hold paths and commands. List a new one here, so that it works in a monorepo."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from hillgraph.jobs.config import Config
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.execution.commandline import mistyped
from hillgraph.runtime.settings import Roles
from hillgraph.runtime.text.globs import comma_separated
from hillgraph.runtime.text.masking import mask

_SCRIPTS = ("prompt.validator", "prompt.dimensions", "prompt.hard_checks")
GLOBS = ("scope", "harness.sealed", "harness.frozen", "harness.hidden", "contract.test_files")
CARRIED = tuple(f"workspace.{key}" for key in ("copy_", "link", "readable", "writable", "cache"))
PLAN_FILES = ("contract.plan", "contract.contract", "contract.spec")
_PROMPT_FILES = ("prompt.candidate", "prompt.corpus", "prompt.holdout", "prompt.examples")
PATHS = (*_PROMPT_FILES, "skills.evals", "contract.learnings", "brief.context", "brief.template")
COMMANDS = (
    *(f"metric.{key}" for key in ("command", "build", "holdout", "profile")),
    *("guard.command", "skills.scorer", "workspace.setup"),
    *(f"contract.{key}" for key in ("test", "lint", "build", "browser.start")),
    *(f"{script}.command" for script in _SCRIPTS),
)
FUNCTIONS = (*(f"{script}.function" for script in _SCRIPTS), "prompt.app")
ACTORS = ("agent", *(f"models.{role}" for role in Roles.model_fields))


def _slots(config: Config, keys: Iterable[str]) -> Iterator[tuple[str, Any, str]]:
    """Each key that holds something, its section and its name there."""
    for key in keys:
        *way, name = key.split(".")
        sections: list[Any] = [config]
        for step in way:
            found = filter(None, (getattr(section, step) for section in sections))
            sections = [one for each in found for one in (each if isinstance(each, list) else [each])]
        yield from ((key, section, name) for section in sections if getattr(section, name))


def values(config: Config, keys: Iterable[str]) -> list[Any]:
    return [getattr(section, name) for _, section, name in _slots(config, keys)]


def rewrite(config: Config, keys: Iterable[str], change: Callable[[str], str]) -> None:
    for _, section, name in _slots(config, keys):
        old = getattr(section, name)
        if isinstance(old, str):
            setattr(section, name, change(old))
        elif isinstance(old, list) and name in section.model_fields_set:  # default globs hold everywhere
            setattr(section, name, list(map(change, old)))


def as_meant(config: Config, repo: Path, name: str) -> None:
    """Split the lists of paths that were typed as `a, b`, and refuse a command with pasted curly quotes."""
    homes = (repo, (repo / (config.origin.path or "x")).parent)

    def split(item: str) -> list[str]:
        is_one = any(os.path.lexists(home / item.lstrip("/").replace("\\", "")) for home in homes)
        return [item] if is_one else comma_separated(item)

    for _, section, field in _slots(config, (*GLOBS, *CARRIED, "brief.context")):
        items = getattr(section, field)
        items[:] = [one for item in items for one in split(item)]
    for key, section, field in _slots(config, (*COMMANDS, "notify", *(f"{a}.command" for a in ACTORS))):
        if problem := mistyped(command := getattr(section, field)):
            raise InputError(mask(f"{name}: {key}: in `{command[:200]}`, {problem}"))
