"""The `prompt` section of the config."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeFloat, PositiveInt

from hillgraph.cases.cells import Columns
from hillgraph.cases.scorers.settings import Dimensions, Scorers, Script, function_name
from hillgraph.formats.configs.hacker_sections import Operators, Stage
from hillgraph.formats.prompts import Runtime
from hillgraph.runtime.apps.promptfoo import PROMPTFOO
from hillgraph.runtime.settings import Actor, Lower, Section, says_no


def _share(value: object) -> object:
    if says_no(value):
        return 0
    if isinstance(value, str) and (found := re.fullmatch(r"(\d*\.?\d+) *(%?)", value.strip())):
        value = float(found[1]) / (100 if found[2] else 1)
    if isinstance(value, int | float) and not 0 <= value <= 0.9:
        raise ValueError("give a corpus, or a share from 0 to 0.9.")
    return value


class PromptSettings(Section):
    candidate: str | Annotated[list[str], Field(min_length=1)] = Field(
        description="What to improve: a file, `app.py:NAME`, `prompts.yaml:a.b`, or a list of these."
    )
    app: Annotated[str, AfterValidator(lambda v: v if v == PROMPTFOO else function_name(v))] | None = Field(
        None, description="The worker: `app.py:answer`, a function or a LangChain runnable; or `promptfoo`."
    )
    context: dict[str, Any] = Field({}, description="A graph's `context`. A case's own `context` adds to it.")
    target: Annotated[Runtime | None, Lower] = Field(None, description="What an agent is composed for.")
    profile: str | None = Field(None, description="The agent's profile to apply.")
    validator: Script | None = Field(None, description="Checks an agent's extensions before any worker runs.")
    worker_models: dict[str, Actor] = Field({}, description="The worker for each `model.name` of an agent.")

    corpus: str = Field("corpus", description="CSV, JSON Lines, promptfoo tests or a folder of `T<N>-*.md`.")
    holdout: Annotated[float | str | None, BeforeValidator(_share)] = Field(
        None, description="A second corpus, or the share to split off. Left out, 0.3 from 40 cases up."
    )
    examples: str | None = Field(None, description="Spare labelled cases to copy from, never scored.")
    columns: Columns = Columns()
    output_schema: dict[str, Any] | None = Field(None, description="A JSON Schema that replies must meet.")

    dimensions: Dimensions = Field([], description="Left out, they fit the corpus.")
    hard_checks: Scorers = Field([], description="Pass or fail, apart from the score.")

    operators: Operators = Field(
        [], description="The menu of edits. Left out, a capable mutator rewrites freely."
    )
    require_evidence_link: bool = Field(True, description="While exploring is on, a patch must cite a card.")
    max_examples: PositiveInt = Field(8, description="How many examples one patch may copy.")
    max_chars: PositiveInt | None = Field(None, description="Left out, the prompt may double or gain 4,000.")

    min_improvement: NonNegativeFloat = Field(0, description="The smallest gain in the mean worth keeping.")
    max_case_drop: NonNegativeFloat | None = Field(None, description="Left out, 1.5 on the scale of 10.")
    require_hard_checks: bool = Field(True, description="Refuse a change that newly fails a hard check.")
    require_floors: bool = Field(True, description="Refuse a change that pushes a case below a floor.")
    screen: int = Field(12, ge=0, description="Cases run first, to drop a loser early. 0 runs them all.")

    stages: list[Stage] = Field([], description="Passed in order. The run ends after the last.")
    stability_window: PositiveInt = Field(2, description="Epochs that must agree for a stage to pass.")
    stability_threshold: NonNegativeFloat | None = Field(None, description="Left out, 5% of the scale.")
    minimize: Annotated[Literal["tokens", "dollars"] | None, Lower] = Field(
        None, description="At no loss of score, a prompt or model that costs less of this is a gain."
    )
    prune: bool = Field(False, description="At the end, delete each line that the score does not need.")

    @property
    def candidates(self) -> list[str]:
        return [self.candidate] if isinstance(self.candidate, str) else self.candidate
