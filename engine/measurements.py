"""Name a run's measurements, and find them again in its history.

The nth of a series is `NAME.n`, whenever the run reaches that point. So a resumed run repeats none.
"""

from hillgraph.engine.state import Request
from hillgraph.jobs.protocol import History, Purpose, Scorecard, Split
from hillgraph.runtime.stats.series import Series, failure_rate


def scored(history: History, name: str) -> list[Scorecard]:
    cards: list[Scorecard] = []
    while card := history.cards.get(f"{name}.{len(cards)}"):
        cards.append(card)
    return cards


def series(history: History, name: str, *, on_trial: bool = False) -> Series:
    """A candidate or a baseline that calls models is not measured again: each call has had its retries."""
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
    """One that replaces a failed measurement is the same round over again."""
    so_far = Series(scored(history, name))
    id, turn = f"{name}.{len(so_far.drawn)}", len(so_far.drawn) - len(so_far.failures)
    return Request(id=id, revision=revision, purpose=purpose, split=split, round=turn, iteration=iteration)
