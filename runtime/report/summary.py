"""`summary.json`: a run as its journal has it, for people and for scripts."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from hillgraph.runtime.journal.history import History
from hillgraph.runtime.journal.values import Attempt, Check, Gain, Outcome, Question, Status, Stop, Usage
from hillgraph.runtime.report import scrutiny

LARGE_GAIN = 4  # times better, in one step


class Spend(BaseModel):
    calls: int
    input_tokens: int
    output_tokens: int
    dollars: float
    unpriced_calls: int
    tokens: int
    seconds: float
    roles: dict[str, Usage]


class AttemptRow(BaseModel):
    iteration: int
    status: Status | None
    commit: str | None
    description: str
    note: str
    value: float | None
    parents: list[int] = Field(description="The attempts that it builds on. 0 is the baseline.")


class LeftOut(BaseModel):
    iteration: int
    commit: str | None
    description: str
    why: str


class Summary(BaseModel):
    """Where a run stands, as `hillgraph run --json` prints it. A key with a default may be absent."""

    run: str
    run_dir: str
    repo: str
    job: str
    goal: str
    unit: str
    direction: Literal["higher", "lower"]
    termination_reason: str | None = Field(description="Why it is not searching. Null while it is.")
    termination_detail: str
    outcome: Outcome | None = Field(description="Null until the final check has been made.")
    conclusion: str
    baseline: float | None
    final: float | None
    delta: float | None
    fresh: Gain | None = Field(description="The final comparison.")
    holdout: Gain | None
    challenge: scrutiny.ChallengeSummary | None = Field(description="Null if the run has no challenger.")
    numbers: dict[str, dict[str, Any]] = Field(
        description="Each one's `baseline` and `final`. A benchmark's `unit`, and its change's `interval`."
    )
    noisy: bool
    iterations: int
    accepted: int
    left_out: list[LeftOut] = Field(description="The accepted attempts that are not on the branch.")
    base_commit: str
    best_commit: str
    branch: str | None = Field(description="The branch to review.")
    usage: Spend
    question: Question | None = Field(description="What it waits for a person to decide.")
    steering: list[str]
    warnings: list[str]
    checks: list[Check]
    protections: dict[str, str]
    attempts: list[AttemptRow]
    board: list[dict[str, str]] = Field([], description="A contract's tasks.")
    title: str = Field("", description="Of a contract's plan.")
    fork: str = Field("", description="The run that it was forked from, and where.")
    closing: str = ""
    proposal: str = Field("", description="A dry run's diff.")
    checkpoint: str = Field("", description="The ref of a blocked task's last attempt.")


def _is_large(attempt: Attempt) -> bool:
    gain = attempt.gain
    if attempt.status != "accepted" or gain is None or gain.mean <= 0 or gain.before == 0:
        return False
    small, large = sorted((abs(gain.before), abs(gain.after)))
    return large >= LARGE_GAIN * small


def _warnings(history: History) -> Iterator[str]:
    yield from history.notices
    for one in history.attempts:
        if _is_large(one):
            yield f"Attempt {one.iteration} is a very large gain ({one.note}). Read its diff with care."
        if one.verdict and (was := one.verdict.remarks.overridden):
            yield f"Attempt {one.iteration} was overridden by a person, from {was} to {one.status}."


def _row(history: History, attempt: Attempt) -> AttemptRow:
    commit, value = history.commit_of(attempt), attempt.after and attempt.after.value
    shared = {name: getattr(attempt, name) for name in AttemptRow.model_fields.keys() - {"commit", "value"}}
    return AttemptRow(**shared, commit=commit, value=value)


def _numbers(history: History) -> dict[str, dict[str, Any]]:
    """The named numbers beside the score, if there are any."""
    first, final = history.first or history.baseline, history.final if history.first else history.incumbent
    both = [name for name in first.dimensions if name in final.dimensions] if first and final else []
    if not (first and final) or [first.dimensions[name] for name in both] == [first.value]:
        return {}
    rows: dict[str, dict[str, Any]] = {
        name: {"baseline": first.dimensions[name], "final": final.dimensions[name]} for name in both
    }
    for name, unit in (scale.units if history.baseline and (scale := history.baseline.scale) else {}).items():
        rows[name] |= {"unit": unit, "interval": final.intervals.get(name)}
    return rows


def summarise(history: History, run_dir: Path, branch: str | None, halt: Stop | None) -> dict[str, Any]:
    """`halt` is why an unfinished run is not running."""
    start, stop = history.start, halt or history.stop
    if history.question and not halt and (history.awaits_ruling or not stop):
        stop = Stop(reason="waiting", detail=f"{history.question.subject} needs a decision")
    baseline = history.baseline.value if history.baseline else None
    final = (history.final if history.final and history.final.value is not None else history.incumbent).value
    if history.fresh:
        baseline, final = history.fresh.before, history.fresh.after
    spent = history.spent
    rows = sorted((_row(history, one) for one in history.attempts), key=lambda row: row.iteration)
    summary = Summary(
        **start.model_dump(include={"run", "repo", "job", "goal", "direction"}),
        **start.model_dump(include={"fork"}, exclude_defaults=True),
        run_dir=str(run_dir),
        unit=f"{start.unit} {history.baseline.name if history.baseline else ''}".strip(),
        termination_reason=stop.reason if stop else None,
        termination_detail=stop.detail if stop else "",
        outcome=history.outcome,
        conclusion=history.conclusion,
        baseline=baseline,
        final=final,
        delta=None if baseline is None or final is None else float(f"{final - baseline:.12g}"),
        fresh=history.fresh,
        holdout=history.holdout,
        numbers=_numbers(history),
        challenge=scrutiny.summary(history, run_dir),
        noisy=history.noisy,
        iterations=len(history.attempts),
        accepted=len(history.accepted) + len(history.left_out),
        left_out=[
            LeftOut(**dict(row), why=why) for row in rows if (why := history.left_out.get(row.iteration))
        ],
        base_commit=history.base,
        best_commit=history.best,
        branch=branch,
        usage=Spend(**dict(spent), tokens=spent.tokens, seconds=history.elapsed, roles=dict(history.usage)),
        question=history.question,
        steering=[*history.steering.values()],
        warnings=[*_warnings(history)],
        checks=[*history.checks],
        protections=dict(history.protections),
        attempts=rows,
    )
    return summary.model_dump(mode="json", include=summary.model_fields_set)


def for_a_model(summary: Mapping[str, Any]) -> dict[str, Any]:
    """The part that a tool's caller needs."""
    figures = ("baseline", "final", "holdout", "iterations", "accepted", "branch", "question", "warnings")
    keys = ("run", "outcome", "conclusion", "termination_reason", "termination_detail", "challenge", *figures)
    checks = [] if summary["branch"] else summary["checks"]  # they are all that `mode: check` has to say
    return {key: summary[key] for key in keys} | ({"checks": checks} if checks else {})
