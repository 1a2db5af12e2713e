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
    turns = {n: turn for n, turn in history.challenges.items() if n or history.start.rival}
    own = [each for n, turn in turns.items() for each in turn.witnesses if each.attempt == n]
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
        changes=len(turns),
        tried=sum(each.finding is not None for each in own),
        void=sum(each.finding == "void" for each in own),
        held=held,
        unchallenged=history.unchallenged,
        folder=str(run_dir / "witnesses"),
    )


def files(history: History) -> dict[str, str]:
    """Each witness that stands, with the files beside it, but not its challenger's other scripts."""
    found = {}
    for witness in history.standing:
        every, folder = history.challenges[witness.attempt].files, Path(witness.script).parent
        for name, text in every.items():
            is_script = (path := Path(name)).suffix == ".sh" and path.parent == folder
            is_used = name == witness.script or f"/{path.name}" in every[witness.script]
            if path.is_relative_to(folder) and (is_used or not is_script):
                found[f"{witness.attempt}/{name}"] = text
    return found


def in_brief(history: History) -> str:
    """The headline's second sentence."""
    if history.start.challenger is None or not (history.accepted or history.challenges):
        return ""
    kept, end = {attempt.iteration for attempt in history.accepted}, history.conclusion
    if any(each.attempt in kept or f"{each.name} holds" in end for each in history.standing):
        return "A witness holds against a change that was kept."
    if not history.is_challenged:
        return "No challenger looked for changed behaviour."
    if missed := history.unchallenged:
        return f"{count(len(missed), 'kept change')} could not be challenged."
    refuted = sum(attempt.status == "refuted" for attempt in history.attempts)
    if not history.accepted:
        return f"A challenger refuted {count(refuted, 'change')}." if refuted else ""
    if history.waivers:
        return "A challenger found a difference that a person allowed, and no other in what was kept."
    others = f", and refuted {count(refuted, 'other change')}" if refuted else ""
    return f"A challenger failed to break what was kept{others}."


def _is_guarded(history: History) -> bool:
    return bool(history.guards) or any(check.name == "guard" for check in history.checks)


def _forced(history: History) -> list[int]:
    """The kept attempts that a person accepted though they had failed."""
    own = ((each.iteration, each.verdict.remarks.overridden) for each in history.accepted if each.verdict)
    return [n for n, status in own if status and status not in ("accepted", "discarded")]


def tried(history: History) -> Iterator[str]:
    if _is_guarded(history) and history.accepted and not _forced(history):
        yield "Each kept commit passed the guard."
    if history.fresh:
        yield "The baseline and the result were measured again from scratch."
    if history.holdout:
        yield "Both were measured on a hold-out that the mutator never saw."
    if (found := summary(history, Path())) and found.changes:
        scripts = f"{count(found.tried, 'script')} against {count(found.changes, 'change')}"
        held = sum(bool(each.attempt or history.start.rival) for each in history.witnesses)
        void = f", and {found.void} could not be used" if found.void else ""
        yield f"A challenger ({found.by}) wrote {scripts}: {held or 'none'} held{void}."


def unchecked(history: History) -> Iterator[str]:
    if history.start.challenger is not None and not _is_guarded(history):
        yield "No guard is set, so the project's tests were not run."
    if history.start.challenger is not None and not history.is_challenged:
        yield "Nothing looked for changed behaviour beyond the tests. `models.challenger` does."
    yield from (f"Attempt {n} failed its checks, and a person accepted it." for n in _forced(history))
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
