"""The `contract` section of the config."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt

from hillgraph.jobs.rules import TEST_FILES
from hillgraph.runtime.settings import Section, Strings, says_no, split

Shortcut = Literal["todo", "stub", "swallowed_error", "suppression", "hollow_test", "test_detection"]
_AS_TYPED = str | Literal[False] | None
Tool = Annotated[str | None, BeforeValidator(lambda v: "" if says_no(v) else v, _AS_TYPED)]
Shortcuts = Annotated[list[Shortcut], BeforeValidator(split)]

_URL = r"^https?://([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?(/\S*)?$"


class Thresholds(Section):
    functionality: float = Field(8, ge=0, le=10, description="The lowest passing score, of 10.")
    regression: float = Field(9, ge=0, le=10, description="The lowest passing score, of 10.")
    code_quality: float = Field(6, ge=0, le=10, description="The lowest passing score, of 10.")


class BrowserSettings(Section):
    start: str = Field(min_length=1, description="The command that serves the app during a review.")
    url: str = Field(pattern=_URL, description="Where it answers. The browser reaches no other host or port.")
    executable: str | None = Field(None, description="Left out, Chromium on PATH, else Playwright's own.")
    ready_seconds: PositiveFloat = Field(30, description="How long the app may take to start.")


class ContractSettings(Section):
    """A bare string is the plan's path."""

    plan: str = Field("plan.md", description="The plan, as a committed file.")
    contract: str | None = Field(None, description="Left out, it is looked for beside the plan.")
    spec: str | None = Field(
        None, description="The scenario spec. Left out, it is looked for beside the plan."
    )
    learnings: str | None = Field(
        None,
        description="A file to keep the implementers' notes in. Left out, docs/learnings.md is only read.",
    )
    test: Tool = Field(None, description="The test command. Left out, it is detected; `false` skips it.")
    lint: Tool = Field(None, description="The lint command. Left out, it is detected; `false` skips it.")
    build: Tool = Field(None, description="The build command. Left out, it is detected; `false` skips it.")
    test_files: Strings = Field(TEST_FILES, description="Globs of tests, which are also run as they were.")
    max_attempts: PositiveInt = Field(3, description="Attempts at one task before it is blocked.")
    max_reopens: NonNegativeInt = Field(2, description="How often a failed final check may reopen tasks.")
    allow_shortcuts: Shortcuts = Field([], description="Kinds of layer 2 finding that do not count.")
    thresholds: Thresholds = Field(Thresholds(), description="What layer 4's scores must reach.")
    browser: BrowserSettings | None = Field(None, description="Give the reviewer a headless browser.")

    @classmethod
    def shorthand(cls, value: str) -> object:
        return {"plan": value}
