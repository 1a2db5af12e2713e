"""What the program around the graph provides. None of it can be checkpointed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool

from hillgraph.engine.run.state import State
from hillgraph.jobs.protocol import InputError, Job, JobContext
from hillgraph.runtime.journal import runs


@dataclass(frozen=True)
class Host:
    models: Mapping[str, BaseChatModel] = field(default_factory=dict)
    search_tools: Sequence[BaseTool] = ()
    job: Callable[[JobContext], Job] | None = None
    repos: Sequence[Path] | None = None  # if set, only these, and only with their own config files
    trusts_caller: bool = True  # if not, the input's `max_iterations` can only lower the config's
    resumes: bool = False  # the input's `run` is meant, so settings beside it start no new one
    is_aside: bool = False  # the run's folder is laid out already, and its base may be a mutator's work
    rival: str = ""  # the run's folder is laid out already, only to compare this commit with its base
    tolerance: tuple[float, float] = (0, 0)  # of the rival's loss: an amount, and a share of the base's score
    functions: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)  # by `Invoke.app`

    def folder_of(self, state: State) -> Path:
        """The folder of the run that a thread's state names. A caller can edit that state."""
        repo = Path(state["repo"])
        if self.repos is not None and repo not in self.repos:
            raise InputError(f"This server works only on: {', '.join(map(str, self.repos))}.")
        folder = runs.run_dir(repo, state["run"] or "")
        if not (folder / "config.json").exists():
            raise InputError(f"Run {folder.name} is not in {folder.parent} any more. Start a new one.")
        return folder
