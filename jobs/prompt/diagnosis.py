"""The one failure mode that a cycle works on."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from hillgraph.jobs.prompt.scorers import plain
from hillgraph.jobs.prompt.scoring import dimension_of
from hillgraph.runtime.journal.history import History


@dataclass(frozen=True)
class Failure:
    mistake: str
    cases: list[str]  # that make it, worst first


def diagnose(history: History, dimension: str | None) -> Failure | None:
    """The worst case, with the cases that fail like it. Between equally bad ones, the commonest mistake.

    A failure mode that has just resisted a change waits for the others to have their turn.
    """
    card = history.incumbent

    def badness(case: str) -> tuple[bool, float, float]:
        focus = dimension_of(card, case, dimension) if dimension else 0
        return not card.data["flaws"][case]["broken"], focus, card.cases[case]

    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for case in sorted(
        card.data["flaws"].keys() - {*card.data["pasted"]}, key=lambda c: (badness(c), len(c), c)
    ):
        flaw = card.data["flaws"][case]
        groups[flaw["mistake"], plain(flaw["reply"]) if flaw["mistake"] == "confused labels" else ""].append(
            case
        )
    tries = Counter(
        attempt.target.id for attempt in history.attempts[len(history.attempts) - history.since_gain :]
    )

    def rank(key: tuple[str, str]) -> tuple[object, ...]:
        cases = groups[key]
        return sum(tries[case] for case in cases), badness(cases[0]), -len(cases)

    if not groups:
        return None
    key = min(groups, key=rank)
    return Failure(key[0], sorted(groups[key], key=lambda case: tries[case]))
