"""What was tried against a result, and what was not: as data, in words, and as scripts to take home."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, Field

from hillgraph.runtime.journal.history import History
from hillgraph.runtime.text.formatting import count, listed


class Held(BaseModel):
    name: str = Field(description="Its path in `folder`, which starts with the attempt that it refuted.")
    claim: str
    note: str = Field(description="How it failed.")
    waived: bool
    dispute: str = Field(description="The mutator's reason, if it contests the witness.")


class ChallengeSummary(BaseModel):
    by: str
    changes: int = Field(description="That were challenged.")
    tried: int = Field(description="Scripts that were run.")
    void: int = Field(description="Of those, the ones that failed without the change too, or varied.")
    held: list[Held]
    unchallenged: dict[int, str] = Field(
        description="Delivered attempts that it could not be made for, and why."
    )
    folder: str


def summary(history: History, run_dir: Path) -> ChallengeSummary | None:
    if not history.is_challenged:
        return None
    own = [each for n, turn in history.challenges.items() for each in turn.witnesses if each.attempt == n]
    reasons = {name: dispute.reason for dispute in history.disputes for name in dispute.witnesses}
    held = [
        Held(
            name=each.name,
            **dict(each),
            waived=each not in history.standing,
            dispute=reasons.get(each.name, ""),
        )
        for each in history.witnesses
    ]
    return ChallengeSummary(
        by=history.start.challenger or "",
        changes=len(history.challenges),
        tried=sum(each.finding is not None for each in own),
        void=sum(each.finding == "void" for each in own),
        held=held,
        unchallenged=history.unchallenged,
        folder=str(run_dir / "witnesses"),
    )


def files(history: History) -> dict[str, str]:
    """Each witness that stands, with the files beside it, but not its challenger's other scripts."""
    scripts = {witness.name for witness in history.standing}
    attempts = dict.fromkeys(witness.attempt for witness in history.standing)
    every = {f"{n}/{name}": text for n in attempts for name, text in history.challenges[n].files.items()}
    return {name: text for name, text in every.items() if name in scripts or not name.endswith(".sh")}


def in_brief(history: History) -> str:
    """The headline's second sentence."""
    if history.start.challenger is None or not (history.accepted or history.challenges):
        return ""
    if not history.is_challenged:
        return "No challenger looked for changed behaviour."
    if missed := history.unchallenged:
        return f"{count(len(missed), 'kept change')} could not be challenged."
    refuted = sum(attempt.status == "refuted" for attempt in history.attempts)
    if not history.accepted:
        return f"A challenger refuted {count(refuted, 'change')}." if refuted else ""
    others = f", and refuted {count(refuted, 'other change')}" if refuted else ""
    return f"A challenger failed to break what was kept{others}."


def _is_guarded(history: History) -> bool:
    return bool(history.guards) or any(check.name == "guard" for check in history.checks)


def tried(history: History) -> Iterator[str]:
    if _is_guarded(history) and history.accepted:
        yield "Each kept commit passed the guard."
    if history.fresh:
        yield "The baseline and the result were measured again from scratch."
    if history.holdout:
        yield "Both were measured on a hold-out that the mutator never saw."
    if (found := summary(history, Path())) and found.changes:
        scripts = f"{count(found.tried, 'script')} against {count(found.changes, 'change')}"
        void = f", and {found.void} could not be used" if found.void else ""
        yield f"A challenger ({found.by}) wrote {scripts}: {len(found.held) or 'none'} held{void}."


def unchecked(history: History) -> Iterator[str]:
    if history.start.challenger is not None and not _is_guarded(history):
        yield "No guard is set, so the project's tests were not run."
    if history.start.challenger is not None and not history.is_challenged:
        yield "Nothing looked for changed behaviour beyond the tests. `models.challenger` does."
    for n, why in history.unchallenged.items():
        yield f"Attempt {n} was not challenged: {why.splitlines()[0]}"
    overruled = {name: ruling.reason for name, ruling in history.rulings.items() if not ruling.stands}
    yield from (f"The reviewer waived {name}: {reason}" for name, reason in overruled.items())
    gone = (each.name for each in history.witnesses if each not in history.standing)
    if waived := [name for name in gone if name not in overruled]:
        yield f"A person waived {listed(waived)}, so that behaviour may have changed."
    if history.fresh and not history.holdout:
        yield "There is no hold-out figure, so the gain is shown only on what it was tuned on."
    if history.is_challenged:
        yield "Whatever the challenger did not think of. It can show a fault, and never that there is none."
