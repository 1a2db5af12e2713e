"""Where a fork starts: a commit of another run, with the attempts that were decided by then."""

import re
from dataclasses import dataclass
from pathlib import Path

from hillgraph.engine.lifecycle import resuming
from hillgraph.jobs.config import Config, frozen_config
from hillgraph.runtime.errors import InputError
from hillgraph.runtime.journal import runs
from hillgraph.runtime.journal.history import History
from hillgraph.runtime.journal.log import history_of
from hillgraph.runtime.journal.values import Attempt
from hillgraph.runtime.journal.witnesses import Challenge
from hillgraph.runtime.report import scrutiny
from hillgraph.runtime.text.formatting import count

_CAVEAT = "This run builds on"


@dataclass(frozen=True)
class Point:
    folder: Path
    history: History
    commit: str
    attempts: list[Attempt]  # that the fork inherits
    name: str
    warnings: list[str]

    @property
    def config(self) -> Config:
        return frozen_config(self.folder)

    @property
    def witnesses(self) -> Challenge:
        """Those that stand, under the run's name. One that tests a plan's task stays with its attempt."""
        run, standing = self.folder.name, (each for each in self.history.standing if not each.target)
        files = {f"{run}-{name}": text for name, text in scrutiny.files(self.history).items()}
        moved = [each.model_copy(update={"attempt": 0, "script": f"{run}-{each.name}"}) for each in standing]
        return Challenge(by=run, files=files, witnesses=moved)

    def is_edited(self, repo: Path) -> bool:
        """Whether the config file has changed since that run began."""
        try:
            return bool(resuming.edited(self.folder, repo, self.config))
        except InputError:
            return (repo / (self.config.origin.path or "")).is_file()


def caveats(history: History) -> list[str]:
    """The warnings that a run builds on an attempt which was not kept, however many forks ago."""
    return [notice for notice in history.notices if notice.startswith(_CAVEAT)]


def point(repo: Path, given: str) -> Point:
    """`RUN` is its result, `RUN:N` its attempt N, and `RUN@K` its branch once K attempts were decided."""
    if not (found := re.fullmatch(r"([^:@]+)(?:([:@])([0-9]{1,9}))?", given.strip())):
        raise InputError(f"Cannot fork from {given!r}. Give a run's id, and for one attempt, `RUN:3`.")
    history = history_of(folder := runs.own(repo, found[1]))
    attempts, n = list(history.attempts), int(found[3] or 0)
    if found[2] == ":" and n:
        numbers = [attempt.iteration for attempt in attempts]
        if n not in numbers:
            made = count(len(numbers), "attempt")
            raise InputError(f"Run {folder.name} has no decided attempt {n}: it has {made}.")
        attempts = attempts[: numbers.index(n) + 1]
        if (last := attempts[-1]).status != "accepted":
            return _not_kept(folder, history, attempts, last)
    elif found[2]:
        attempts = attempts[:n]
    kept = [attempt for attempt in attempts if attempt.status == "accepted"] if found[2] else history.accepted
    best = (
        kept[-1].change.commit
        if found[2] and kept and kept[-1].change
        else history.base
        if found[2]
        else history.best
    )
    tips = [best, *(tip for tip, (its_best, _) in history.tips.items() if its_best == best)]
    name = f"{folder.name}:{kept[-1].iteration if kept else 0}"
    return Point(folder, history, tips[-1], attempts, name, caveats(history))


def _not_kept(folder: Path, history: History, attempts: list[Attempt], last: Attempt) -> Point:
    name = f"{folder.name}:{last.iteration}"
    if not last.change or last.status in ("tampered", "rejected"):
        raise InputError(
            f"Attempt {last.iteration} is {last.status}, so a fork cannot start there. Choose another."
        )
    warning = (
        f"{_CAVEAT} {name}, which was {last.status}. So its gain is not over your own commit, "
        "which may be better. `hillgraph compare` can measure that."
    )
    return Point(folder, history, last.change.commit, attempts, name, [*caveats(history), warning])
