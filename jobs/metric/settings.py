"""The `metric` and `guard` sections of the config."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, model_validator

from hillgraph.runtime.settings import Lower, Regex, Section


class Reading(Section):
    """A command, and how to read a number from what it prints. A bare string is the command."""

    command: str = Field(min_length=1, description="Runs through the shell, at the repository's root.")
    direction: Annotated[Literal["higher", "lower"], Lower] = Field("higher", description="Which is better.")
    name: str | None = Field(
        None, min_length=1, description="Which number: from a line such as `name: 1.5`, or a path in JSON."
    )
    extract_pattern: Regex | None = Field(
        None, description="A regular expression whose first group is the number. The last match counts."
    )

    @classmethod
    def shorthand(cls, value: str) -> object:
        return {"command": value}

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.name and self.extract_pattern:
            raise ValueError("give `name` or `extract_pattern`, not both.")
        return self

    @property
    def sign(self) -> int:
        return 1 if self.direction == "higher" else -1


class MetricSettings(Reading):
    min_delta: NonNegativeFloat = Field(0, description="The smallest gain worth keeping.")
    target: float | None = Field(None, description="Stop once the metric is this good.")
    holdout: str | None = Field(None, description="A command that the mutator never sees, run at the end.")
    probe: bool = Field(True, description="Refuse a metric that ignores broken in-scope files.")


class GuardSettings(Reading):
    mode: Annotated[Literal["pass_fail", "metric"], Lower] = Field(
        "pass_fail", description="Exit 0, or a second metric that must not fall past its baseline."
    )
    tolerance: NonNegativeFloat = Field(0, description="How far a second metric may fall.")
    rework: int = Field(0, ge=0, description="How often a change that fails the guard is reworked.")
