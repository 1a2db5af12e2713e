"""The one schema behind `hillgraph.yaml` and every predecessor's file."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from hillgraph.jobs.config.contract import ContractSettings
from hillgraph.jobs.config.metric import GuardSettings, MetricSettings
from hillgraph.jobs.config.prompt import PromptSettings
from hillgraph.jobs.config.skills import SkillsSettings
from hillgraph.runtime.journal import vault
from hillgraph.runtime.settings import (
    Agent,
    Budget,
    Explore,
    Lower,
    Roles,
    SearchSettings,
    Section,
    Strings,
    Workers,
    WorkspaceSettings,
)


class Harness(Section):
    sealed: Strings = Field([], description="No change at all. A seal outranks scope.")
    frozen: Strings = Field([], description="Existing files are fixed, and new ones are allowed.")
    hidden: Strings = Field([], description="Sealed, and kept from the mutator.")
    max_changed_lines: PositiveInt | None = Field(None, description="The diff budget of one change.")


class Approval(Section):
    gain_over: NonNegativeFloat | None = Field(None, description="Hold a gain over this share (0.5 is 50%).")
    every_accept: bool = Field(False, description="Hold every accept for a person.")


class BriefSettings(Section):
    context: Strings = Field([], description="Files that the mutator is given with every brief.")
    template: str | None = Field(None, description="A Jinja file, in place of the job's own wording.")


class Origin(Section):
    """The file that the settings came from. The loader fills it in."""

    tool: Literal["hillgraph", "scalar-loop", "hs:loop", "hacker", "lab", "easyharness", "promptfoo"] = (
        "hillgraph"
    )
    path: str | None = None
    folder: str = ""  # that its paths started at, before the loader made them start at the root
    workdir: str = ""  # where its commands run
    overridden: list[str] = Field([])  # the dotted keys that the caller set over the file's
    marking: str = ""  # how a model read the plan, as JSON, where no reader fits it

    @model_validator(mode="before")
    @classmethod
    def _upgraded(cls, data: Any) -> Any:
        """Stored runs of the first release noted one such key, as a flag."""
        if isinstance(data, dict) and "goals_overridden" in data:
            data = dict(data)
            data["overridden"] = ["goal"] if data.pop("goals_overridden") else []
        return data


class Config(Section):
    """What to improve, how to judge it, and within which limits."""

    job: Annotated[Literal["metric", "prompt", "skills", "contract"] | None, Lower] = Field(
        None, description="Left out, it is the job whose section is present."
    )
    goal: str = Field("", description="What to improve, in a sentence.")
    scope: Strings = Field([], description="Globs of the files that may change.")
    metric: MetricSettings | None = None
    guard: GuardSettings | None = None
    prompt: PromptSettings | None = None
    skills: SkillsSettings | None = None
    contract: ContractSettings | None = None
    harness: Harness = Harness()
    max_iterations: NonNegativeInt | None = Field(None, description="Left out, the job's own default.")
    plateau_patience: PositiveInt | None = Field(None, description="Stop after this many without a gain.")
    timeout_seconds: PositiveFloat = Field(600, description="For each measured command.")
    noise: Annotated[Literal["none", "low", "medium", "high"], Lower] = Field(
        "medium", description="How much sampling a noisy measurement may spend. `none` trusts one sample."
    )
    seed: int = Field(0, description="For every random choice that hillgraph makes.")
    agent: Agent | None = Field(None, description="An agent command as the mutator.")
    brief: BriefSettings = BriefSettings()
    models: Roles = Roles()
    search: SearchSettings = SearchSettings()
    workers: Workers = Workers()
    workspace: WorkspaceSettings = WorkspaceSettings()
    budget: Budget = Budget()
    explore: Explore = Explore()
    approval: Approval = Approval()
    notify: str | None = Field(
        None, description="A command that gets the summary's JSON when a run ends, pauses or asks."
    )
    allow_risky_commands: bool = Field(False, description="Run commands that the screen only warns about.")
    origin: SkipJsonSchema[Origin] = Origin()

    @property
    def needs_feature_branch(self) -> bool:
        """scalar-loop's users count on a refusal on main, and `in_place` writes to the checkout."""
        return self.origin.tool == "scalar-loop" or self.workspace.in_place


def frozen_config(run_dir: Path) -> Config:
    """The settings that a run began with."""
    return Config.model_validate(vault.read(run_dir / "config.json"))
