"""Local memory, and the three gates that every evidence card must pass."""

import re
from collections.abc import Callable, Sequence

from hillgraph.runtime.evidence.relevance import overlap
from hillgraph.runtime.journal.history import History
from hillgraph.runtime.journal.values import Attempt, EvidenceCard, Target
from hillgraph.runtime.text.files import clip

REMEMBERED = 3
MIN_OVERLAP = 0.1
_SLOW_REMEDIES = r"fine-?tun\w+|re-?train\w*|a/b test\w*|user (study|studies)|collect more data"
_UNOBSERVABLE = re.compile(rf"(?i)\b({_SLOW_REMEDIES})\b")


def remembered(history: History, target: Target, diff: Callable[..., str]) -> list[EvidenceCard]:
    """The latest attempts on this target, each with its diff and its lesson."""
    attempts = (attempt for attempt in reversed(history.attempts[-200:]) if attempt.target.id == target.id)
    changed = [
        (attempt, attempt.change)
        for attempt in attempts
        if attempt.change and attempt.iteration > target.since
    ]
    return [
        _memory(attempt, diff(change.parent, change.commit, 1)) for attempt, change in changed[:REMEMBERED]
    ]


def _memory(attempt: Attempt, diff: str) -> EvidenceCard:
    kept, headers = attempt.status == "accepted", ("diff --git ", "index ", "--- a/")
    diff = "\n".join(line for line in diff.split("\n") if not line.startswith(headers))
    return EvidenceCard(
        provider="local_memory",
        artifact=f"{attempt.status}: {attempt.description} ({clip(attempt.note, 200)})\n{clip(diff, 700)}",
        source_ref=f"attempt {attempt.iteration}",
        hypothesis="More of the same may help." if kept else "This did not help; try something else.",
        risk="The gain may be used up." if kept else "A variant might have worked.",
        confidence=0.7 if kept else 0.5,
    )


def _objection(card: EvidenceCard, target: Target) -> str:
    """For a fetched card. The run's own records are about this target by construction."""
    if (share := overlap(target.query, card.artifact)) < MIN_OVERLAP:
        return f"relevance: it holds {share:.0%} of the diagnosis's words"
    if len(card.artifact.split()) < 5:
        return "executability: it is too short to become one change"
    if found := _UNOBSERVABLE.search(card.artifact):
        return f"verifiability: {found[0]!r} has no effect that this run can measure"
    return ""


def select(
    own: Sequence[EvidenceCard], fetched: Sequence[EvidenceCard], target: Target, limit: int
) -> list[EvidenceCard]:
    """Number every card, and mark those that a gate or the budget rejects."""
    objections = [(card, _objection(card, target)) for card in sorted(fetched, key=lambda c: -c.confidence)]
    passing = sum(not objection for _, objection in objections)
    ours = max(limit - passing, (limit + 1) // 2)  # neither kind crowds the other out
    cards: list[EvidenceCard] = []
    for card, objection in [*((c, "") for c in own[:ours]), *objections, *((c, "") for c in own[ours:])]:
        if not objection and sum(not other.rejected for other in cards) >= limit:
            objection = f"budget: {limit} cards are already chosen"
        cards.append(card.model_copy(update={"id": f"E{len(cards) + 1}", "rejected": objection}))
    return cards
