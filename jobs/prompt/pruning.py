"""Shorten a prompt, one line a cycle."""

from collections.abc import Sequence
from typing import Any

from hillgraph.jobs.prompt.candidate import Candidate
from hillgraph.runtime.journal.values import Attempt, Stop, Target


def prunes(attempt: Attempt) -> bool:
    return "untried" in attempt.target.data


def next_deletion(candidate: Candidate, attempts: Sequence[Attempt], data: dict[str, Any]) -> Target | Stop:
    """Each line gets one try. An agent does not say which it tried, so its tries are only counted."""
    failed = [
        attempt.change.data.get("line") if attempt.change else None
        for attempt in attempts
        if attempt.status != "accepted"
    ]
    untried = [
        n
        for n, line in enumerate(candidate.lines)
        if line.strip() and line not in failed and candidate.can_lose(n)
    ]
    if len(untried) <= failed.count(None):
        return Stop(reason="pruned", detail="no line that is left can go without a loss")
    return Target(
        id="pruning",
        title=f"shorten the prompt from {candidate.length:,} characters",
        hypothesis="If we delete one instruction, every case should hold, because none depends on it.",
        query="LLM prompt technique to shorten a prompt by deleting an instruction",
        data=data | {"untried": untried, "operators": ["delete"]},
    )
