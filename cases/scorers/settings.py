"""The config sections that name a run's scorers."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field, NonNegativeFloat, model_validator

from hillgraph.cases.scorers import BUILT_IN
from hillgraph.runtime.settings import Lower, Names, Regex, Section, split

if TYPE_CHECKING:
    BuiltIn = str
else:
    BuiltIn = Literal[*BUILT_IN]


def function_name(name: str) -> str:
    if not re.fullmatch(r".+:\w+", name):
        raise ValueError("write a function as `path/to/file.py:name` or `module:name`.")
    return name


class Script(Section):
    """Your own code. A bare string is a function if it looks like one, and otherwise a command."""

    function: str | None = Field(None, description="`path/to/file.py:name` or `module:name`.")
    command: str | None = Field(None, description="A shell command that reads JSON on standard input.")

    @classmethod
    def shorthand(cls, value: str) -> object:
        return {"function" if re.fullmatch(r"[\w./-]+:\w+", value) else "command": value}

    @property
    def files(self) -> list[str]:
        """The Python files that it names."""
        if source := (self.function or "").rpartition(":")[0]:
            return [source if source.endswith(".py") else f"{source.replace('.', '/')}.py"]
        return re.findall(r"\w[\w./-]*\.py\b", self.command or "")

    @model_validator(mode="after")
    def _not_both(self) -> Self:
        if self.function and self.command:
            raise ValueError("give a `function` or a `command`, not both.")
        if self.function:
            function_name(self.function)
        return self


class Scorer(Script):
    """One way to judge a reply. A bare string is the name of a built-in scorer."""

    name: Annotated[str, Lower] = Field(min_length=1, description="Alone, it names a built-in scorer.")
    scorer: Annotated[BuiltIn | None, Lower] = Field(None, description="A built-in, under another name.")
    judge: str | None = Field(None, description="What the judge model should look for.")
    calls_model: bool | None = Field(
        None, description="The `function` gets your providers' keys. Left out, if its file names a provider."
    )
    pattern: Regex | None = Field(None, description="For `regex`. Left out, each case's expected text.")
    fields: Names = Field([], description="For `json_fields`. Left out, all that a case expects.")

    @classmethod
    def shorthand(cls, value: str) -> object:
        return {"name": value}

    @property
    def is_own(self) -> bool:
        return bool(self.function or self.command or self.judge)

    @property
    def kind(self) -> str:
        own = (kind for kind in ("function", "command", "judge") if getattr(self, kind))
        return next(own, self.scorer or self.name)

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if sum(map(bool, (self.scorer, self.judge, self.function, self.command))) > 1:
            raise ValueError("give one of `scorer`, `judge`, `function` and `command`.")
        return self


class Dimension(Scorer):
    weight: NonNegativeFloat = Field(1, description="Its share of a case's score.")
    floor: float | None = Field(None, description="No change may push a case below this.")


S = TypeVar("S", bound=Scorer)
_MODEL_CLIENT = re.compile(
    r"llm_as_judge|init_chat_model|^\s*(from|import) .*(openai|anthropic|litellm|genai|ollama|bedrock)",
    re.I | re.M,
)


def with_model_noted(scorer: S, read: Callable[[str], str]) -> S:
    """Fill in `calls_model`. Any other function may run a model's reply as code, so it gets no keys."""
    if not scorer.function or scorer.calls_model is not None:
        return scorer
    return scorer.model_copy(update={"calls_model": bool(_MODEL_CLIENT.search(read(*scorer.files)))})


def _weights(value: object) -> object:
    """`{recall: 0.4}` and `recall, precision` stand for lists."""
    if isinstance(value, dict) and "name" not in value:
        return [{"name": k} | (v if isinstance(v, dict) else {"weight": v}) for k, v in value.items()]
    return [value] if isinstance(value, dict) else split(value)


Scorers = Annotated[list[Scorer], BeforeValidator(split)]
_AS_WEIGHTS = BeforeValidator(_weights, json_schema_input_type=list[Dimension | str] | dict[str, Any] | str)
Dimensions = Annotated[list[Dimension], _AS_WEIGHTS]
