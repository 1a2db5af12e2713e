"""What the graph asks of a job: four methods, and a few that have defaults.

A job holds no state of its own: each answer is a function of its arguments, so a resumed run gets the
same one. It raises `InputError` for bad input, and never commits, journals or runs a command itself.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from hillgraph.jobs.config import Config
from hillgraph.jobs.policy import Policy
from hillgraph.jobs.referees.measurements import Measurement, Purpose
from hillgraph.jobs.referees.pass_or_fail import PassOrFail
from hillgraph.jobs.referees.referee import Cases, Referee, RunView
from hillgraph.jobs.referees.repeats import Repeats
from hillgraph.jobs.reporter import Document, Reporter
from hillgraph.jobs.rules import Rules
from hillgraph.runtime.agents.brief import Ask, Brief, Edit
from hillgraph.runtime.errors import CallFailed, InputError
from hillgraph.runtime.execution.units import Bench, Call, Chat, Command, Invoke, Task, Unit
from hillgraph.runtime.git.store import Tree
from hillgraph.runtime.journal.history import History
from hillgraph.runtime.journal.records import FORMAT
from hillgraph.runtime.journal.values import (
    Answer,
    Attempt,
    Change,
    Check,
    EvidenceCard,
    Gain,
    Output,
    Question,
    Scorecard,
    Split,
    Stop,
    Target,
    Verdict,
)
from hillgraph.runtime.llm.roles import Models
from hillgraph.runtime.stats.bounds import Bound
from hillgraph.runtime.stats.comparison import Comparison
from hillgraph.runtime.text.masking import mask

# fmt: off
__all__ = [  # all that a job needs  # noqa: RUF022
    "Job", "JobContext", "Policy", "Config", "Models", "Rules", "Check", "InputError", "CallFailed", "mask",
    "History", "Attempt", "Change", "Answer", "Tree", "Target", "Question", "Stop", "Document", "Reporter",
    "EvidenceCard", "Brief", "Ask", "Edit", "Measurement", "Purpose", "Split", "Unit", "Command", "Chat",
    "Call", "Invoke", "Task", "Bench", "Output", "Scorecard", "Comparison", "Gain", "Verdict", "Bound",
    "Referee", "Repeats", "PassOrFail", "Cases", "RunView", "Guard",
]
# fmt: on


@dataclass(frozen=True)
class JobContext:
    """What a job is built from."""

    config: Config
    repo: Path  # the user's checkout: for what they steer while a run is live, and never written
    base: Tree  # the commit that the run started from
    models: Models
    pinned: Callable[[str], Path]  # a copy, made once a run, of a file or folder that may be untracked
    commits: Callable[[str, int], list[str]]  # the latest subjects up to a commit
    journal_format: int = FORMAT  # of the run, which has to go on as the release that began it would
    base_commit: str = "HEAD"
    direction: Callable[[], Literal["higher", "lower"] | None] = lambda: None  # the run's, once it is scored
    listed: Callable[[str], bytes] | None = None  # promptfoo's own list of a config's tests, made once a run


def _first_failure(outputs: Mapping[str, Output]) -> str | None:
    failed = ((name, output) for name, output in outputs.items() if not output.ok)
    return next((mask(f"the {name} {o.ending}\n{o.text}{o.stderr}") for name, o in failed), None)


@dataclass(frozen=True)
class Guard:
    """Commands that a tree has to pass, and what their outputs hold against it."""

    commands: Sequence[Command] = ()
    failure: Callable[[Mapping[str, Output]], str | None] = _first_failure


class Job(ABC):
    policy = Policy()
    reporter = Reporter()

    def __init__(self, context: JobContext) -> None:
        self.context, self.config = context, context.config
        for owner, name in ((Referee, "decide"), (Referee, "breach"), (Guard, "guards")):
            if hasattr(self, name):  # it would never be called, and the run would keep what it refuses
                raise InputError(
                    f"Move {type(self).__name__}.{name} to a {owner.__name__}. See CHANGELOG.md."
                )

    # One attempt, in this order

    @abstractmethod
    def next(self, tree: Tree, history: History) -> Target | Question | Stop:
        """What to do with the result branch's tree. The graph applies the caps itself."""

    @abstractmethod
    def brief(self, tree: Tree, attempt: Attempt, history: History) -> Brief:
        """What the mutator is told. `tree` is where the attempt starts."""

    @abstractmethod
    def units(self, measurement: Measurement, outputs: Mapping[str, Output]) -> Sequence[Unit]:
        """What to run. It is asked again until each unit has an output, so work can come in stages."""

    @abstractmethod
    def score(self, measurement: Measurement, outputs: Mapping[str, Output]) -> Scorecard: ...

    # Optional

    def referee(self, run: RunView) -> Referee:
        """What turns scorecards into verdicts."""
        return Repeats(run)

    def commands(self) -> dict[str, str]:
        """Every shell command of the job's, by name, to be screened before any runs."""
        return {}

    def check(self) -> list[Check]:
        """Preconditions that need no measurement."""
        return []

    def evidence(self, tree: Tree, target: Target, history: History) -> list[EvidenceCard]:
        """Cards from the job's own records, to go with local memory."""
        return []

    def rules(self, target: Target | None) -> Rules:
        """What may change: for one target, or for the run as a whole."""
        harness = self.config.harness
        return Rules(self.config.scope, harness.sealed, harness.frozen, harness.hidden)

    def validate(self, before: Tree, after: Tree, attempt: Attempt, history: History) -> str | None:
        """Why a candidate that keeps the rules is refused without being measured, if it is."""
        return None

    def guarded_by(self, history: History) -> Guard:
        """What `apply` runs on the merged files, before it touches the user's.

        Unless a job overrides this, it is the config's `guard`, which the graph also runs on each candidate.
        """
        usual = history.baseline.stages.get("guard") if history.baseline else None
        if not (guard := self.config.guard):
            return Guard()
        return Guard([Command("guard", guard.command, keep=20_000, kind="guard", usual=usual)])
