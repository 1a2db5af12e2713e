"""The values that records hold, and that jobs make and read. Changing one changes the journal's format."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, Field

from hillgraph.runtime.text.masking import mask, mask_credentials

Text = Annotated[str, AfterValidator(mask)]
"""Free text, masked as it enters. The plain `str` fields are ids, paths and hashes."""

Wording = Annotated[str, AfterValidator(mask_credentials)]
"""Text that may be written to the user's files, where a hash or a plain word must arrive as it is."""

Status = Literal[
    "accepted",
    "discarded",
    "guard_failed",
    "refuted",
    "rejected",
    "tampered",
    "crashed",
    "timeout",
    "no_change",
    "retry",
    "conflicted",
    "abandoned",
]
Move = Literal["new", "retry", "extend", "combine", "explore", "repair"]
"""An attempt starts from the tip; the job's `builds_on`; one or two near misses; a loser; or a conflict."""
Outcome = Literal["confirmed", "dev_only", "inconclusive", "no_gain", "complete", "blocked"]
Split = Literal["dev", "holdout"]


class Check(BaseModel):
    """One line of preflight. A failed check stops the run unless it is only advice."""

    name: str
    passed: bool
    detail: Text = ""
    advice: bool = False

    @property
    def blocks(self) -> bool:
        return not (self.passed or self.advice)


def caution(name: str, detail: str) -> Check:
    """A line of preflight that warns, and lets the run go on."""
    return Check(name=name, passed=False, detail=detail, advice=True)


class Usage(BaseModel):
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    dollars: float = 0.0
    unpriced_calls: int = 0

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Self) -> "Usage":
        return Usage(**{name: value + getattr(other, name) for name, value in self})


class Target(BaseModel):
    """What one attempt aims at: the metric, the worst case, the weakest skill, the next task."""

    id: str
    title: Text
    hypothesis: Text = ""
    query: Text = Field("", description="What outside providers may be asked. It holds no label.")
    builds_on: int | None = Field(None, description="Start from this iteration's changes.")
    rejudge: bool = Field(False, description="Judge the starting point again, and call no mutator.")
    since: int = Field(0, description="The target changed after this iteration, so memory starts there.")
    rung: int = Field(0, description="How far up the model ladder to go.")
    data: dict[str, Any] = Field({}, description="The job's own notes. They stay out of the graph's state.")
    locks: list[str] = Field([], description="Two targets that share one are never under way together.")
    ready: bool = Field(True, description="If not, it waits for the attempts that are under way.")
    only_tip: bool = Field(
        False, description="It makes sense for the tip's files alone, so the tree is not used."
    )


class EvidenceCard(BaseModel):
    """An evidence card. `rejected` holds the gate that it failed, and why."""

    id: str = ""
    provider: str
    artifact: Text
    source_ref: Text
    hypothesis: Text = ""
    risk: Text = ""
    confidence: float = 0.5
    rejected: Text = ""


class Change(BaseModel, frozen=True):
    """A candidate: one commit on top of the result branch."""

    commit: str
    parent: str
    tree: str
    files: list[str]
    description: Text
    author: Text = ""
    reply: Text = ""
    gave_up: Text = ""
    by_tools: bool = Field(False, description="A chat model made it, by calling tools.")
    evidence: list[str] = []
    data: dict[str, Any] = {}


class FailedStage(BaseModel, frozen=True):
    """How a stage of a pipeline ended, if not with 0."""

    place: int = Field(description="Where it starts in the command. -1 stands for the command as a whole.")
    status: int
    signs: list[str] = Field([], description="What suggests a crash.")
    openings: list[int] = Field([], description="Checksums of the words that its lines of output begin with.")


class Output(BaseModel):
    """What one unit gave, unmasked. `exit_code` is None when it timed out."""

    text: str = ""
    stderr: str = ""
    picked: str = ""
    exit_code: int | None = 0
    error: Text = Field("", description="Why the unit could not be run at all. Never score such an output.")
    seconds: float = 0.0
    costs: dict[str, float] = Field({}, description="Of a number's command: `wall_s`, `cpu_s`, `peak_mb`.")
    touched: list[str] = Field([], description="Tracked files that running the unit changed.")
    sent: str = Field("", description="A digest of the messages that really reached the model.")
    altered: bool = Field(False, description="This is the journal's masked or shortened copy.")
    stages: list[FailedStage] = []
    piped: str = Field("", description="The end of what the earlier stages of a number's pipeline printed.")
    private: bool = Field(False, description="It may quote a hidden file. Score it, but tell no model.")
    is_guard: bool = Field(False, description="The final check runs its command several times.")

    def told(self, text: str) -> str:
        """What a note or a prompt may hold of `text`, which was taken from this output."""
        return "(output withheld, as it may quote a hidden file)" if self.private and text else text

    @property
    def ok(self) -> bool:
        return self.exit_code == 0 and not self.error

    @property
    def ending(self) -> str:
        return "timed out" if self.exit_code is None else f"exited {self.exit_code}"


class Scale(BaseModel):
    """What a score turned out to be, where the config leaves that to the baseline's output."""

    direction: Literal["higher", "lower"]
    unit: str
    units: dict[str, str] = Field(description="Of the benchmarks among the `dimensions`.")


class Scorecard(BaseModel):
    """One measurement of one tree. With a `failure`, `value` decides nothing."""

    value: float | None = None
    failure: Status | None = None
    note: Text = ""
    name: str = Field("", description="Which number `value` is, where the output holds several.")
    dimensions: dict[str, float] = {}
    scale: Scale | None = Field(None, description="On the baseline's first scorecard.")
    intervals: dict[str, tuple[float, float]] = Field(
        {}, description="The result's: each benchmark's change."
    )
    cases: dict[str, float] = {}
    data: dict[str, Any] = Field({}, description="The job's own notes. The job masks the text in them.")
    stages: dict[str, list[FailedStage]] = Field(
        {}, description="The baseline's, by unit. The graph sets it."
    )


def may_be_accident(card: Scorecard) -> bool:
    """A guard's refusal or a broken seal is a finding. A crash may not happen again."""
    return card.failure in ("crashed", "timeout")


class Remarks(BaseModel):
    """What the engine keeps in `Verdict.data`, beside the job's own notes."""

    gave_up: Text = Field("", description="Why a lane's mutator gave up, having changed nothing.")
    overridden: Status | None = Field(None, description="The run's own status, which a person replaced.")


class Verdict(BaseModel):
    status: Status
    note: Text = ""
    data: dict[str, Any] = {}

    @property
    def remarks(self) -> Remarks:
        return Remarks.model_validate(self.data)

    def with_remarks(self, remarks: Remarks) -> Self:
        return self.model_copy(update={"data": self.data | remarks.model_dump(exclude_defaults=True)})


class Gain(BaseModel, frozen=True):
    """After against before, with a 95% interval. The gain is positive when after is better."""

    before: float
    after: float
    mean: float
    low: float
    high: float
    pairs: int


class Attempt(BaseModel, frozen=True):
    iteration: int
    target: Target
    evidence: list[EvidenceCard] | None = None
    change: Change | None = None
    verdict: Verdict | None = None
    before: Scorecard | None = None
    after: Scorecard | None = None
    gain: Gain | None = None
    at: str = ""
    base: str = Field("", description="The tip when it began.")
    move: Move = "new"
    care: float = Field(1.0, description="Below 1, the budget was short, and less evidence decides it.")
    parents: list[int] = Field([], description="The iterations that it builds on. 0 is the baseline.")
    merges: int = Field(0, description="How often it was moved onto a newer tip, to be measured there.")
    edited: list[str] = Field([], description="Which of `target` and `evidence` a person changed.")

    @property
    def status(self) -> Status | None:
        return self.verdict.status if self.verdict else None

    @property
    def note(self) -> str:
        return self.verdict.note if self.verdict else ""

    @property
    def description(self) -> str:
        return self.change.description if self.change else self.target.title

    @property
    def gained(self) -> bool:
        """Kept for more than a tie. Only this resets patience."""
        return self.status == "accepted" and (self.gain is None or self.gain.mean > 0)


class Question(BaseModel):
    """Something that only a person may decide. `id` is new each time that a question is put."""

    id: str
    kind: Literal["amendment", "approval"]
    subject: str
    current: Text
    concern: Text
    suggestion: Wording = ""
    attempt: int | None = Field(None, description="The one that it is about.")
    details: str = Field("", description="The numbers, the witnesses and the diff, as masked Markdown.")


class Answer(BaseModel, frozen=True):
    question: Question
    choice: Literal["accept", "edit", "keep"]
    text: str = Field("", description="The new wording, for `accept` and `edit`.")
    reason: Wording = Field("", description="For `keep`. The mutator is told.")
    after: int = Field(description="How many attempts had been decided when it was given.")


class Stop(BaseModel):
    """Why the search ended. `checkpoint` is an iteration whose commit the user should get a ref to."""

    reason: str
    detail: Text = ""
    blocked: bool = False
    checkpoint: int | None = None
