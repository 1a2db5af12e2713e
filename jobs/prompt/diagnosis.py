"""What a cycle works on: a batch of failures, one failure mode or, while pruning, one line to delete."""

import random
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

from hillgraph.jobs.prompt.candidate import Candidate
from hillgraph.jobs.prompt.cases import Case
from hillgraph.jobs.prompt.corpus_pass import dimension_of
from hillgraph.jobs.prompt.scorers import plain
from hillgraph.jobs.prompt.working_set import fresh_in, known
from hillgraph.jobs.protocol import Attempt, History, Scorecard, Stop, Target
from hillgraph.runtime.text.files import clip

BATCH, SMALL_BATCH = 20, 8  # failures that one rewrite is shown: at most, and with worn ones to fill up
BATCH_CHARS = 80_000
WITH_MENU = 5  # failures that go with a menu of operators
WORN = 5  # attempts that a failure has resisted, after which new ones are looked for


@dataclass(frozen=True)
class Failure:
    mistake: str
    cases: list[str]  # that make it, worst first


def _badness(card: Scorecard, dimension: str | None, case: str) -> tuple[bool, float, float]:
    focus = dimension_of(card, case, dimension) if dimension else 0
    return not card.data["flaws"][case]["broken"], focus, card.cases[case]


def showings(history: History) -> Counter[str]:
    return Counter(case for attempt in history.begun for case in attempt.target.data.get("probes", ()))


def batch(history: History, dimension: str | None) -> Failure | None:
    """Failures of every kind, under the name of the commonest. Those that were shown least come first."""
    card, tries = known(history), showings(history)
    flaws, fresh = card.data["flaws"], fresh_in(card)
    cases = sorted(flaws.keys() - {*card.data["pasted"]})
    random.Random(len(history.begun)).shuffle(cases)
    cases.sort(key=lambda c: (tries[c] >= WORN, c not in fresh, tries[c], _badness(card, dimension, c)))
    cases = cases[: min(BATCH, max(SMALL_BATCH, sum(tries[case] < WORN for case in cases)))]
    return (
        Failure(Counter(flaws[case]["mistake"] for case in cases).most_common()[0][0], cases)
        if cases
        else None
    )


def diagnose(history: History, dimension: str | None) -> Failure | None:
    """The worst case, with the cases that fail like it. Between equally bad ones, the commonest mistake.

    A failure mode that has just resisted a change waits for the others to have their turn.
    """
    card = known(history)
    flaws, badness = card.data["flaws"], partial(_badness, card, dimension)
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for case in sorted(flaws.keys() - {*card.data["pasted"]}, key=lambda c: (badness(c), len(c), c)):
        mistake = flaws[case]["mistake"]
        groups[mistake, plain(flaws[case]["reply"]) if mistake == "confused labels" else ""].append(case)
    fruitless = history.begun[len(history.attempts) - history.since_gain :]
    tries = Counter(attempt.target.id for attempt in fruitless)

    def rank(key: tuple[str, str]) -> tuple[object, ...]:
        cases = groups[key]
        return sum(tries[case] for case in cases), badness(cases[0]), -len(cases)

    if not groups:
        return None
    key = min(groups, key=rank)
    return Failure(key[0], sorted(groups[key], key=lambda case: tries[case]))


def shown_to(
    attempt: Attempt, history: History, by_id: Mapping[str, Case], is_free: bool
) -> list[tuple[Case, str, dict[str, Any]]]:
    """The brief's failures. What a discarded parent broke comes first, and what it mended is left out."""
    flaws, cases = dict(known(history).data["flaws"]), attempt.target.data.get("cases", ())
    for parent in (history.attempt(n) for n in attempt.parents if n):
        if parent.status == "discarded" and (card := parent.after) and card.cases:
            own = card.data["flaws"]
            cases = [
                *sorted(own.keys() - flaws.keys()),
                *(c for c in cases if c in own or c not in card.cases),
            ]
            flaws |= own
    found = [(by_id[case], flaws[case]) for case in cases if case in flaws]
    if not is_free:
        return [(case, clip(case.whole, 2000), flaw) for case, flaw in found[:WITH_MENU]]
    shown = [(case, clip(case.whole, 6000), flaw) for case, flaw in found[:BATCH]]
    sizes = accumulate(len(f"{text}{flaw}{case.answers}") for case, text, flaw in shown)
    return shown[: max(1, sum(size <= BATCH_CHARS for size in sizes))]


def prunes(attempt: Attempt) -> bool:
    return "untried" in attempt.target.data


def next_deletion(candidate: Candidate, attempts: Sequence[Attempt], data: dict[str, Any]) -> Target | Stop:
    """Each line gets one try. An agent does not say which it tried, so its tries are only counted."""
    undone = (attempt.change for attempt in attempts if prunes(attempt) and attempt.status != "accepted")
    failed = [change.data.get("line") if change else None for change in undone]
    fresh = (n for n, line in enumerate(candidate.lines) if line.strip() and line not in failed)
    untried = list(filter(candidate.can_lose, fresh))
    if len(untried) <= failed.count(None):
        return Stop(reason="pruned", detail="no line that is left can go without a loss")
    return Target(
        id="pruning",
        locks=["pruning"],  # each line gets one try
        only_tip=True,  # `untried` numbers its lines
        title=f"shorten the prompt from {candidate.length:,} characters",
        hypothesis="If we delete one instruction, every case should hold, because none depends on it.",
        query="LLM prompt technique to shorten a prompt by deleting an instruction",
        data=data | {"untried": untried, "operators": ["delete"]},
    )
