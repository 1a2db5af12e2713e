"""What `hillgraph draft` asks of a job. A job that can draft has a `draft` function in its `drafting.py`."""

import importlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hillgraph.jobs import loading, subfolders
from hillgraph.jobs.config import validated
from hillgraph.jobs.protocol import Bench, Check, Config, InputError, JobContext
from hillgraph.runtime.text.files import read_text


@dataclass(frozen=True)
class Subject:
    job: str
    folder: str  # from the repository's root
    name: str  # empty for words that were given in place of a file
    text: str

    @property
    def path(self) -> str:
        return Path(self.folder, self.name).as_posix()


@dataclass(frozen=True)
class Drafted:
    files: Mapping[str, str]  # all new
    checks: Sequence[Check]  # what trying them showed
    then: str  # what the person does next


def subject(repo: Path, given: str) -> Subject:
    is_file = os.path.isfile(given)
    if not is_file and (len(given.split()) < 3 or Path(given).suffix in (".md", ".json", ".txt")):
        raise InputError(f"{given} is not a file. Name one, or give a goal as a sentence in quotes.")
    folder, name = (Path(given).parent.resolve(), Path(given).name) if is_file else (Path.cwd().resolve(), "")
    if not folder.is_relative_to(repo):
        raise InputError(f"{given} is outside the repository. Move it in.")
    if name.lower() == "skill.md":
        raise InputError(f"{given} is a skill, and only a plan's contract can be drafted. Name a plan.")
    text = read_text(folder / name) if is_file else given
    if not text.strip():
        raise InputError(f"{given} is empty. Write a plan or a goal in it.")
    return Subject("contract", folder.relative_to(repo).as_posix(), name, text)


def settings(repo: Path, subject: Subject) -> Config:
    """The repository's own config, for its models, its workspace and what it hides."""
    folders = [repo / folder for folder in (Path(subject.folder), *Path(subject.folder).parents)]
    paths = (folder / name for folder in folders for name in ("hillgraph.yaml", "hillgraph.yml"))
    path = next(filter(Path.is_file, paths), None)
    return loading.load(repo, str(path), {}, own_job=True) if path else Config()


def where_it_runs(repo: Path, data: Mapping[str, Any], path: str) -> tuple[str, str]:
    """The folders that a run of this file would take its paths from, and run its commands in."""
    config = validated(Config, {**data, "origin": {"path": path}}, path)
    start = Path.cwd().resolve().relative_to(repo)
    subfolders.anchor(config, repo, start.as_posix() if start.name else "")
    return config.origin.folder, config.origin.workdir


def drafter(subject: Subject) -> Callable[[Subject, JobContext, Bench], Drafted]:
    module = importlib.import_module(f"hillgraph.jobs.{subject.job}.drafting")
    return module.draft  # type: ignore[no-any-return]


def in_the_way(path: str) -> InputError:
    return InputError(f"{path} is there already, and a draft overwrites nothing. Move it away first.")
