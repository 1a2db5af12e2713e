"""A skill's `evals.json` and `triggers.json`, as skill-creator and lab write them."""

from difflib import get_close_matches
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from hillgraph.runtime.errors import InputError
from hillgraph.runtime.settings import Regex, Section, Strings, plain_key, validated
from hillgraph.runtime.text.files import decode
from hillgraph.runtime.text.structured import load_json

MAX_BYTES = 4 * 2**20
MAX_CASES = 1000  # in one file


def _not_empty(text: str) -> str:
    if not text.strip():
        raise ValueError("this is empty. Write it, or remove it.")
    return text.encode(errors="replace").decode().strip()


def _code(text: str) -> str:
    if "\b" in text or "\0" in text:
        raise ValueError(r"JSON reads `\b` as a backspace, and `\u0000` as a NUL. Double the backslash.")
    _not_empty(text)
    return text


Sentence = Annotated[str, AfterValidator(_not_empty)]
_OTHER_NAMES = {
    "cases": "evals",
    "question": "prompt",
    "groundtruth": "expected_output",
    "expectedbehavior": "expectations",
}


class Tolerant(Section):
    """Other tools keep keys of their own here. Only one that looks like a misspelling of ours is an error."""

    @model_validator(mode="before")
    @classmethod
    def _without_others(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        ours, given = [plain_key(name) for name in cls.model_fields], {*map(plain_key, data)}
        renamed = {other: name for other, name in _OTHER_NAMES.items() if plain_key(name) not in given}
        data = {renamed.get(plain_key(key), key): value for key, value in data.items()}
        data |= {key: False for key in data if plain_key(key) == "expectedskill" and not data[key]}
        return {key: data[key] for key in data if get_close_matches(plain_key(key), ours, 1, 0.85)}


class Expectation(Section):
    """Met if `regex` is in the reply, and `check` exits 0. With neither, the judge reads `text`."""

    text: Sentence | None = None
    regex: Annotated[Regex, AfterValidator(_code)] | None = None
    check: Annotated[str, AfterValidator(_code)] | None = None
    id: str | int | None = None
    name: str | None = None
    description: Sentence | None = None  # in place of `text`

    @classmethod
    def shorthand(cls, value: str) -> object:
        return {"text": value}

    @model_validator(mode="after")
    def _says_something(self) -> "Expectation":
        self.text = self.text or self.description
        if not (self.text or self.regex or self.check):
            raise ValueError("give a `text` for the judge, a `regex` or a `check`.")
        return self

    @property
    def is_judged(self) -> bool:
        return not (self.regex or self.check)

    def __str__(self) -> str:
        return self.text or (f"The reply matches `{self.regex}`" if self.regex else f"`{self.check}` passes")


Expectations = Annotated[list[Expectation], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


class Eval(Tolerant):
    id: str | int | None = None
    prompt: Sentence
    expected_output: str = ""
    files: Strings = Field([])
    expectations: Expectations = Field([])
    assertions: Expectations = Field([])  # skill-creator has used both words
    expected_skill: Any = True  # null, for a request that needs no skill
    should_trigger: bool = True

    @property
    def is_task(self) -> bool:
        """Not a request that the skill should stay out of, as a task's worker is told to use the skill."""
        return bool(self.expected_skill and self.should_trigger)

    @model_validator(mode="after")
    def _can_fail(self) -> "Eval":
        self.expectations, self.assertions = [*self.expectations, *self.assertions], []
        if not (self.expectations or self.expected_output.strip()):
            raise ValueError("there is nothing to judge it by. Add `expectations`, or an `expected_output`.")
        self.expectations = self.expectations or [Expectation(text=self.expected_output)]
        return self


class Evals(Tolerant):
    written_by: str = ""
    evals: list[Eval] = Field(max_length=MAX_CASES)


class _Trigger(Tolerant):
    query: Sentence
    should_trigger: bool


class _Listed(Section):
    queries: list[_Trigger] = Field(max_length=MAX_CASES)


class Triggers(Tolerant):
    written_by: str = ""
    should_trigger: list[Sentence] = Field([], max_length=MAX_CASES)
    should_not_trigger: list[Sentence] = Field([], max_length=MAX_CASES)


def _parsed(data: bytes, name: str) -> Any:
    if len(data) > MAX_BYTES:
        raise InputError(f"{name} is over the limit of {MAX_BYTES >> 20} MB. Move long inputs to `files`.")
    return load_json(decode(data, name), name)


def read_evals(data: bytes, name: str) -> Evals:
    found = _parsed(data, name)
    return validated(Evals, found if isinstance(found, dict) else {"evals": found}, name)


def read_triggers(data: bytes, name: str) -> Triggers:
    if isinstance(found := _parsed(data, name), dict):
        triggers = validated(Triggers, found, name)
    else:
        rows = validated(_Listed, {"queries": found}, name).queries
        yes, no = ([row.query for row in rows if row.should_trigger is side] for side in (True, False))
        triggers = Triggers(should_trigger=yes, should_not_trigger=no)
    if not (triggers.should_trigger or triggers.should_not_trigger):
        shapes = '[{"query", "should_trigger"}], or {"should_trigger": [...], "should_not_trigger": [...]}'
        raise InputError(f"{name} holds no query. Write {shapes}.")
    return triggers
