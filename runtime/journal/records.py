"""One class for each kind of line in the journal. Changing one changes the journal's format."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, field_serializer, field_validator

from hillgraph.runtime.journal import values, witnesses

FORMAT = 3


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, populate_by_name=True, serialize_by_alias=True)

    at: str = ""  # the journal stamps both
    elapsed: float = 0.0


class _OfMeasurement(_Record):
    measurement: str = Field(alias="draw")


class Started(_Record):
    kind: Literal["started"] = "started"
    format: int = FORMAT
    run: str
    repo: str
    base: str
    job: str
    goal: str = ""
    unit: str = "score"
    direction: Literal["higher", "lower"] = "higher"
    at_most: int | None = None  # attempts, where a caller may only lower the config's number
    mode: Literal["run", "dry_run", "check", "compare"] = "run"
    rival: str = ""  # the commit that `compare` sets beside the base
    tolerance: tuple[float, float] = (0, 0)  # the loss that it allows: an amount, and a share
    fork: str = ""  # the run that it starts from, and where
    root: str = ""  # of a fork: the user's commit that the first run of its line began from
    topic: str = ""  # a digest of the job's
    stepwise: bool = False
    challenger: values.Text | None = None  # empty if there is none, and None if the job has no use for one
    needs_tools: bool = False  # it is the mutator's model, which may turn out to call none
    checks: list[values.Check] = []


class Reserved(_Record):
    """What a call may cost, written before it starts. Without `usage`, the call turned out to be free."""

    kind: Literal["reserved"] = "reserved"
    call: int
    role: str
    usage: values.Usage | None = None


class Spent(_Record):
    kind: Literal["spent"] = "spent"
    role: str
    usage: values.Usage
    call: int = 0  # the reservation that this ends
    is_estimate: bool = False  # the call was cut short, or did not say what it cost


class Charged(_Record):
    """A run of the metric, written before it starts, so that one which is killed counts too."""

    kind: Literal["charged"] = "charged"


class Sampled(_OfMeasurement):
    kind: Literal["sample"] = "sample"
    unit: str
    output: values.Output

    @field_serializer("output")
    def _briefly(self, output: values.Output) -> dict[str, Any]:
        return output.model_dump(exclude_defaults=True)  # a corpus makes thousands


class Voided(_OfMeasurement):
    kind: Literal["voided"] = "voided"
    unit: str


class Scored(_OfMeasurement):
    kind: Literal["scored"] = "scored"
    purpose: str
    card: values.Scorecard
    seconds: float
    usage: values.Usage
    volatile: list[str]


class Baselined(_Record):
    kind: Literal["baseline"] = "baseline"
    card: values.Scorecard
    checks: list[values.Check]
    noisy: bool
    scatter: list[float]


class Targeted(_Record):
    kind: Literal["targeted"] = "targeted"
    iteration: int
    target: values.Target
    base: str = ""  # format 1 has none of these three, and the history fills them in
    move: values.Move = "new"
    parents: list[int] = []
    care: float = 1.0


class Explored(_Record):
    kind: Literal["explored"] = "explored"
    iteration: int
    cards: list[values.EvidenceCard]


class Edited(_Record):
    """A person changed what an attempt's mutator is given."""

    kind: Literal["edited"] = "edited"
    iteration: int
    target: values.Target | None = None
    evidence: list[values.EvidenceCard] | None = None


class Proposed(_Record):
    kind: Literal["proposed"] = "proposed"
    iteration: int
    change: values.Change


class Merged(_Record):
    """The candidate is now this commit, on a newer tip."""

    kind: Literal["merged"] = "merged"
    iteration: int
    change: values.Change


class Challenged(_Record):
    kind: Literal["challenged"] = "challenged"
    iteration: int
    challenge: witnesses.Challenge


class Disputed(_Record):
    kind: Literal["disputed"] = "disputed"
    iteration: int
    dispute: witnesses.Dispute


class Ruled(_Record):
    kind: Literal["ruled"] = "ruled"
    witness: str
    ruling: witnesses.Ruling


class Result(BaseModel):
    verdict: values.Verdict
    before: values.Scorecard | None = None
    after: values.Scorecard | None = None
    gain: values.Gain | None = None


class Decided(_Record):
    kind: Literal["decided"] = "decided"
    iteration: int
    result: Result
    commit: str | None  # the candidate's, with a message that may quote the verdict
    scatter: list[list[float]]

    @field_validator("scatter", mode="before")
    @classmethod
    def _grouped(cls, scatter: Any) -> Any:
        """Formats 1 and 2 hold one group."""
        return [scatter] if scatter and not isinstance(scatter[0], list) else scatter


class Documented(_Record):
    kind: Literal["documented"] = "documented"
    commit: str


class Asked(_Record):
    kind: Literal["asked"] = "asked"
    question: values.Question


class Answered(_Record):
    kind: Literal["answered"] = "answered"
    answer: values.Answer


class Protected(_Record):
    kind: Literal["protected"] = "protected"
    protections: dict[str, str]


class Variables(_Record):
    """The names of the environment's variables, and the folders on its PATH."""

    kind: Literal["variables"] = "variables"
    names: list[str]


class Warned(_Record):
    kind: Literal["notice"] = "notice"
    text: str


class Stopped(_Record):
    kind: Literal["stopped"] = "stopped"
    stop: values.Stop


class Allotted(_Record):
    """The final comparison's plan, fixed before it begins: the most runs of the metric in the whole run."""

    kind: Literal["allotted"] = "allotted"
    limit: int


class Reopened(_Record):
    kind: Literal["reopened"] = "reopened"
    card: values.Scorecard


class Steered(_Record):
    kind: Literal["steered"] = "steered"
    id: str
    text: values.Wording


class Extended(_Record):
    """A new cap. A search that had ended goes on."""

    kind: Literal["extended"] = "extended"
    max_iterations: int
    budget: dict[str, Any] | None = None  # in place of the config's
    retry: bool = False  # what was blocked gets its attempts again


class Weeded(_Record):
    """The branch is rebuilt without the accepted attempts that have not earned their place."""

    kind: Literal["weeded"] = "weeded"
    left_out: dict[int, values.Text]  # why, by iteration
    commits: dict[int, str]  # of the attempts that were moved
    tip: str
    card: values.Scorecard | None  # of `tip`, if that is new
    is_doubted: bool = False  # no commit has shown its worth, so the final comparison has to
    trees: int = 1  # among which the hold-out's risk is shared, as it chose this one
    compared: str = ""  # the commit that a final comparison has just refused


class Finished(_Record):
    kind: Literal["finished"] = "finished"
    outcome: values.Outcome
    conclusion: str
    first: values.Scorecard | None = None  # the baseline, on the same fresh runs as `final`
    final: values.Scorecard | None = None
    fresh: values.Gain | None = None
    holdout: values.Gain | None = None


_Measuring = Reserved | Spent | Charged | Sampled | Voided | Scored | Baselined
_Attempting = Targeted | Explored | Edited | Proposed | Merged | Decided | Documented | Asked | Answered
_Noting = Steered | Extended | Protected | Variables | Warned
_Ending = Stopped | Allotted | Reopened | Weeded | Finished
_Challenging = Challenged | Disputed | Ruled
Record = Started | _Measuring | _Attempting | _Challenging | _Noting | _Ending
RECORDS: TypeAdapter[Record] = TypeAdapter(Annotated[Record, Field(discriminator="kind")])
