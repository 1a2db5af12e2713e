"""Name a run's measurements, and find them again in its history.

The nth of a series is `NAME.n`, whenever the run reaches that point. So a resumed run repeats none.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NotRequired

from typing_extensions import TypedDict  # on Python 3.11, pydantic makes no schema of typing's

from hillgraph.runtime.git.store import Tree
from hillgraph.runtime.journal.history import History
from hillgraph.runtime.journal.values import Attempt, Scorecard, Split
from hillgraph.runtime.stats.series import Series, failure_rate

Purpose = Literal["baseline", "probe", "candidate", "incumbent", "confirm"]


class Request(TypedDict):
    """For one measurement of one tree. Its id is the same whenever the run reaches the same point."""

    id: str
    revision: str
    purpose: Purpose
    split: Split
    round: int
    iteration: int | None
    cases: NotRequired[list[str]]


@dataclass(frozen=True)
class Measurement:
    """One measurement of one tree, as its job sees it."""

    tree: Tree
    purpose: Purpose
    history: History
    split: Split = "dev"
    round: int = 0  # above 0 when the same tree is measured again
    attempt: Attempt | None = None  # for `candidate` and `incumbent`
    parent: Tree | None = None  # for `candidate`: the result branch that it sits on
    baseline: Scorecard | None = None  # the start's first score on this split, once there is one
    befores: Sequence[Scorecard] = ()  # the attempt's measurements so far: of the incumbent,
    afters: Sequence[Scorecard] = ()  # and of the candidate
    cases: Sequence[str] = ()  # for a referee with `cases`: the only tuning cases that need to run, if any


def scored(history: History, name: str) -> list[Scorecard]:
    cards: list[Scorecard] = []
    while card := history.cards.get(f"{name}.{len(cards)}"):
        cards.append(card)
    return cards


def series(history: History, name: str, *, on_trial: bool = False) -> Series:
    """A crashed candidate or baseline that calls models is not measured again: each call had its retries."""
    is_dear = "baseline" in history.costs and history.costs["baseline"][1].calls > 0
    repeats = not is_dear or name.startswith("confirm") or name.endswith("before")
    usual = failure_rate(history.trusted_failures, history.trusted_measurements) if on_trial else None
    return Series(scored(history, name), usual, repeats)


def next_of(
    history: History,
    name: str,
    revision: str,
    purpose: Purpose,
    split: Split = "dev",
    iteration: int | None = None,
) -> Request:
    """The request for a series' next measurement. After a failure, it repeats that round."""
    so_far = Series(scored(history, name))
    id, turn = f"{name}.{len(so_far.drawn)}", len(so_far.drawn) - len(so_far.failures)
    return Request(id=id, revision=revision, purpose=purpose, split=split, round=turn, iteration=iteration)
