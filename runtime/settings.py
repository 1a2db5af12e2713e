"""The config sections that the runtime reads, and the base of all the others."""

import difflib
import re
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from hillgraph.runtime.errors import InputError
from hillgraph.runtime.text.addresses import address
from hillgraph.runtime.text.files import pasted
from hillgraph.runtime.text.globs import comma_separated
from hillgraph.runtime.text.masking import mask
from hillgraph.runtime.text.structured import Bare, typed


def plain_key(key: object) -> str:
    return re.sub(r"[-–‑_\s]", "", str(key)).lower()


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def split(value: object) -> object:
    """A list of names, from one typed as `a, b`."""
    if not isinstance(items := _listed(value), list):
        return value
    return [name for item in items for name in (comma_separated(item) if isinstance(item, str) else [item])]


def says_no(value: object) -> bool:
    return value is False or (isinstance(value, Bare) and value.lower() in ("false", "no", "off"))


def _kinds(annotation: Any) -> set[Any]:
    inner = () if get_origin(annotation) is Literal else get_args(annotation)
    return {kind for part in inner for kind in _kinds(part)} if inner else {annotation}


def _meant(value: Any, annotation: Any, name: str) -> Any:
    """A value as its field takes it: `010` is ten where a number goes, and text where text does."""
    kinds = [kind for kind in (Any, int, float, str) if kind in _kinds(annotation)]
    if Any in kinds:
        return typed(value)
    if isinstance(value, list):
        return [_meant(item, annotation, name) for item in value]
    if isinstance(value, Bare) and (curly := re.fullmatch("[“„]([^“”]*)[”“]|‘([^‘]*)’", value)):
        value = curly[1] or curly[2] or ""
    if not isinstance(value, str) or str in kinds or not kinds:
        return value
    if name.endswith("seconds") and (clock := re.fullmatch(r"(\d{1,4}):(\d\d):(\d\d)", value)):
        return int(clock[1]) * 3600 + int(clock[2]) * 60 + int(clock[3])
    if re.fullmatch(r"\d+(:\d+)+|\d+,\d+" + (r"|[1-9]\d{0,2}\.\d{3}" if int in kinds else ""), value):
        raise ValueError(f"`{name}: {value}` can be read in two ways. Write a plain number, like 90 or 1.5.")
    number = typed(Bare(re.sub("^[–−]", "-", value)))
    return value if isinstance(number, bool) else number


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}.") from None
    return pattern


Regex = Annotated[str, AfterValidator(_compiles)]
Strings = Annotated[list[str], BeforeValidator(_listed, json_schema_input_type=list[str] | str)]
Names = Annotated[list[str], BeforeValidator(split, json_schema_input_type=list[str] | str)]
Lower = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


class Section(BaseModel):
    """Keys match in any letter case, as snake_case or camelCase. An unknown key is an error."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @classmethod
    def shorthand(cls, value: str) -> object:
        """What a bare string in place of this section means."""
        return value

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        data = cls.shorthand(data) if isinstance(data, str) else data
        if not isinstance(data, dict):
            return data
        names = {plain_key(name): name for name in cls.model_fields}
        found: dict[str, Any] = {}
        for key, value in data.items():
            name = names.get(plain_key(key))
            if name is None:
                near = difflib.get_close_matches(plain_key(key), names, 1)
                hint = f"Did you mean `{names[near[0]]}`?" if near else f"Use: {', '.join(names.values())}."
                raise ValueError(f"unknown key `{key}`. {hint}")
            if name in found:
                raise ValueError(f"`{name}` is given twice. Keep one.")
            if value is not None or cls.model_fields[name].default is None:
                found[name] = _meant(value, cls.model_fields[name].annotation, name)
        return found


class Price(Section):
    input: NonNegativeFloat = Field(description="Dollars for a million input tokens.")
    output: NonNegativeFloat = Field(description="Dollars for a million output tokens.")
    cached_input: NonNegativeFloat | None = Field(None, description="For cache reads. Left out, as `input`.")


class Actor(Section):
    """A chat model, or an agent command. A bare string is a model's name."""

    name: str | None = Field(None, description="`provider:name`, or `local:` and a hub name or folder.")
    command: str | None = Field(None, description="An agent command, or a preset's name.")
    base_url: str | None = Field(None, description="An OpenAI-compatible endpoint.")
    api_key_env: str | None = Field(None, description="The variable that holds the key.")
    temperature: NonNegativeFloat | None = Field(None, description="Left out, the provider's own default.")
    max_tokens: PositiveInt | None = Field(None, description="The longest reply.")
    tools: bool | None = Field(None, description="Whether the model can call tools. Left out, it is tried.")
    max_calls: PositiveInt | None = Field(None, description="Calls in one turn with tools. Left out, 40.")
    timeout_seconds: PositiveFloat | None = Field(
        None, description="300 for a model call, 1800 for an agent."
    )
    price: Price | None = Field(None, description="Left out, the list price of a known model.")

    @classmethod
    def shorthand(cls, value: str) -> object:
        return {"name": value}

    @model_validator(mode="after")
    def _one_kind(self) -> "Actor":
        if not (self.name or self.command):
            raise ValueError("give a model's `name` or an agent's `command`.")
        return self

    @property
    def label(self) -> str:
        return self.command or self.name or ""

    @property
    def is_local(self) -> bool:
        return not self.command and self.label.startswith("local:")

    @property
    def may_call_tools(self) -> bool:
        return not self.is_local if self.tools is None else self.tools


class Agent(Actor):
    """An agent command. `name` is the model that a preset passes to it."""

    @classmethod
    def shorthand(cls, value: str) -> object:
        return {"command": value}


def switched(value: object) -> object:
    """For a key that is on by default, and may name a command: off is False, and on is None."""
    is_on = value is True or (isinstance(value, Bare) and value.lower() in ("true", "yes", "on"))
    return False if says_no(value) else None if is_on else value


def _challenger(value: object) -> object:
    """A bare string is a command, unless it looks like a model's name: `openai:gpt-5`, or `gpt-5`."""
    value = switched(value)
    is_command = isinstance(value, str) and not re.fullmatch(r"[\w-]+:\S+|[\w.-]*\d[\w.-]*", value.strip())
    return {"command": value} if is_command else value


def _or_off(value: object, handler: ValidatorFunctionWrapHandler) -> object:
    """Report an actor's own problems, and not that it is not `false` either."""
    value = _challenger(value)
    return Actor.model_validate(value) if value else handler(value)


class Roles(Section):
    """Who plays each role. A bare string is the default for all."""

    default: Actor | None = Field(None, description="For every role that names no other.")
    mutator: Actor | None = Field(None, description="Proposes changes.")
    worker: Actor | None = Field(None, description="Answers the corpus cases of a prompt job.")
    reviewer: Actor | None = Field(None, description="Reads a contract job's code.")
    judge: Actor | None = Field(None, description="Scores answers, where a dimension asks for a judge.")
    challenger: Annotated[Actor | Literal[False] | None, WrapValidator(_or_off)] = Field(
        None,
        description="Tries to refute each winning change to code. Left out, the mutator, if that is a "
        "preset or a model with tools. `false` turns it off.",
    )
    ladder: Annotated[list[Actor], BeforeValidator(split)] = Field(
        [], description="Mutators for a target's first, second and later attempts."
    )

    @classmethod
    def shorthand(cls, value: str) -> object:
        return {"default": value}


def _variables(value: object) -> object:
    if isinstance(items := _listed(value), list):
        # A comma may belong to a value, as in `GPUS=0,1`.
        commas = (r",\s+(?=\w+=)" if "=" in str(item).partition(",")[0] else r",\s*" for item in items)
        names = (
            name for comma, item in zip(commas, items, strict=True) for name in re.split(comma, str(item))
        )
        pairs = (name.partition("=") for name in names)
        return {name: text if equals else None for name, equals, text in pairs}
    return {k: v if v is None else str(v) for k, v in value.items()} if isinstance(value, dict) else value


def _hosts(hosts: list[str]) -> list[str]:
    for host in hosts:
        try:
            address(host)
        except ValueError:
            raise ValueError(f"{host!r} is no host. Write `pypi.org`, `localhost:5432` or `all`.") from None
        if host.isdigit() or host.lower() in ("true", "false", "yes", "no", "on", "off", "none"):
            raise ValueError(
                f"{host!r} is no host. Write `pypi.org`, `localhost:5432` or `all`, or leave it out."
            )
    return [host.lower() for host in hosts]


class WorkspaceSettings(Section):
    copy_: Strings = Field(
        [], alias="copy", description="Ignored files to copy. `.venv` and `node_modules` always are."
    )
    link: Strings = Field([], description="Large ignored data, linked instead of copied.")
    setup: str | None = Field(
        None, description="Installs dependencies: once, and again for a change to a dependency file."
    )
    cache: Strings = Field([], description="Ignored build folders that a tree takes over from its parent.")
    env: Annotated[
        dict[str, str | None],
        BeforeValidator(_variables, json_schema_input_type=dict[str, Any] | list[str]),
    ] = Field({}, description="Variables for commands. A name alone passes yours on, even a secret.")
    sandbox: Annotated[
        Literal["auto", "required", "off"], Lower, BeforeValidator(lambda v: "off" if says_no(v) else v)
    ] = Field("auto", description="Whether commands run inside bubblewrap.")
    readable: Strings = Field([], description="More paths, or sockets, that sandboxed commands may read.")
    network: Annotated[Names, AfterValidator(_hosts)] = Field(
        [], description="Hosts, or `host:port`, that sandboxed commands may reach; or `all`."
    )
    writable: Strings = Field([], description="More paths that sandboxed commands may write.")
    in_place: bool = Field(False, description="Measure in your own checkout, for what cannot be moved.")

    model_config = ConfigDict(populate_by_name=True, serialize_by_alias=True)


SLOW_SECONDS = 30  # of one measurement


class Budget(Section):
    seconds: PositiveFloat | None = Field(None, description="Running time, summed over resumes.")
    tokens: PositiveInt | None = Field(None, description="Input and output tokens, over every role.")
    calls: PositiveInt | None = Field(None, description="Model and agent calls, over every role.")
    dollars: PositiveFloat | None = Field(None, description="Needs a known price for every role.")
    measurements: PositiveInt | None = Field(
        None, description="Runs of the metric, from the baseline to the final comparison."
    )
    outage_seconds: NonNegativeFloat = Field(
        900, description="How long to wait out an outage before pausing."
    )

    def attempts(self, seconds: float) -> int:
        """What it pays for if a run of the metric takes this long: up to 100 of one run, or more of six.

        0 if runs are not what it is short of.
        """
        by_time = self.seconds / seconds if self.seconds and seconds > SLOW_SECONDS else None
        runs = int(min(filter(None, [self.measurements, by_time]), default=0))
        return max(min(runs, 100), runs // 6)


class Workers(Section):
    concurrency: int = Field(8, ge=1, le=256, description="How many untimed units run at once.")
    url: Names = Field([], description="LangGraph servers that answer corpus cases.")


class SearchSettings(Section):
    parallel: int = Field(1, ge=1, le=64, description="Lanes: how many attempts are under way at once.")
    strategy: Annotated[Literal["greedy", "tree"], Lower] = Field(
        "greedy", description="`tree` also builds on attempts that were not kept."
    )
    cluster: str | None = Field(None, description="A Ray address, or `auto`. Needs the `ray` extra.")
    resources: dict[str, PositiveFloat] = Field({}, description="What a measurement needs there: `{GPU: 1}`.")


class Provider(Section):
    """Where evidence comes from. A bare string is its type."""

    type: Annotated[Literal["local_memory", "web_search", "skill_hub", "custom"], Lower]
    name: str | None = Field(None, description="For `custom`: a host's tool, or `module:attribute`.")
    endpoint: str | None = Field(None, description="A hub's folder, git URL or site; or Tavily's base URL.")

    @classmethod
    def shorthand(cls, value: str) -> object:
        return {"type": {"web": "web_search", "memory": "local_memory"}.get(value, value)}


class Explore(Section):
    enabled: bool = Field(True, description="Whether to gather evidence at all.")
    providers: Annotated[list[Provider], BeforeValidator(split)] = Field(
        [Provider(type="local_memory")], description="Asked in this order."
    )
    max_provider_calls: int = Field(4, ge=0, description="Calls to outside providers, each attempt.")
    max_evidence_cards: PositiveInt = Field(5, description="Cards that reach the mutator, each attempt.")
    timeout_seconds: PositiveFloat = Field(30, description="Time for all providers, each attempt.")


S = TypeVar("S", bound=Section)


def validated(section: type[S], data: Any, name: str) -> S:
    """Build a section, or raise one error that lists every problem by its key."""
    try:
        return section.model_validate(data)
    except ValidationError as error:
        lines = []
        for problem in error.errors():
            where = ".".join(map(str, problem["loc"]))
            message = problem["msg"].removeprefix("Value error, ")
            if problem["type"] == "model_type":
                message = "expected `key: value` lines"
            if problem["type"] not in ("value_error", "missing"):
                message += f", but found {str(problem['input'])[:60]!r}."
                message += pasted(str(problem["input"])[:60])
            lines.append(f"{name}: {where + ': ' if where else ''}{message}")
        raise InputError(mask("\n".join(lines))) from None
