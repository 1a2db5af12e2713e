"""What the job stores in the journal. The keys of `Findings` are those of easyharness's verdict."""

import re
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, field_validator

from hillgraph.formats.plans.outline import says_none
from hillgraph.formats.test_reports.results import Result
from hillgraph.jobs.contract.shortcuts import Finding
from hillgraph.runtime.journal.values import Attempt, Scorecard, Target, Text, Wording


class Assignment(BaseModel):
    """A target's `data`."""

    task: str
    number: int  # of the attempt at this task
    sets_up: bool = False  # the project has no test yet, so the task may set up its runner
    repairs: bool = False  # the task had passed, and was reopened
    edits_tests: bool = False  # there is a test command, with which they can be run as they were

    @classmethod
    def of(cls, target: Target) -> Self:
        return cls(**target.data)

    def data(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)


class Step(BaseModel):
    status: Literal["PASS", "FAIL", "SKIPPED"] = "SKIPPED"
    detail: Text = ""


class Judgement(BaseModel):
    """Of one clause. `met` is None when nothing judged it."""

    id: str
    task: str
    met: bool | None = None
    by: Literal["check", "reviewer", "nobody"] = "nobody"
    evidence: Text = ""
    doubt: Text = ""
    rewrite: Wording = ""

    @property
    def is_about_edited_tests(self) -> bool:
        return self.id == edited_tests_id(self.task)


class Opinion(BaseModel):
    id: str
    met: bool | None = None
    evidence: Text = ""
    doubt: Text = ""
    rewrite: Wording = ""

    @field_validator("evidence", "doubt", "rewrite", mode="before")
    @classmethod
    def _text(cls, value: object) -> str:
        return "; ".join(map(str, value)) if isinstance(value, list) else str(value or "").strip()


class Scores(BaseModel):
    functionality: float = Field(ge=0, le=10)
    regression: float = Field(ge=0, le=10)
    code_quality: float = Field(ge=0, le=10)


class Review(BaseModel):
    criteria: list[Opinion] = []
    scores: Scores | None = None  # None when the reviewer gave no usable answer
    feedback: Text | None = ""


class Automated(Step):
    checks: dict[str, Step] = {}


class Stubs(Step):
    findings: list[Finding] = []


class Compliance(Step):
    criteria: list[Judgement] = []


class Quality(Step):
    scores: dict[str, float] = {}


class Layers(BaseModel):
    automated_checks: Automated = Automated()
    stub_detection: Stubs = Stubs()
    contract_compliance: Compliance = Compliance()
    quality_scores: Quality = Quality()


class Findings(BaseModel, extra="allow"):
    """A verdict's `data`. The graph may add keys of its own."""

    verdict: Literal["PASS", "FAIL"] = "PASS"
    layer_results: Layers = Layers()
    feedback: Text = ""
    blocking_issues: list[Text] = []
    outside_files: list[str] = []


class Record(BaseModel):
    """A scorecard's `data`."""

    findings: Findings = Findings()
    results: dict[str, Result] = {}  # by tool: what the next change is compared with
    affected: list[str] = []  # the tasks to blame
    unprovable: list[str] = []  # of the baseline: open tasks that would pass with nothing built
    blind_spots: dict[str, Text] = {}  # of the baseline, by tool: why it could not show a regression
    outdated: list[str] = []  # earlier tests that fail on this code, and that it edited
    reviews: dict[str, Review] = {}  # of an attempt that passed, for when it is merged and measured again
    unreviewed: bool = False  # nothing is wrong, except that the reviewer did not answer in full

    @classmethod
    def of(cls, card: Scorecard | None) -> Self:
        return cls(**card.data) if card else cls()

    @property
    def judgements(self) -> list[Judgement]:
        return self.findings.layer_results.contract_compliance.criteria

    def data(self) -> dict[str, Any]:
        # Validating again masks the text that was assigned since it was built.
        return Record(**self.model_dump()).model_dump()


def edited_tests_id(task: str) -> str:
    """Of the clause that a task gets when it edits a test that its code would fail."""
    return f"C-{task}.0"


def obstacle(attempt: Attempt) -> str:
    """Why the implementer says that its task cannot be done as written, if it does."""
    said = re.findall(r"(?m)^\**BLOCKED\**:\**[ \t]*(.*)", attempt.change.reply if attempt.change else "")
    return "" if not said or says_none(said[-1] or "?") else said[-1].strip() or "no reason given"


def feedback(attempt: Attempt) -> str:
    return (attempt.status != "refuted" and Record.of(attempt.after).findings.feedback) or attempt.note
