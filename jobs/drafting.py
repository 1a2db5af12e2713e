"""What `hillgraph draft` asks of a job: `draft(subject, context, bench) -> Drafted` in its `drafting.py`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from hillgraph.jobs.protocol import Check, Config, InputError


@dataclass(frozen=True)
class Subject:
    folder: str  # from the repository's root
    name: str  # empty for words that were given in place of a file
    text: str
    settings: Callable[[str, dict[str, Any]], Config]  # as a run would read these, were they in that file

    @property
    def path(self) -> str:
        return str(PurePosixPath(self.folder, self.name))


@dataclass(frozen=True)
class Drafted:
    files: Mapping[str, str]  # all new
    checks: Sequence[Check]  # what trying them showed
    then: str  # what the person does next


def in_the_way(path: str) -> InputError:
    return InputError(f"{path} is there already, and a draft overwrites nothing. Move it away first.")
