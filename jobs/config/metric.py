"""The `metric` and `guard` sections of the config."""

import re
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    SerializeAsAny,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)
from pydantic_core import core_schema

from hillgraph.jobs.config.constraints import Constraint, several
from hillgraph.runtime.settings import Lower, Regex, Section, switched


class Percent(str):
    """Such as `2.5%`, where an amount could stand."""

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: object) -> core_schema.CoreSchema:
        return core_schema.str_schema(pattern=_PERCENT)


def _amount(value: object, handler: ValidatorFunctionWrapHandler) -> object:
    try:
        return handler(re.sub(r"\s+", "", value) if isinstance(value, str) else value)
    except ValidationError:
        raise ValueError(
            f"expected a number from 0 up, or a percentage such as `2.5%`, but found {str(value)[:60]!r}."
        ) from None


_PERCENT = r"^(\d{1,9}(\.\d*)?|\.\d+)%$"
Amount = Annotated[NonNegativeFloat | Percent, WrapValidator(_amount), SerializeAsAny()]


def amount(given: float | str, of: float) -> float:
    return float(given[:-1]) / 100 * abs(of) if isinstance(given, str) else given


def _constraint(text: str) -> str:
    Constraint.parse(text)
    return text


class Reading(Section):
    """A command, and how to read a number from what it prints. A bare string is the command."""

    command: str = Field(min_length=1, description="Runs through the shell, at the repository's root.")
    direction: Annotated[Literal["higher", "lower"], Lower] = Field("higher", description="Which is better.")
    name: str | None = Field(
        None,
        min_length=1,
        description="Which number: from a line such as `name: 1.5`, a path in JSON, or a glob of benchmarks.",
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
    min_delta: Amount = Field(0, description="The smallest gain worth keeping. `2%` is of the best so far.")
    build: str | None = Field(None, description="Run once for each tree, before its samples and its guard.")
    constraints: Annotated[
        list[Annotated[str, AfterValidator(_constraint)]],
        BeforeValidator(several, json_schema_input_type=list[str] | str),
    ] = Field([], description="Bounds on other named numbers: `peak_mb <= 105%` is of the baseline's.")
    max_regression: Amount = Field(
        Percent("5%"),
        description="How much worse any benchmark of a suite may surely be than at the baseline.",
    )
    target: float | None = Field(None, description="Stop once the metric is this good.")
    holdout: str | None = Field(None, description="A command that the mutator never sees, run at the end.")
    profile: Annotated[str | Literal[False] | None, BeforeValidator(switched)] = Field(
        None, description="A command whose output the mutator gets. Left out, it is found for a quick timing."
    )
    probe: bool = Field(True, description="Refuse a metric that ignores broken in-scope files.")

    @model_validator(mode="after")
    def _is_a_share(self) -> Self:
        if not isinstance(self.max_regression, str) and self.max_regression >= 1:
            raise ValueError(f"write `max_regression` as a percentage, such as `{self.max_regression:g}%`.")
        return self

    @property
    def regression_share(self) -> float:
        return amount(self.max_regression, of=1)


class GuardSettings(Reading):
    mode: Annotated[Literal["pass_fail", "metric"], Lower] = Field(
        "pass_fail", description="Exit 0, or a second metric that must not fall past its baseline."
    )
    tolerance: Amount = Field(0, description="How far a second metric may fall. `5%` is of its baseline.")
    rework: int = Field(0, ge=0, description="How often a change that fails the guard is reworked.")
