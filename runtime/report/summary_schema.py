"""The shape of a run's summary, for the graph's output schema."""

from typing import Annotated, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict  # on Python 3.11, pydantic makes no schema of typing's

from hillgraph.runtime.journal.values import Check, Gain, Outcome, Question, Status, Usage


class Spend(TypedDict):
    calls: int
    input_tokens: int
    output_tokens: int
    tokens: int
    dollars: float
    unpriced_calls: int
    seconds: float
    roles: dict[str, Usage]


class AttemptRow(TypedDict):
    iteration: int
    status: Status
    commit: str | None
    description: str
    note: str
    value: float | None
    parents: Annotated[list[int], Field(description="The attempts that it builds on. 0 is the baseline.")]


class Summary(TypedDict):
    """Where a run stands, as `hillgraph run --json` prints it."""

    run: str
    run_dir: str
    repo: str
    job: str
    goal: str
    unit: str
    direction: Literal["higher", "lower"]
    termination_reason: Annotated[str | None, Field(description="Why it is not searching. Null while it is.")]
    termination_detail: str
    outcome: Annotated[Outcome | None, Field(description="Null until the final check has been made.")]
    conclusion: str
    baseline: float | None
    final: float | None
    delta: float | None
    fresh: Annotated[Gain | None, Field(description="The final comparison.")]
    holdout: Gain | None
    numbers: Annotated[dict[str, dict[str, float]], Field(description="Each one's `baseline` and `final`.")]
    noisy: bool
    iterations: int
    accepted: int
    base_commit: str
    best_commit: str
    branch: Annotated[str | None, Field(description="The branch to review.")]
    usage: Spend
    question: Annotated[Question | None, Field(description="What it waits for a person to decide.")]
    steering: list[str]
    warnings: list[str]
    checks: list[Check]
    protections: dict[str, str]
    attempts: list[AttemptRow]
    board: Annotated[list[dict[str, str]], Field(description="A contract's tasks.")]
    fork: NotRequired[Annotated[str, Field(description="The run that it was forked from, and where.")]]
    closing: NotRequired[str]
    proposal: NotRequired[Annotated[str, Field(description="A dry run's diff.")]]
    checkpoint: NotRequired[Annotated[str, Field(description="The ref of a blocked task's last attempt.")]]
